"""The network that a recipe starts from."""

from dataclasses import asdict

from depthmaster.encodings import DepthEncoding
from depthmaster.errors import blame
from depthmaster.model.config import NetworkConfig
from depthmaster.model.diffusers_layout import load_vae, read_config
from depthmaster.model.light import LightAutoencoder
from depthmaster.model.loading import load_network
from depthmaster.model.network import DepthNetwork
from depthmaster.model.sources import Source
from depthmaster.training.config import ModelConfig, TrainConfig


def _new_network(model: ModelConfig) -> DepthNetwork:
    vae = None if model.backbone else Source(model.vae)
    with blame("model.unet", TypeError, ValueError):
        network = DepthNetwork(NetworkConfig(model.unet, read_config(vae, "") if vae else None, model.backbone))
    if vae:
        load_vae(network, vae, "")
    else:
        network.decoder = LightAutoencoder.load(model.light_autoencoder).decoder
    return network


def starting_network(config: TrainConfig) -> DepthNetwork:
    """In fp32, with the recipe's encoding and resolution."""
    network = load_network(config.model.base) if config.model.base else _new_network(config.model)
    if chosen := {key: value for key, value in asdict(config.encoding).items() if value is not None}:
        network.config.encoding = DepthEncoding(**{"curve": network.config.encoding.curve, **chosen})
    network.config.resolution = config.model.resolution or network.config.resolution
    return network

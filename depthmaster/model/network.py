"""The one network behind every model."""

from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from torch import Tensor, nn

from depthmaster.model.backbone import BackboneEncoder
from depthmaster.model.config import NetworkConfig
from depthmaster.model.light import LightDecoder
from depthmaster.model.unet import OneStepUNet
from depthmaster.model.vae import VaeDecoder, VaeEncoder


def to_network_input(rgb: Tensor) -> Tensor:
    """uint8 BxHxWx3 to float32 Bx3xHxW in [-1, 1]."""
    return rgb.permute(0, 3, 1, 2) / 255 * 2 - 1


class DepthNetwork(nn.Module):
    """Encoder, U-Net and decoder. An encoder's `frozen` is the part of it that training can cache."""

    encoder: VaeEncoder | BackboneEncoder
    decoder: nn.Module

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.unet = OneStepUNet(config.unet, config.fourier)
        if config.backbone is None:
            vae = AutoencoderKL.from_config(config.vae)
            self.encoder, self.decoder = VaeEncoder(vae), VaeDecoder(vae)
        else:
            self.encoder = BackboneEncoder(config.backbone, self.unet.body.config.in_channels)
            self.decoder = LightDecoder().requires_grad_(False)

    def add_fourier_block(self) -> None:
        """Add a block that changes nothing yet, unless the network has one."""
        if self.config.fourier is None:
            self.config.fourier = "residual"
            self.unet.add_fourier_block(residual=True)

    def forward(self, image: Tensor) -> Tensor:
        """Bx3xHxW in [-1, 1] to Bx1xHxW near [-1, 1], unclipped. Sides are multiples of `encoder.multiple`."""
        return self.decoder(self.unet(self.encoder(image)))

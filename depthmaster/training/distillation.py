"""Teaches the light autoencoder the VAE's pairs of latent and map."""

from pathlib import Path

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn.functional import l1_loss, mse_loss
from torch.utils.data import DataLoader, RandomSampler, StackDataset

from depthmaster.files import atomic
from depthmaster.hardware import has_fast_bf16, pick_device
from depthmaster.model.light import WEIGHTS, LightAutoencoder
from depthmaster.model.weights import write_weights
from depthmaster.training.losses import gradient_loss
from depthmaster.training.optimisers import OptimiserConfig

LATENT_NOISE = 0.03  # a U-Net's latents are never exactly the encoder's


class _Distillation(LightningModule):
    def __init__(self, autoencoder: LightAutoencoder, optimiser: OptimiserConfig) -> None:
        super().__init__()
        self.autoencoder, self.optimiser = autoencoder, optimiser

    def training_step(self, batch: list[Tensor]) -> Tensor:
        latent, values = batch
        noise = LATENT_NOISE * torch.rand_like(latent[:, :1, :1, :1]) * torch.randn_like(latent)
        decoded = self.autoencoder.decoder(latent + noise)
        losses = {
            "map": l1_loss(decoded, values) + mse_loss(decoded, values),
            "gradient": 5 * gradient_loss(decoded, values, torch.ones_like(values, dtype=torch.bool), "huber", 0.1),
        }
        if next(self.autoencoder.encoder.parameters()).requires_grad:
            losses["latent"] = mse_loss(self.autoencoder.encoder(values).float(), latent)
        self.log_dict(losses, prog_bar=True)
        return torch.stack(list(losses.values())).sum()

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return self.optimiser.build(self.parameters())


def distil(
    autoencoder: LightAutoencoder,
    pairs: list[tuple[Tensor, Tensor]],
    output: Path,
    steps: int,
    learning_rate: float,
    batch_size: int,
) -> None:
    """Train whichever halves are not frozen on equal-sized 4xhxw latents and 1x8hx8w maps, and save to `output`."""
    dataset = StackDataset(*zip(*pairs, strict=True))
    loader = DataLoader(dataset, batch_size, sampler=RandomSampler(dataset, num_samples=steps * batch_size))
    optimiser = OptimiserConfig(steps, learning_rate, "muon", 0.01, min(50, steps // 10), "linear")
    precision = "bf16-mixed" if has_fast_bf16(pick_device()) else "32-true"
    trainer = Trainer(
        devices=1,
        precision=precision,
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
    )
    trainer.fit(_Distillation(autoencoder, optimiser).to(memory_format=torch.channels_last), loader)
    with atomic(output / WEIGHTS) as draft:
        write_weights(autoencoder.state_dict(), draft, torch.float16)

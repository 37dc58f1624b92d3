"""The halves of Stable Diffusion's VAE, as the encoder and the decoder of the paper's model."""

from typing import Any

from torch import Tensor, nn

LATENT_SCALE = 0.18215
LATENT_STRIDE = 8


class VaeEncoder(nn.Module):
    """Bx3xHxW in [-1, 1] to the scaled posterior mean, Bx4x(H/8)x(W/8)."""

    multiple = LATENT_STRIDE

    def __init__(self, vae: Any) -> None:
        super().__init__()
        self.encoder, self.quant_conv = vae.encoder, vae.quant_conv
        self.requires_grad_(False)

    def frozen(self, image: Tensor) -> Tensor:
        return self.quant_conv(self.encoder(image))[:, :4] * LATENT_SCALE

    def forward(self, image: Tensor, frozen: Tensor | None = None) -> Tensor:
        return self.frozen(image) if frozen is None else frozen

    def encode_map(self, values: Tensor) -> Tensor:
        """The latent of a Bx1xHxW map in [-1, 1]."""
        return self.frozen(values.expand(-1, 3, -1, -1))


class VaeDecoder(nn.Module):
    """A Bx4xhxw latent to a Bx1x8hx8w map near [-1, 1]: the mean of the three colour channels."""

    def __init__(self, vae: Any) -> None:
        super().__init__()
        self.post_quant_conv, self.decoder = vae.post_quant_conv, vae.decoder
        self.requires_grad_(False)

    def forward(self, latent: Tensor) -> Tensor:
        return self.decoder(self.post_quant_conv(latent / LATENT_SCALE)).mean(dim=1, keepdim=True)

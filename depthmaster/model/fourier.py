"""The Fourier enhancement block. Its tensors are named as in the released weights."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu


def magnitude_and_phase(spectrum: Tensor) -> tuple[Tensor, Tensor]:
    """Both are 0, with gradient 0, where the spectrum vanishes: there the phase's true gradient overflows."""
    present = spectrum.detach().abs() > 1e-6
    safe = torch.where(present, spectrum, 1)
    return safe.abs() * present, safe.angle()


class FourierBlock(nn.Module):
    """Fuses a frequency branch and a spatial branch, BxCxHxW to BxCxHxW.

    The released block replaces its input. A `residual` one adds to it and starts at zero,
    so that adding it to a trained network changes nothing.
    """

    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.norm = nn.GroupNorm(8, channels)
        self.conv_f1, self.conv_f2, self.conv_f4, self.conv_s1, self.conv_s2 = (
            nn.Conv2d(channels, channels, 3, padding=1) for _ in range(5)
        )
        self.conv_f3 = nn.Conv2d(channels, channels, 1)
        self.fuse = nn.Conv2d(2 * channels, channels, 1)
        for parameter in self.fuse.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        normed = self.norm(features)
        spatial = normed + self.conv_s2(silu(self.conv_s1(normed)))
        fused = self.fuse(torch.cat([spatial, self._frequency(silu(self.conv_f1(normed)))], dim=1))
        return features + fused if self.residual else fused

    def _frequency(self, signal: Tensor) -> Tensor:
        # Half-precision FFTs are missing on CPUs and limited to powers of two on CUDA.
        magnitude, phase = magnitude_and_phase(torch.fft.rfft2(signal.float(), norm="ortho"))
        magnitude = silu(self.conv_f2(magnitude.to(signal.dtype))).float()
        phase = silu(self.conv_f4(phase.to(signal.dtype))).float()
        spectrum = torch.complex(magnitude * phase.cos(), magnitude * phase.sin())
        filtered = torch.fft.irfft2(spectrum, s=signal.shape[-2:], norm="ortho")
        return self.conv_f3(filtered.to(signal.dtype) + signal)

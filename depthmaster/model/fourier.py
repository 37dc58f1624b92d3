"""The Fourier enhancement block. Its tensors are named as in the released weights."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

VANISHING = 1e-6


class PolarFft(nn.Module):
    """The orthonormal 2D FFT of a real fp32 signal, as magnitude and phase."""

    def forward(self, signal: Tensor) -> tuple[Tensor, Tensor]:
        """Both are 0, with gradient 0, where the spectrum vanishes: there the phase's true gradient overflows."""
        spectrum = torch.fft.rfft2(signal, norm="ortho")
        present = spectrum.detach().abs() > VANISHING
        safe = torch.where(present, spectrum, 1)
        return safe.abs() * present, safe.angle()

    def inverse(self, magnitude: Tensor, phase: Tensor, size: tuple[int, ...]) -> Tensor:
        spectrum = torch.complex(magnitude * phase.cos(), magnitude * phase.sin())
        return torch.fft.irfft2(spectrum, s=size, norm="ortho")


class FourierBlock(nn.Module):
    """Fuses a frequency branch and a spatial branch, BxCxHxW to BxCxHxW.

    The released block replaces its input. A `residual` one adds to it and starts at zero,
    so that adding it to a trained network changes nothing.
    """

    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.residual, self.transform = residual, PolarFft()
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
        magnitude, phase = self.transform(signal.float())
        magnitude = silu(self.conv_f2(magnitude.to(signal.dtype))).float()
        phase = silu(self.conv_f4(phase.to(signal.dtype))).float()
        filtered = self.transform.inverse(magnitude, phase, signal.shape[-2:])
        return self.conv_f3(filtered.to(signal.dtype) + signal)

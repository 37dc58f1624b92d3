"""The VAE's ResNet blocks on a CPU, a strip of rows at a time.

Its maps are so large that a new one costs more in page faults than a norm does in arithmetic. Strips need none.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, conv2d, pad, silu

STRIP_ELEMENTS = 2**22


def _group_statistics(picture: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """For each channel of a 1xCxHxW map, the fp32 mean and variance of its group."""
    unused = torch.zeros(picture.shape[1])  # fp32 running statistics make the result fp32
    means, variances = (part.view(groups, -1) for part in torch.batch_norm_update_stats(picture, unused, unused, 0))
    mean = means.mean(dim=1, keepdim=True)
    variance = (variances + (means - mean).square()).mean(dim=1, keepdim=True)
    return mean.expand_as(means).flatten(), variance.expand_as(means).flatten()


def _strips(norm: Any, conv: Any, picture: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Rows, and `conv(silu(norm(picture)))` on them."""
    _, channels, height, width = picture.shape
    affine = (*_group_statistics(picture, norm.num_groups), norm.weight.float(), norm.bias.float())
    step = STRIP_ELEMENTS // (channels * width) + 1
    for top in range(0, height, step):
        bottom = min(top + step, height)
        strip = silu(batch_norm(picture[:, :, max(top - 1, 0) : bottom + 1], *affine, eps=norm.eps), inplace=True)
        if top == 0 or bottom == height:
            strip = pad(strip, (0, 0, int(top == 0), int(bottom == height)))
        yield slice(top, bottom), conv2d(strip, conv.weight, conv.bias, padding=(0, 1))


class ResidualInStrips(nn.Module):
    """It overwrites its input where it can."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.norm1, self.conv1, self.norm2, self.conv2 = block.norm1, block.conv1, block.norm2, block.conv2
        self.shortcut = block.conv_shortcut or nn.Identity()

    def forward(self, features: Tensor, *_: object, **__: object) -> Tensor:
        features = features.contiguous(memory_format=torch.channels_last)
        result = self.shortcut(features)
        hidden = torch.empty_like(result[:1])
        for picture, total in zip(features.split(1), result.split(1), strict=True):
            for rows, strip in _strips(self.norm1, self.conv1, picture):
                hidden[:, :, rows] = strip
            for rows, strip in _strips(self.norm2, self.conv2, hidden):
                total[:, :, rows].add_(strip)
        return result

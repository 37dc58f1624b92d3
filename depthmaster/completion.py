"""Metres from a prediction and some measurements: a robust fit, then an edge-aware local correction.

The correction is a Gaussian process on the fit's residuals. Two pixels share a residual if they are close in the
picture, in predicted value and in colour, so a correction stops at edges.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d

from depthmaster.encodings import CURVES, DepthEncoding, is_measured
from depthmaster.fitting import robust_fit

MIN_ANCHORS = 3
_MAX_ANCHORS = 500
_ROUNDS = 2  # of looking for outliers
_SENSOR_NOISE = 0.005  # relative
_SPARSE_SHARE = 0.02  # of the pixels
_CELLS = 20_000  # the correction is solved on a grid of at most about this many
# Fitted on NYUv2 training frames and rendered table-tops. Richer kernels gained 3% for twice the time.
_INVERSE_LENGTHS = (1.3, 1.3, 1.9, 0.35, 0.35, 0.35)  # of the features
_VARIANCE = 7.0  # in units of the fit's spread


class Completion(NamedTuple):
    metres: np.ndarray  # float32 HxW
    kept: np.ndarray  # True where that is the measurement itself


def _speckles(metres: np.ndarray) -> np.ndarray:
    """Measurements that none of their measured neighbours comes near, where they have several."""
    height, width = metres.shape
    padded, tolerance = np.pad(metres, 1), 0.1 * metres
    neighbours, supported = np.zeros(metres.shape, np.uint8), np.zeros(metres.shape, bool)
    for row, column in np.ndindex(3, 3):
        if (row, column) != (1, 1):
            other = padded[row : row + height, column : column + width]
            neighbours += other > 0
            supported |= abs(other - metres) < tolerance
    return (neighbours >= 4) & ~supported


def _features(values: Tensor, guide: np.ndarray | None) -> Tensor:
    """6xHxW: row and column in picture sides, the predicted value, and colour in [0, 1]."""
    size = values.shape
    axes = torch.meshgrid(
        *(torch.arange(side, device=values.device) / values.numel() ** 0.5 for side in size), indexing="ij"
    )
    if guide is None:
        colour = values.new_zeros(3, *size)
    else:
        colour = torch.tensor(guide, device=values.device).permute(2, 0, 1)[None] / 255
        colour = interpolate(colour, size, mode="bilinear")[0]
    return torch.cat([torch.stack([*axes, values]), colour])


def _choose_anchors(coverage: Tensor) -> Tensor:
    """Flat indices of measured cells: all if they are few, else a spread that favours rims and thin areas."""
    cells = coverage.flatten().nonzero()[:, 0]
    if len(cells) <= _MAX_ANCHORS:
        return cells
    rim = max_pool2d((coverage == 0).float()[None], 3, 1, 1).flatten()[cells]
    rows, columns = cells // coverage.shape[1], cells % coverage.shape[1]
    spread = (0.7548777 * rows + 0.5698403 * columns) % 1  # a low-discrepancy pattern: even, and the same every time
    crowding = avg_pool2d(coverage[None], 7, 1, 3, count_include_pad=False).flatten()[cells]
    return cells[(spread * crowding / (1 + 20 * rim)).topk(_MAX_ANCHORS, largest=False).indices]


def _covariance(first: Tensor, second: Tensor) -> Tensor:
    """NxM, between Nx6 and Mx6 features, for a process of unit variance."""
    scales = first.new_tensor(_INVERSE_LENGTHS)
    return torch.cdist(first * scales, second * scales).neg_().exp_()


def _student(error: Tensor, variance: Tensor | float) -> Tensor:
    """The density of Student's t with 3 degrees of freedom."""
    return 0.37 / variance**0.5 / (1 + error.square() / variance / 3).square()


def _solve(features: Tensor, level: Tensor, residual: Tensor, noise: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
    """Each anchor's weight in the correction, and how likely it is to be an outlier. All is in the fit's spread.

    An outlier is an anchor that the others predict badly, and whose measured `level` no neighbour shares, as one
    would across an edge. How common outliers are is estimated along the way, so clean measurements keep their say.
    """
    correlation, share = _covariance(features, features), torch.tensor(0.1)
    wildness = 1 + (residual / 8).square()
    doubt = (1 - 1 / wildness).square()
    for remaining in range(rounds, -1, -1):
        variance = noise + 1e-3 + 10 * doubt / (1.0001 - doubt)
        factor = torch.linalg.cholesky(_VARIANCE * correlation + variance.diag())
        weights = torch.cholesky_solve(residual[:, None], factor)[:, 0]
        if remaining:
            precision = torch.cholesky_inverse(factor).diag()
            error, expected = weights / precision, (1 / precision - variance).clamp(min=0) + noise + 1e-3
            expected = expected * ((error.square() / expected).median() / 0.45).clamp(min=0.05)
            neighbours = torch.cdist(features[:, :2], features[:, :2]).topk(min(13, len(level)), largest=False)[1][
                :, 1:
            ]
            as_at_an_edge = (_student(level[:, None] - level[neighbours], 0.1) * (1 - doubt[neighbours])).mean(dim=1)
            as_outlier = 1 / (8 * torch.pi) / wildness
            as_inlier = 0.95 * _student(error, expected) + 0.05 * as_at_an_edge / wildness.square()
            for _ in range(10):
                doubt = share * as_outlier / (share * as_outlier + (1 - share) * as_inlier)
                share = doubt.mean().clamp(1e-4, 0.5)
    return _VARIANCE * weights, doubt


def complete(
    values: np.ndarray,
    encoding: DepthEncoding,
    measured_metres: np.ndarray,
    guide: np.ndarray | None = None,
    relative_noise: float = 0,
    device: torch.device | None = None,
) -> Completion | None:
    """Metres for HxW predicted `values`, or None if too little was measured.

    `guide` is the uint8 picture at any size. Measurements with a stated `relative_noise` are not kept.
    """
    curve, measured_metres = CURVES[encoding.curve], np.asarray(measured_metres, np.float32)
    measured_metres = np.where(is_measured(measured_metres), measured_metres, 0)
    kept = (measured_metres > 0) & ~_speckles(measured_metres)
    if kept.all() and not relative_noise:
        return Completion(measured_metres, kept)

    stride = min(int(np.ceil((values.size / _CELLS) ** 0.5)), *values.shape)
    predicted, mask = torch.tensor(values, device=device), torch.tensor(kept, device=device).float()
    along = torch.tensor(curve.from_metres(np.where(kept, measured_metres, 1)), device=device)
    features = _features(predicted, guide)
    sums = avg_pool2d(torch.cat([features * mask, (along * mask)[None], mask[None]]), stride, ceil_mode=True)
    cells = _choose_anchors(sums[-1])
    if len(cells) < MIN_ANCHORS:
        return None
    anchors = (sums[:-1].flatten(1)[:, cells] / sums[-1].flatten()[cells]).T
    anchors, truth = anchors[:, :-1], anchors[:, -1]

    scale, shift, spread = robust_fit(anchors[:, 2].cpu().numpy(), truth.cpu().numpy())
    anchor_metres = curve.to_metres(truth.cpu().numpy())
    noise = (curve.from_metres(anchor_metres * (1 + (relative_noise or _SENSOR_NOISE))) - truth.cpu().numpy()) / spread
    residual = (truth - scale * anchors[:, 2] - shift) / spread
    is_sparse = kept.mean() < _SPARSE_SHARE
    rounds = _ROUNDS if is_sparse or relative_noise else 0  # in a dense map, the neighbours have vouched already
    weights, doubt = _solve(anchors, truth / spread, residual, torch.tensor(noise, device=device).square(), rounds)

    if relative_noise:
        kept[:] = False
    elif is_sparse:
        outliers = np.zeros(sums.shape[1:], bool)
        outliers.flat[cells[doubt > 0.9].cpu().numpy()] = True
        kept &= ~outliers.repeat(stride, 0).repeat(stride, 1)[: values.shape[0], : values.shape[1]]
    unknown = avg_pool2d(torch.tensor(~kept, device=device)[None].float(), stride, ceil_mode=True)
    needed = max_pool2d(unknown, 3, 1, 1)[0] > 0
    queries = avg_pool2d(features, stride, ceil_mode=True)[:, needed].T
    correction = predicted.new_zeros(needed.shape)
    correction[needed] = torch.cat([_covariance(part, anchors) @ weights for part in queries.split(256)])
    correction = interpolate(correction[None, None], scale_factor=stride, mode="bilinear")[0, 0]
    result = (scale * predicted + shift + spread * correction[: values.shape[0], : values.shape[1]]).cpu().numpy()

    # A disparity curve runs to infinite depth at 0, so an extrapolation must be bounded.
    trusted = anchor_metres[(doubt <= doubt.median().clamp(min=0.5)).cpu().numpy()]
    bounds = curve.from_metres(np.array([trusted.min() / 10, trusted.max() * 3], np.float32))
    return Completion(np.where(kept, measured_metres, curve.to_metres(result.clip(bounds.min(), bounds.max()))), kept)

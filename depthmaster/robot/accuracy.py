"""Error on measurements that were hidden from the fit, by distance band."""

from itertools import pairwise

import numpy as np

BAND_EDGES_METRES = (0, 0.25, 0.5, 1, 2, 4, np.inf)
BANDS = [f"{near:g}-{far:g} m" if far < np.inf else f"over {near:g} m" for near, far in pairwise(BAND_EDGES_METRES)]


def held_out_patches(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """HxW, True on about a fifth of the squares of an eighth of the long side."""
    side = -(-max(shape) // 8)
    chosen = np.random.default_rng(seed).permutation(64).reshape(8, 8) < 13
    return chosen.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]]


class Accuracy:
    """For each band, the sums of 1, absolute error, depth and squared depth. Sums add over frames and episodes."""

    def __init__(self) -> None:
        self.sums = np.zeros((4, len(BANDS)))

    def add(self, metres: np.ndarray, true_metres: np.ndarray) -> None:
        band = np.digitize(true_metres, BAND_EDGES_METRES) - 1
        terms = (None, abs(metres - true_metres), true_metres, true_metres**2)
        self.sums += [np.bincount(band, term, len(BANDS)) for term in terms]

    def summary(self) -> dict[str, object] | None:
        count, error, depth, squared = self.sums.sum(axis=1)
        if not count:
            return None
        deviation = max(squared / count - (depth / count) ** 2, 1e-12) ** 0.5
        return {
            "error_mm": 1000 * error / count,
            "share_of_depth_deviation": error / count / deviation,
            "error_mm_by_band": {band: 1000 * e / n for band, n, e in zip(BANDS, *self.sums[:2], strict=True) if n},
        }

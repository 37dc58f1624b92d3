"""Carries depth from cameras that have a sensor to one that has none."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter

from depthmaster.geometry import unproject
from depthmaster.robot.episodes import Shot

_NEAREST_METRES = 0.01
_COLOUR_TOLERANCE = 25  # of 255
_MIN_OVERLAP = 100  # points
MIN_AGREEMENT = 0.3


class Reprojection(NamedTuple):
    metres: np.ndarray  # HxW, sparse
    agreement: float  # the correlation of the points' colours with the picture's; NaN if too few are in view


def project(source: Shot, source_metres: np.ndarray, target: Shot) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The source's points that fall in the target's picture: flat pixel index there, depth there, and colour."""
    assert source.view.intrinsics is not None and target.view.intrinsics is not None
    assert source.cam_to_world is not None and target.cam_to_world is not None
    to_pixels = (target.view.intrinsics @ (np.linalg.inv(target.cam_to_world) @ source.cam_to_world)[:3]).astype(
        np.float32
    )
    points = unproject(source_metres, source.view.intrinsics).reshape(-1, 3)
    x, y, z = np.einsum("ij,nj->in", to_pixels[:, :3], points) + to_pixels[:, 3:]
    height, width = target.rgb.shape[:2]
    inside = (points[:, 2] > 0) & (z > _NEAREST_METRES) & (x >= 0) & (x < width * z) & (y >= 0) & (y < height * z)
    x, y, z = x[inside], y[inside], z[inside]
    pixels = (y / z).astype(int).clip(max=height - 1) * width + (x / z).astype(int).clip(max=width - 1)
    return pixels, z, source.rgb.reshape(-1, 3)[inside]


def reproject(sources: list[tuple[Shot, np.ndarray]], target: Shot) -> Reprojection:
    """Depth at the target's pixels from other shots and their metres.

    A point that the target cannot see would be a false anchor, so one is dropped if a nearer point covers it,
    or if the target's picture has another colour there.
    """
    size = target.rgb.shape[:2]
    pixels, z, colours = map(np.concatenate, zip(*(project(*source, target) for source in sources), strict=True))
    nearest = np.full(size, np.inf, np.float32)
    np.minimum.at(nearest.ravel(), pixels, z)
    visible = z < 1.15 * minimum_filter(nearest, max(size) // 50 | 1).ravel()[pixels]
    metres = np.zeros(size, np.float32)
    if np.count_nonzero(visible) < _MIN_OVERLAP:
        return Reprojection(metres, np.nan)
    pixels, z, theirs = pixels[visible], z[visible], colours[visible].astype(np.float32)
    ours = target.rgb.reshape(-1, 3)[pixels].astype(np.float32)
    theirs *= np.median((ours + 1) / (theirs + 1), axis=0)  # cameras differ in exposure and white balance
    matching = abs(ours - theirs).max(axis=1) < _COLOUR_TOLERANCE
    metres.flat[pixels[matching]] = z[matching]
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    return Reprojection(metres, float((ours * theirs).mean() / (ours.std() * theirs.std() + 1e-6)))

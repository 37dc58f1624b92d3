"""Carries depth from cameras that have a sensor to one that has none."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter

from depthmaster.geometry import unproject
from depthmaster.robot.episodes import Shot

_NEAREST_METRES = 0.01
_COLOUR_TOLERANCE = 15  # of 255
_MIN_OVERLAP = 100  # points
_CELL_SIDES = (2, 4, 8, 16, 32)  # pixels


class Points(NamedTuple):
    """Points of other views, in a target picture."""

    rows: np.ndarray
    columns: np.ndarray
    metres: np.ndarray
    colours: np.ndarray
    widths: np.ndarray  # of a source pixel there, in the target's pixels

    def where(self, chosen: np.ndarray | slice) -> "Points":
        return Points(*(part[chosen] for part in self))


class Reprojection(NamedTuple):
    metres: np.ndarray  # HxW, sparse
    agreement: float  # negative if the points' colours fit the picture better elsewhere; NaN if too few are in view


def project(source: Shot, source_metres: np.ndarray, target: Shot) -> Points:
    """The source's points that fall in the target's picture."""
    assert source.view.intrinsics is not None and target.view.intrinsics is not None
    assert source.cam_to_world is not None and target.cam_to_world is not None
    to_target = np.linalg.inv(target.cam_to_world) @ source.cam_to_world
    to_pixels = (target.view.intrinsics @ to_target[:3]).astype(np.float32)
    points = unproject(source_metres, source.view.intrinsics).reshape(-1, 3)
    x, y, z = np.einsum("ij,nj->in", to_pixels[:, :3], points) + to_pixels[:, 3:]
    height, width = target.rgb.shape[:2]
    inside = (points[:, 2] > 0) & (z > _NEAREST_METRES) & (x >= 0) & (x < width * z) & (y >= 0) & (y < height * z)
    x, y, z = x[inside], y[inside], z[inside]
    rows, columns = (y / z).astype(int).clip(max=height - 1), (x / z).astype(int).clip(max=width - 1)
    widths = points[inside, 2] / z * abs(target.view.intrinsics[0, 0] / source.view.intrinsics[0, 0])
    return Points(rows, columns, z, source.rgb.reshape(-1, 3)[inside], widths)


def _visible(points: Points, size: tuple[int, ...]) -> Points:
    """Those that no nearer point covers. A surface close to the target arrives as few points, each of them wide."""
    cover = np.full(len(points.metres), np.inf, np.float32)
    levels = np.searchsorted(_CELL_SIDES[:-1], 1.5 * points.widths)
    for level in np.unique(levels):
        side, covering = _CELL_SIDES[level], points.where(levels == level)
        nearest = np.full((size[0] // side + 1, size[1] // side + 1), np.inf, np.float32)
        np.minimum.at(nearest, (covering.rows // side, covering.columns // side), covering.metres)
        cover = np.minimum(cover, minimum_filter(nearest, 3)[points.rows // side, points.columns // side])
    return points.where(points.metres < 1.15 * cover)


def _agreement(points: Points, rgb: np.ndarray) -> float:
    """How much better the points' colours correlate with the picture's than with it moved by an eighth, any way."""
    points, (height, width) = points.where(slice(None, None, len(points.metres) // 2000 + 1)), rgb.shape[:2]
    theirs, correlations = points.colours - points.colours.mean(axis=0), []
    for down, right in product((0, -1, 1), repeat=2):
        rows, columns = points.rows + down * height // 8, points.columns + right * width // 8
        ours = rgb[rows.clip(0, height - 1), columns.clip(0, width - 1)]
        ours = ours - ours.mean(axis=0)
        correlations.append((ours * theirs).mean() / (ours.std() * theirs.std() + 1e-6))
    return float(correlations[0] - max(correlations[1:]))


def reproject(sources: list[tuple[Shot, np.ndarray]], target: Shot) -> Reprojection:
    """Depth at the target's pixels from other shots and their metres.

    A point that the target cannot see would be a false anchor, so one is dropped if a nearer point covers it,
    or if the target's picture has another colour there.
    """
    metres = np.zeros(target.rgb.shape[:2], np.float32)
    parts = zip(*(project(*source, target) for source in sources), strict=True)
    points = _visible(Points(*map(np.concatenate, parts)), metres.shape)
    if len(points.metres) < _MIN_OVERLAP:
        return Reprojection(metres, np.nan)
    ours, theirs = target.rgb[points.rows, points.columns].astype(np.float32), points.colours.astype(np.float32)
    theirs *= np.median((ours + 1) / (theirs + 1), axis=0)  # cameras differ in exposure and white balance
    matching = points.where(abs(ours - theirs).max(axis=1) < _COLOUR_TOLERANCE)
    metres[matching.rows, matching.columns] = matching.metres
    return Reprojection(metres, _agreement(points, target.rgb))

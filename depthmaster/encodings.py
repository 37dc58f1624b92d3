"""How metres map to numbers in [0, 1], and back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from depthmaster.errors import DepthMasterError, check_choice


class Curve(NamedTuple):
    from_metres: Callable[[np.ndarray], np.ndarray]
    to_metres: Callable[[np.ndarray], np.ndarray]
    larger_is_nearer: bool
    quantity: str


CURVES = {
    "linear": Curve(lambda metres: metres, lambda metres: metres, False, "depth"),
    "log": Curve(np.log, np.exp, False, "log depth"),
    "disparity": Curve(np.reciprocal, np.reciprocal, True, "disparity"),
    "sqrt_disparity": Curve(lambda metres: metres**-0.5, lambda root: 1 / root**2, True, "sqrt disparity"),
}


def is_measured(metres: np.ndarray) -> np.ndarray:
    """False on holes, which are 0, negative, NaN or infinite."""
    return (metres > 0) & (metres < np.inf)


@dataclass(frozen=True)
class DepthEncoding:
    """A curve, and the range of metres that spans [0, 1] along it.

    Without a range the encoding is relative: each picture has a scale and a shift of its own.
    """

    curve: str = "sqrt_disparity"
    near_metres: float | None = None
    far_metres: float | None = None

    def __post_init__(self) -> None:
        check_choice("curve", self.curve, CURVES)
        near, far = self.near_metres, self.far_metres
        if near is None and far is None:
            return
        if near is None or far is None or not 0 <= near < far < np.inf or not np.isfinite(self._span()).all():
            raise DepthMasterError(f"{near} to {far} m is no range for the {self.curve} curve: give 0 < near < far")

    @property
    def is_metric(self) -> bool:
        return self.near_metres is not None

    @property
    def larger_is_nearer(self) -> bool:
        return CURVES[self.curve].larger_is_nearer

    def describe(self) -> str:
        quantity, sense = CURVES[self.curve].quantity, "nearer" if self.larger_is_nearer else "farther"
        if self.is_metric:
            return f"{quantity} over {self.near_metres:g} to {self.far_metres:g} m; larger is {sense}"
        return f"relative {quantity} (unknown scale and shift, not metres); larger is {sense}"

    def _span(self) -> list[float]:
        """The points on the curve that map to 0 and to 1."""
        if not self.is_metric:
            raise DepthMasterError(f"this is {self.describe()}. Metres need measurements, or a fixed range")
        with np.errstate(divide="ignore"):
            return sorted(CURVES[self.curve].from_metres(np.array([self.near_metres, self.far_metres], float)).tolist())

    def ranged_to(self, metres: np.ndarray, tail: float = 0.02) -> "DepthEncoding":
        """A fixed encoding as it is. A relative one with the range of `metres`, less the share `tail` at each end."""
        if self.is_metric:
            return self
        curve, measured = CURVES[self.curve], metres[is_measured(metres)]
        ends = np.quantile(curve.from_metres(measured), [tail, 1 - tail]) if measured.size else np.ones(2)
        near, far = sorted(curve.to_metres(ends.astype(float)).tolist())
        if far < 1.001 * near:  # a flat wall lands in the middle, and its rounding noise is not blown up
            near, far = near / 1.001, far * 1.001
        return replace(self, near_metres=near, far_metres=far)

    def encode(self, metres: np.ndarray) -> np.ndarray:
        """Metres as values in [0, 1], clipped to the range. Holes become NaN."""
        low, high = self._span()
        along = CURVES[self.curve].from_metres(np.where(is_measured(metres), metres, np.nan))
        return ((along - low) / (high - low)).clip(0, 1)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Values in [0, 1] as metres."""
        low, high = self._span()
        return CURVES[self.curve].to_metres(low + values * (high - low))

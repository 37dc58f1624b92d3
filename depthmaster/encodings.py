"""How metres map to numbers in [0, 1], and back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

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


_EIGHT_BIT_GREY = {"curve": "linear", "bits": 8, "rounding": "floor", "keeps_holes": False}
PRESETS: dict[str, dict[str, Any]] = {
    "pointworld": {"curve": "linear", "near_metres": 0, "far_metres": 65.535},
    "lerobot": {"curve": "log", "near_metres": 0, "far_metres": 10, "shift_metres": 1, "bits": 12},
    "log": {"curve": "log", "near_metres": 0.05, "far_metres": 3, "bits": 8},
    "disparity": {"curve": "disparity", "near_metres": 0.05, "far_metres": 3, "bits": 8},
    "linear": _EIGHT_BIT_GREY | {"near_metres": 0.05, "far_metres": 3},
    "rynnworld": _EIGHT_BIT_GREY | {"near_metres": 0, "far_metres": 5},
    # These two take their range from each clip.
    "x-wam": _EIGHT_BIT_GREY | {"rounding": "nearest"},
    "cosmos-transfer": _EIGHT_BIT_GREY | {"rounding": "nearest", "curve": "disparity"},
}


def is_measured(metres: np.ndarray) -> np.ndarray:
    """False on holes, which are 0, negative, NaN or infinite."""
    return (metres > 0) & (metres < np.inf)


def check_depth_scale(units_per_metre: float | None) -> None:
    if units_per_metre is not None and not 0 < units_per_metre < np.inf:
        raise DepthMasterError(f"the depth scale must be a positive number, not {units_per_metre}")


@dataclass(frozen=True)
class DepthEncoding:
    """A curve, and the range of metres that spans [0, 1] along it.

    Without a range the encoding is relative: each picture or clip has a scale and a shift of its own.
    """

    curve: str = "sqrt_disparity"
    near_metres: float | None = None
    far_metres: float | None = None
    shift_metres: float = 0.0  # added before the curve, which lets a log range start at 0 m
    bits: int = 16  # of a stored code
    rounding: str = "nearest"  # or "floor"
    keeps_holes: bool = True  # code 0 then means "no depth"

    @classmethod
    def preset(cls, name: str, **changes: Any) -> "DepthEncoding":
        """One of `PRESETS`, with any fields changed, such as `far_metres=5`."""
        check_choice("encoding", name, PRESETS)
        return cls(**PRESETS[name] | changes)

    def __post_init__(self) -> None:
        check_choice("curve", self.curve, CURVES)
        check_choice("rounding", self.rounding, ("nearest", "floor"))
        check_choice("number of bits", self.bits, range(2, 17))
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
            ends = np.array([self.near_metres, self.far_metres], float) + self.shift_metres
            return sorted(CURVES[self.curve].from_metres(ends).tolist())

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
        along = CURVES[self.curve].from_metres(np.where(is_measured(metres), metres, np.nan) + self.shift_metres)
        return ((along - low) / (high - low)).clip(0, 1)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Values in [0, 1] as metres."""
        low, high = self._span()
        return CURVES[self.curve].to_metres(low + values * (high - low)) - self.shift_metres

    @property
    def _codes(self) -> tuple[int, int]:
        """The code of the value 0, and the steps to the value 1. A range from 0 m has its hole at 0 already."""
        first = int(self.keeps_holes and self.near_metres != 0)
        return first, 2**self.bits - 1 - first

    def quantize(self, metres: np.ndarray) -> np.ndarray:
        """Metres as uint8 or uint16 codes, clipped to the range. Holes become 0."""
        (first, steps), metres = self._codes, np.asarray(metres, float)
        codes = np.floor(first + steps * self.encode(metres) + (0.5 if self.rounding == "nearest" else 1e-9))
        return np.nan_to_num(codes.clip(int(self.keeps_holes))).astype(np.uint8 if self.bits <= 8 else np.uint16)

    def dequantize(self, codes: np.ndarray) -> np.ndarray:
        """Codes as float32 metres, each at the middle of its step. Holes, where they are kept, become 0."""
        (first, steps), codes = self._codes, np.asarray(codes, float)
        values = (codes - first + 0.5 * (self.rounding == "floor")) / steps
        return np.where(self.keeps_holes & (codes == 0), 0, self.decode(values.clip(0, 1))).astype(np.float32)

    def count_clipped(self, metres: np.ndarray) -> int:
        """How many measured pixels lie outside the range."""
        near, far = np.array([self.near_metres, self.far_metres], metres.dtype)
        return int(np.count_nonzero(is_measured(metres) & ((metres < near) | (metres > far))))

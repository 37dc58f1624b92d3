"""The episode-and-views interface that every format is read through."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from depthmaster.encodings import check_depth_scale, is_measured
from depthmaster.errors import DepthMasterError

Frames = Callable[[], Iterator[np.ndarray]]


class Unit(NamedTuple):
    """What a depth stream's numbers are. Without `to_metres` that is unknown, and `name` says what to do."""

    name: str
    to_metres: Callable[[np.ndarray], np.ndarray] | None = None
    is_filled: bool = False  # `annotate` wrote it, so it is partly predicted

    @classmethod
    def scaled(cls, units_per_metre: float) -> "Unit":
        check_depth_scale(units_per_metre)
        name = {1.0: "metres", 1000.0: "millimetres"}.get(units_per_metre, f"1/{units_per_metre:g} m")
        return cls(name, lambda stored: np.divide(stored, units_per_metre, dtype=np.float32))

    @classmethod
    def z_buffer(cls, near: float, far: float) -> "Unit":
        if not 0 < near < far:
            raise DepthMasterError(f"a z-buffer needs 0 < near < far, not {near} and {far}")

        def to_metres(z: np.ndarray) -> np.ndarray:
            return np.where(z < 1, near / (1 - z.astype(float) * (1 - near / far)), 0).astype(np.float32)

        return cls(f"z-buffer from {near:.4g} to {far:.4g} m", to_metres)


UNKNOWN_UNIT = Unit("unknown: give --depth-scale (stored units per metre), or --no-sensor to go without it")


@dataclass
class View:
    """One camera in one episode. Frames are as stored; the calibration is that of the upright picture."""

    name: str
    seconds: np.ndarray  # each frame's time
    pictures: Frames  # uint8 HxWx3
    depth: Frames | None = None  # HxW in `unit`, one for each picture
    unit: Unit = UNKNOWN_UNIT
    upside_down: bool | None = False  # None if the data does not say
    intrinsics: np.ndarray | None = None  # 3x3
    cam_to_world: np.ndarray | None = None  # 4x4, or one for each frame
    frame_names: list[str] | None = None

    @property
    def is_calibrated(self) -> bool:
        return self.intrinsics is not None and self.cam_to_world is not None

    @property
    def fps(self) -> float:
        return round(1 / max(float(np.median(np.diff(self.seconds))), 1e-3), 3) if len(self.seconds) > 1 else 30

    def upright(self, frame: np.ndarray) -> np.ndarray:
        """Also turns an upright frame back."""
        return np.ascontiguousarray(frame[::-1] if self.upside_down else frame)

    def metres(self, stored: np.ndarray) -> np.ndarray:
        """Upright float32 HxW, with 0 in holes."""
        if self.unit.to_metres is None:
            raise DepthMasterError(f"the unit of {self.name}'s depth is {self.unit.name}")
        metres = self.unit.to_metres(self.upright(stored))
        return np.where(is_measured(metres), metres, 0)


class Shot(NamedTuple):
    """One upright frame of one view."""

    view: View
    number: int
    rgb: np.ndarray
    measured_metres: np.ndarray | None

    @property
    def seconds(self) -> float:
        return self.view.seconds[self.number]

    @property
    def cam_to_world(self) -> np.ndarray | None:
        poses = self.view.cam_to_world
        return poses if poses is None or poses.ndim == 2 else poses[self.number]

    @property
    def has_moved(self) -> bool:
        """Whether the poses say that the camera moved since its last frame."""
        poses = self.view.cam_to_world
        return (
            poses is not None
            and poses.ndim == 3
            and not np.allclose(poses[self.number], poses[max(self.number - 1, 0)], atol=2e-4)
        )


def _shots(view: View) -> Iterator[Shot]:
    if view.upside_down is None:
        raise DepthMasterError(f"the data does not say which way up {view.name} is: give --upside-down or --upright")
    depths, size = view.depth() if view.depth else repeat(None, len(view.seconds)), None
    for number, (_, rgb, stored) in enumerate(zip(view.seconds, view.pictures(), depths, strict=True)):
        size = size or rgb.shape[:2]
        if rgb.shape[:2] != size:
            raise DepthMasterError(f"frame {number} of {view.name} is {rgb.shape[:2]}, but its first is {size}")
        if stored is not None and stored.shape != size:
            raise DepthMasterError(
                f"{view.name}'s depth is {stored.shape} and its picture {size}. "
                f"Register it to the picture, or give --no-sensor {view.name}"
            )
        yield Shot(view, number, view.upright(rgb), None if stored is None else view.metres(stored))


@dataclass
class Episode:
    name: str
    views: list[View]
    files: list[Path]  # what it is read from, so that a change is noticed
    notes: list[str] = field(default_factory=list)

    @property
    def frames(self) -> int:
        """Over all views."""
        return sum(len(view.seconds) for view in self.views)

    def shots(self) -> Iterator[Shot]:
        """Every view's frames in order of time. At one time, those with a sensor come first."""
        return heapq.merge(*map(_shots, self.views), key=lambda shot: (shot.seconds, shot.view.depth is None))


@dataclass(frozen=True)
class ReadOptions:
    """What the user says where the data does not."""

    depth_scale: float | None = None
    z_range: tuple[float, float] | None = None
    upside_down: bool | None = None
    no_sensor: tuple[str, ...] = ()
    cameras: Path | None = None


class Reader(Protocol):
    kind: str  # "lerobot", "hdf5", "bag" or "folder"
    root: Path
    names: list[str]  # of the episodes
    notes: list[str]

    def episode(self, name: str) -> Episode: ...

"""What every output format provides."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from depthmaster.encodings import DepthEncoding
from depthmaster.robot.episodes import Reader, View

Append = Callable[[np.ndarray, np.ndarray], None]  # a frame's HxW codes, and its HxW mask
Record = dict[str, Any]  # of a finished episode
NOTES = "depthmaster"  # the folder of records, beside the data
UNKNOWN, PREDICTED, MEASURED = 0, 128, 255  # in a mask


class Stream(NamedTuple):
    """One view's depth in one episode."""

    episode: str
    view: View
    is_metric: bool
    encoding: DepthEncoding  # of a relative stream, only the curve and the bits hold
    about: dict[str, Any]  # its meaning, encoding and provenance, as JSON

    @property
    def suffix(self) -> str:
        """Relative values never go under the name of depth."""
        return "_depth" if self.is_metric else "_relative"

    @property
    def key(self) -> str:
        return self.view.name + self.suffix


class Writer:
    def __init__(self, reader: Reader, output: Path, three_channels: bool) -> None:
        self.reader, self.output, self.three_channels = reader, output, three_channels

    def check(self, encoding: DepthEncoding) -> None:
        """Refuse what this format cannot hold."""

    def paths(self, stream: Stream) -> list[Path]:
        """What must exist for the stream to count as written."""
        raise NotImplementedError

    def open(self, stream: Stream) -> AbstractContextManager[Append]:
        """The stream's files appear when the block ends without an error."""
        raise NotImplementedError

    def finish(self, records: Iterable[Record], is_complete: bool) -> None:
        """Called once, with the finished episodes."""


def record_file(output: Path, episode: str) -> Path:
    """It is written last, so it marks the episode as finished."""
    return output / NOTES / "episodes" / f"{episode}.json"

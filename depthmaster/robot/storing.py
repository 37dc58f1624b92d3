"""Quantises one view's depth as it comes, and hands it to a writer."""

import tempfile
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import IO, Any

import numpy as np

from depthmaster.robot.writers.base import MEASURED, PREDICTED, UNKNOWN, Append, Stream, Writer

_MASK_CODES = {"measured": MEASURED, "predicted": PREDICTED, "unknown": UNKNOWN}


class Store:
    """With a fixed range, frames go straight out. A range that comes from the clip is known only at its end,
    so frames wait in a temporary file until then.
    """

    def __init__(self, writer: Writer, stream: Stream, stack: ExitStack) -> None:
        self._writer, self._stream, self._stack = writer, stream, stack
        self._append: Append | None = None
        self._spool: IO[bytes] | None = None
        if not stream.encoding.is_metric:
            self._spool = stack.enter_context(tempfile.TemporaryFile(dir=writer.output))  # noqa: SIM115
        self._low, self._high = np.inf, -np.inf
        self._pixels, self._size = dict.fromkeys([*_MASK_CODES, "clipped"], 0), (0, 0)
        bits = stream.encoding.bits  # only LeRobot's statistics need the counts, and it holds up to 12 bits
        self._code_counts = np.zeros(2**bits if bits <= 12 else 0, np.int64)

    def add(self, values: np.ndarray, measured: np.ndarray) -> None:
        """Upright HxW metres (0 where unknown), or relative values."""
        known = values > 0 if self._stream.is_metric else np.ones_like(measured)
        mask = np.where(measured, MEASURED, np.where(known, PREDICTED, np.uint8(UNKNOWN))).astype(np.uint8)
        if self._spool is None:
            return self._write(values, mask)
        self._low = min(self._low, float(values.min(where=known, initial=np.inf)))
        self._high = max(self._high, float(values.max(where=known, initial=-np.inf)))
        np.save(self._spool, values)
        np.save(self._spool, mask)

    def _about(self) -> dict[str, Any]:
        encoding = self._stream.encoding
        return {
            "meaning": encoding.describe(),
            "encoding": asdict(encoding),
            "mask": ", ".join(f"{code} {name}" for name, code in _MASK_CODES.items()),
            **self._stream.about,
        }

    def _write(self, values: np.ndarray, mask: np.ndarray) -> None:
        stream = self._stream
        if self._append is None:
            self._append = self._stack.enter_context(self._writer.open(stream._replace(about=self._about())))
        if stream.is_metric:
            codes = stream.encoding.quantize(values)
            self._pixels["clipped"] += stream.encoding.count_clipped(values)
        else:
            top = 2**stream.encoding.bits - 1
            codes = np.round(top * (values - self._low) / max(self._high - self._low, 1e-9)).astype(
                np.min_scalar_type(top)
            )
        for name, code in _MASK_CODES.items():
            self._pixels[name] += int(np.count_nonzero(mask == code))
        if self._code_counts.size:
            self._code_counts += np.bincount(codes.ravel(), minlength=len(self._code_counts))
        self._size = codes.shape
        self._append(stream.view.upright(codes), stream.view.upright(mask))

    def finish(self) -> dict[str, Any]:
        """What the episode's record says of this view. The files appear when the stack closes."""
        stream = self._stream
        if self._spool is not None:
            if stream.is_metric:
                near, far = (self._low, max(self._high, 1.001 * self._low)) if self._low < np.inf else (1, 2)
                self._stream = stream._replace(encoding=replace(stream.encoding, near_metres=near, far_metres=far))
            self._spool.seek(0)
            for _ in stream.view.seconds:
                self._write(np.load(self._spool), np.load(self._spool))
        return {
            "key": stream.key,
            **self._about(),
            "frames": len(stream.view.seconds),
            "size": self._size,
            "pixels": self._pixels,
            "files": [path.relative_to(self._writer.output).as_posix() for path in self._writer.paths(stream)],
            "code_counts": " ".join(map(str, self._code_counts)),
        }

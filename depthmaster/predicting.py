"""`depthmaster predict`: from files and folders to maps on disk."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from tqdm import tqdm

from depthmaster import __version__
from depthmaster.errors import DepthMasterError, blame
from depthmaster.files import atomic, read_json, write_json
from depthmaster.images import colourise, is_picture_file
from depthmaster.prediction import Prediction
from depthmaster.prefetch import prefetch

if TYPE_CHECKING:
    from depthmaster.estimator import DepthEstimator, Prepared


def _save_npy(prediction: Prediction, path: Path) -> None:
    np.save(path, prediction.values)


def _save_png16(prediction: Prediction, path: Path) -> None:
    Image.fromarray((65535 * prediction.values + 0.5).astype(np.uint16)).save(path, compress_level=1)


def _save_color(prediction: Prediction, path: Path) -> None:
    Image.fromarray(colourise(prediction.values, prediction.encoding.larger_is_nearer)).save(path, compress_level=1)


# Each format's ending, and its writer. No ending ends another, so outputs of different pictures cannot collide.
FORMATS: dict[str, tuple[str, Callable[[Prediction, Path], None]]] = {
    "npy": (".npy", _save_npy),
    "png16": ("_16bit.png", _save_png16),
    "color": ("_color.png", _save_color),
}
_RECORD = ".json"


@dataclass(frozen=True)
class Job:
    picture: Path
    prefix: Path  # of its outputs

    def output(self, ending: str) -> Path:
        return Path(f"{self.prefix}{ending}")


def _recorded(record: Path) -> list[str]:
    """The names of the files that we wrote with this record, itself included."""
    with suppress(DepthMasterError, KeyError, TypeError):
        content = read_json(record)
        if content["generator"].startswith("depthmaster"):
            return [record.name, *content["files"]]
    return []


def _is_our_output(path: Path) -> bool:
    endings = (ending for ending, _ in FORMATS.values() if path.name.endswith(ending))
    return any(path.name in _recorded(path.with_name(path.name.removesuffix(ending) + _RECORD)) for ending in endings)


def _pictures_in(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        above = {ancestor.resolve() for ancestor in [Path(parent), *Path(parent).parents]}  # a link to one would loop
        folders[:] = sorted(name for name in folders if name[0] != "." and Path(parent, name).resolve() not in above)
        paths = (Path(parent, name) for name in sorted(files))
        yield from (path for path in paths if is_picture_file(path) and not _is_our_output(path))


def _expand(path: Path) -> list[Path]:
    """A folder's pictures, those that a text file lists, or the file itself."""
    if not path.exists():
        raise DepthMasterError(f"{path} does not exist")
    if path.is_dir():
        pictures = list(_pictures_in(path))
    elif path.suffix.lower() == ".txt":
        with blame(path, OSError, UnicodeError):
            lines = [line.strip().strip('"') for line in path.read_text(encoding="utf-8-sig").splitlines()]
        pictures = [_absolute(path.parent / line) for line in lines if line and not line.startswith("#")]
    else:
        pictures = [path]
    if not pictures:
        raise DepthMasterError(f"{path} holds no pictures (JPEG, PNG, WebP, TIFF or BMP)")
    return pictures


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would swap a link's name for its target's


def plan(inputs: Sequence[Path], output: Path) -> list[Job]:
    """A job for each picture, with the inputs' folders mirrored under `output`."""
    paths = [_absolute(path) for path in inputs]
    pictures = list(dict.fromkeys(picture for path in paths for picture in _expand(path)))
    folders = {picture.parent for picture in pictures}
    base = os.path.commonpath([*folders, *(path for path in paths if path.is_dir())])
    # Neighbours count even if they are not asked for, so that a picture's outputs have one name in every run.
    neighbours = {path for folder in folders if folder.is_dir() for path in folder.iterdir() if is_picture_file(path)}
    names = Counter(
        (path.parent, name.lower()) for path in neighbours | set(pictures) for name in {path.stem, path.name}
    )
    return [
        Job(
            path,
            output
            / path.parent.relative_to(base)
            / (path.stem if names[path.parent, path.stem.lower()] == 1 else path.name),
        )
        for path in pictures
    ]


def _check_free(job: Job, formats: Sequence[str], pictures: set[Path]) -> None:
    """Only an earlier output of ours may be replaced, and only if it is not an input."""
    ours = _recorded(job.output(_RECORD))
    for path in map(job.output, [_RECORD, *(FORMATS[name][0] for name in formats)]):
        if path.exists() and (path.name not in ours or path.resolve() in pictures):
            raise DepthMasterError(f"{job.picture}: its output would replace {path}; choose another output folder")


def _write(job: Job, prediction: Prediction, formats: Sequence[str], about: dict[str, object]) -> None:
    writers = {job.output(FORMATS[name][0]): FORMATS[name][1] for name in formats}
    record = job.output(_RECORD)
    ours = _recorded(record)
    for path in (job.output(ending) for ending, _ in FORMATS.values()):
        if path in writers or (path.name in ours and read_json(record) | about != read_json(record)):
            path.unlink(missing_ok=True)  # the new record must describe every map beside it
    kept = [name for name in ours[1:] if record.with_name(name).exists()]
    write_json(record, about | {"picture": job.picture.name, "files": [*kept, *(path.name for path in writers)]})
    for path, save in writers.items():
        with atomic(path) as draft:
            save(prediction, draft)


def predict_files(
    estimator: "DepthEstimator", jobs: list[Job], formats: Sequence[str], resolution: int | None, batch_size: int | None
) -> list[DepthMasterError]:
    """Run the jobs, reading and writing on threads. Returns the errors of the pictures that could not be done."""
    about: dict[str, object] = {
        "generator": f"depthmaster {__version__}",
        "model": estimator.name,
        "meaning": f"{estimator.encoding.describe()}. Values span 0 to 1, or 0 to 65535 in the 16-bit PNG",
        "encoding": asdict(estimator.encoding),
        "resolution": estimator.network.config.resolution if resolution is None else resolution,
        "precision": estimator.precision,
    }
    pictures = {job.picture.resolve() for job in jobs}
    failures: list[DepthMasterError] = []
    waiting: deque[Job] = deque()

    def read(job: Job) -> "Prepared | DepthMasterError":
        try:
            _check_free(job, formats, pictures)
            return estimator.prepare(job.picture, resolution)
        except DepthMasterError as error:
            return DepthMasterError(str(error))  # without the traceback, which holds the pixels

    def readable() -> Iterator["Prepared"]:
        for job, outcome in zip(jobs, prefetch(read, jobs), strict=True):
            if isinstance(outcome, DepthMasterError):
                failures.append(outcome)
                progress.update()
            else:
                waiting.append(job)
                yield outcome

    with tqdm(desc=estimator.name, total=len(jobs), unit="picture", disable=None) as progress:
        done = ((waiting.popleft(), prediction) for prediction in estimator.run(readable(), batch_size))
        for _ in prefetch(lambda pair: _write(*pair, formats, about), done):
            progress.update()
    return failures

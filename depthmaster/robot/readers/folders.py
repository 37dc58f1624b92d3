"""Folders of frames, and video files.

A video, or a folder's pictures, is a view. Views in one folder make an episode. Depth is what has the same
name, but with "depth" for "rgb", "color" or "image": `cam/rgb/0.png` and `cam/depth/0.png`, `cam.mp4` and
`cam_depth.mkv`, `0.color.png` and `0.depth.png`.
"""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from depthmaster.data.roots import Root
from depthmaster.errors import DepthMasterError
from depthmaster.images import is_picture_file
from depthmaster.robot.episodes import UNKNOWN_UNIT, Episode, Unit, View
from depthmaster.video import is_video_file, probe, read_video

_ROLE = re.compile(
    r"(?<![a-z])(?:(?P<depth>(?:raw[_-])?depths?)|(?P<mask>masks?)|rgbs?|colou?rs?|images?|img|(?P<mm>mm))(?![a-z])",
    re.I,
)
_FPS = 30  # of folders, which do not say


def _roles(text: str) -> set[str | None]:
    return {match.lastgroup for match in _ROLE.finditer(text)}


def _bare(text: str) -> str:
    """A name without the words that say what it holds."""
    return re.sub(r"([_.\- ])[_.\- ]+", r"\1", _ROLE.sub("", text)).strip("_.- ")


def _natural(text: str) -> list[str | int]:
    """Sorts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]


def _place(file: PurePosixPath) -> tuple[tuple[str, ...], str, set[str | None]]:
    """A file's view as a path, its frame's name (empty for a video), and its roles."""
    if is_video_file(Path(file)):
        return (*filter(None, map(_bare, file.parent.parts)), _bare(file.stem) or "camera"), "", _roles(file.stem)
    return (
        tuple(filter(None, map(_bare, file.parent.parts))),
        _bare(file.stem) or "frame",
        _roles(f"{file.parent.name}/{file.stem}"),
    )


class FolderReader:
    kind = "folder"

    def __init__(self, root: Path) -> None:
        self.root = root
        self.notes: list[str] = []
        self._files = Root(root if root.is_dir() else root.parent)
        # Only each episode's folders are kept, and not their files, so that memory does not grow with the data.
        self._folders: dict[str, set[PurePosixPath]] = defaultdict(set)
        for folder in [root, *(path for path in root.rglob("*/") if path.is_dir())] if root.is_dir() else [root.parent]:
            relative = PurePosixPath(folder.relative_to(self._files.path).as_posix())
            for file in self._listing(relative):
                view, _, roles = _place(file)
                if "mask" not in roles:
                    self._folders[self._episode_of(view)].add(relative)
        self.names = sorted(self._folders, key=_natural)

    def _episode_of(self, view: tuple[str, ...]) -> str:
        return "/".join(view[:-1]) or self.root.resolve().stem

    def _listing(self, folder: PurePosixPath) -> list[PurePosixPath]:
        if any(part.startswith(".") for part in folder.parts):
            return []
        paths = (self._files.path / folder).iterdir() if self.root.is_dir() else [self.root]
        holds_depth = "depth" in _roles(folder.name)
        return [
            folder / path.name
            for path in paths
            if is_picture_file(path)
            or is_video_file(path)
            or (path.suffix == ".npy" and (holds_depth or "depth" in _roles(path.stem)))
        ]

    def episode(self, name: str) -> Episode:
        streams: dict[str, dict[bool, dict[str, PurePosixPath]]] = defaultdict(lambda: {False: {}, True: {}})
        for file in (file for folder in self._folders[name] for file in self._listing(folder)):
            view, frame, roles = _place(file)
            if self._episode_of(view) == name and "mask" not in roles:
                twin = streams[view[-1] if view else "camera"]["depth" in roles].setdefault(frame, file)
                if twin != file:
                    raise DepthMasterError(
                        f"{self._files.path}: {twin} and {file} would be one frame; keep one of them"
                    )
        views = [self._view(view, streams[view][False], streams[view][True]) for view in sorted(streams, key=_natural)]
        files = sorted(
            self._files.path / f for sides in streams.values() for side in sides.values() for f in side.values()
        )
        return Episode(name, views, files)

    def _view(self, name: str, pictures: dict[str, PurePosixPath], depths: dict[str, PurePosixPath]) -> View:
        if pictures.keys() != depths.keys() and depths:
            odd = min(pictures.keys() ^ depths.keys())
            raise DepthMasterError(f"{self._files.path / (pictures | depths)[odd]} has no partner in colour or depth")
        frames = sorted(pictures, key=_natural)
        if frames == [""]:
            count, fps = probe(self._files.path / pictures[""])
            view = View(name, np.arange(count) / fps, partial(read_video, self._files.path / pictures[""], count))
            view.depth = partial(read_video, self._files.path / depths[""], count, as_codes=True) if depths else None
        else:
            view = View(
                name, np.arange(len(frames)) / _FPS, lambda: (self._files.rgb(str(pictures[f])) for f in frames)
            )
            view.depth = (lambda: (self._files.map(str(depths[frame])) for frame in frames)) if depths else None
            view.frame_names = [pictures[frame].stem for frame in frames]
        if view.depth:
            first, stored = depths[frames[0]], next(view.depth())
            # 16 bits are millimetres in the `pairs` layout, and where the name says so. Elsewhere they are often not.
            in_millimetres = stored.itemsize > 1 and (
                first.parent.name.lower() == "depth" or "mm" in _roles(first.stem)
            )
            view.unit = (
                Unit.scaled(1) if stored.dtype.kind == "f" else Unit.scaled(1000) if in_millimetres else UNKNOWN_UNIT
            )
        return view

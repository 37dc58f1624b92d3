"""Opens a robot data set of any supported format."""

from pathlib import Path

from depthmaster.errors import DepthMasterError, check_choice
from depthmaster.robot.cameras import apply_camera_file
from depthmaster.robot.episodes import Episode, Reader, ReadOptions, Unit
from depthmaster.robot.readers.bags import BagReader, find_bags
from depthmaster.robot.readers.folders import FolderReader
from depthmaster.robot.readers.hdf5 import Hdf5Reader, find_hdf5
from depthmaster.robot.readers.lerobot import LeRobotReader


def open_reader(path: Path) -> Reader:
    if not path.exists():
        raise DepthMasterError(f"{path} does not exist")
    reader: Reader
    if (path / "meta/info.json").is_file():
        reader = LeRobotReader(path)
    elif files := find_hdf5(path):
        reader = Hdf5Reader(path, files)
    elif files := find_bags(path):
        reader = BagReader(path, files)
    else:
        reader = FolderReader(path)
    if not reader.names:
        raise DepthMasterError(f"{path} holds no episode: no LeRobot data set, HDF5 demo, bag, video or picture")
    return reader


def read_episode(reader: Reader, name: str, options: ReadOptions) -> Episode:
    """An episode, with the user's word laid over what its data says."""
    episode = reader.episode(name)
    if not episode.views or not all(len(view.seconds) for view in episode.views):
        raise DepthMasterError(f"{reader.root} has no pictures for this episode")
    for unwanted in options.no_sensor:
        check_choice("view in --no-sensor", unwanted, ["all", *(view.name for view in episode.views)])
    for view in episode.views:
        if options.depth_scale is not None:
            view.unit = Unit.scaled(options.depth_scale)
        if options.z_range:
            view.unit = Unit.z_buffer(*options.z_range)
        if options.upside_down is not None:
            view.upside_down = options.upside_down
        if {"all", view.name} & set(options.no_sensor):
            view.depth = None
    if options.cameras:
        apply_camera_file(options.cameras, episode)
    return episode

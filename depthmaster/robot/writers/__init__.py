"""The output formats of `annotate`."""

from depthmaster.robot.writers.base import Writer
from depthmaster.robot.writers.frames import PngWriter, VideoWriter
from depthmaster.robot.writers.hdf5 import Hdf5Writer
from depthmaster.robot.writers.lerobot import LeRobotWriter

WRITERS: dict[str, type[Writer]] = {
    "lerobot": LeRobotWriter,
    "hdf5": Hdf5Writer,
    "png": PngWriter,
    "video": VideoWriter,
}

"""Data sets by name."""

from pathlib import Path

from depthmaster.data.benchmarks import Diode, Eth3d, Kitti, Nyuv2, Scannet
from depthmaster.data.dataset import Dataset
from depthmaster.data.hypersim import Hypersim
from depthmaster.data.vkitti import VirtualKitti
from depthmaster.errors import DepthMasterError, check_choice

DATASETS: dict[str, type[Dataset]] = {
    "nyuv2": Nyuv2,
    "kitti": Kitti,
    "scannet": Scannet,
    "eth3d": Eth3d,
    "diode": Diode,
    "hypersim": Hypersim,
    "vkitti": VirtualKitti,
    "pairs": Dataset,
}


def open_dataset(
    kind: str,
    root: str | Path,
    split: str | Path | None = None,
    depth_scale: float | None = None,
    partition: str = "test",
    limit: int | None = None,
) -> Dataset:
    """The data set's first `limit` frames, each of which is known to have its files."""
    check_choice("data set", kind, DATASETS)
    if limit is not None and limit < 1:
        raise DepthMasterError(f"the limit must be at least 1 frame, not {limit}")
    dataset = DATASETS[kind](
        Path(root).expanduser(), Path(split).expanduser() if split else None, depth_scale, partition
    )
    dataset.frames = dataset.frames[:limit]
    dataset.check()
    return dataset

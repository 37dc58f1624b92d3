"""Virtual KITTI 2."""

from depthmaster.data.benchmarks import KittiCropped
from depthmaster.data.dataset import Frame

_VARIANTS = {"clone", "morning", "overcast", "sunset", "15-deg-left", "15-deg-right"}


class VirtualKitti(KittiCropped):
    """Both archives unpacked into one folder, or each into a folder of its own. Sky lies past the far plane."""

    title = "Virtual KITTI 2"
    layout = "Scene<n>/<variant>/frames/rgb/Camera_<n>/*.jpg and Scene<n>/<variant>/frames/depth/Camera_<n>/*.png"
    download = "\n".join(
        f"wget -O - https://download.europe.naverlabs.com/virtual_kitti_2.0.3/vkitti_2.0.3_{part}.tar | tar x"
        for part in ("rgb", "depth")
    )
    units_per_metre, fill_holes = 100, False
    rgb_pattern = r"(.*)(Scene\d+/[^/]+/frames)/rgb/(Camera_\d)/rgb_(\d+)\.jpg"
    depth_template = r"\2/depth/\3/depth_\4.png"

    def _find(self, names: list[str]) -> list[Frame]:
        depths = {name[name.rfind("Scene") :]: name for name in names}
        return [Frame(frame.rgb, depths.get(frame.depth, frame.depth)) for frame in super()._find(names)]

    def _in_partition(self, frames: list[Frame]) -> list[Frame]:
        """Scene01 is held out. Fog, rain and the 30-degree views are not used."""

        def belongs(frame: Frame) -> bool:
            scene, variant, *_ = self.key(frame.rgb).split("/")
            return variant in _VARIANTS and (scene == "Scene01") == (self.partition != "train")

        return list(filter(belongs, frames))

    def key(self, rgb: str) -> str:
        return super().key(rgb[max(rgb.rfind("Scene"), 0) :])

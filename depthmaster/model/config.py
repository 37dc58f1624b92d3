"""Everything but the weights that a checkpoint needs to rebuild its network."""

from dataclasses import dataclass, field
from typing import Any

from depthmaster.encodings import DepthEncoding

MAX_RESOLUTION = 4096
DINOV2_SMALL = "vit_small_patch14_dinov2.lvd142m"


@dataclass
class BackboneConfig:
    """A frozen timm model: its name, and for the encoder slot the blocks whose tokens feed the U-Net."""

    name: str = DINOV2_SMALL
    blocks: list[int] = field(default_factory=lambda: [-1])


@dataclass
class NetworkConfig:
    unet: dict[str, Any]  # arguments of diffusers' UNet2DConditionModel
    vae: dict[str, Any] | None = None  # arguments of AutoencoderKL, which fills the encoder and decoder slots
    backbone: BackboneConfig | None = None  # or: this as the encoder, and the light decoder
    fourier: str | None = None  # "replacing" as released, or "residual"
    encoding: DepthEncoding = field(default_factory=DepthEncoding)
    resolution: int = 768  # the long side that the network sees by default

    @property
    def uses_vae(self) -> bool:
        return self.backbone is None

    def processing_size(self, height: int, width: int, resolution: int | None = None) -> tuple[int, int]:
        """The size that the network sees, truncated as the authors do. A `resolution` of 0 keeps the size."""
        long, short = max(height, width), min(height, width)
        if resolution is None:
            resolution = self.resolution
            if not self.uses_vae:  # a wide picture keeps the pixel count of a 4:3 one, or too few patch rows remain
                resolution = round(resolution * min(max(0.75 * long / short, 1), 4) ** 0.5)
        scale = resolution / long or 1
        return max(int(height * scale), 1), max(int(width * scale), 1)

"""Feature alignment: a projection of the U-Net's features is drawn towards a frozen teacher's."""

from torch import Tensor, nn
from torch.nn.functional import interpolate

from depthmaster.model.unet import OneStepUNet

_DOWN_BLOCKS = {"down1": 0, "down2": 1}


def on_grid(features: Tensor, grid: tuple[int, ...]) -> Tensor:
    """A teacher's BxCxhxw features at the size of the student's."""
    return interpolate(features.float(), grid, mode="bicubic")


class Projector(nn.Module):
    """Listens to one block of the U-Net. Called after the U-Net's pass, it gives that block's features in `width`."""

    def __init__(self, unet: OneStepUNet, place: str, width: int) -> None:
        super().__init__()
        index = _DOWN_BLOCKS.get(place, -1)
        block = unet.body.mid_block if place == "mid" else unet.body.down_blocks[index]
        block.register_forward_hook(self._listen, prepend=True)  # before the Fourier block's hook
        inputs = unet.body.config.block_out_channels[index]
        self.mlp = nn.Sequential(
            nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
        )
        self._heard: list[Tensor] = []

    def _listen(self, _block: nn.Module, _inputs: object, output: Tensor | tuple[Tensor, ...]) -> None:
        self._heard = [output[0] if isinstance(output, tuple) else output]

    def forward(self) -> Tensor:
        return self.mlp(self._heard.pop().movedim(1, -1)).movedim(-1, 1)

"""The mask head: maps that all objects share, and for each cell the weights that mix them into its object's mask.

This is YOLACT's scheme (Bolya and others, 2019), with maps at stride 2, because a crack is a few pixels wide.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detection.card import MAP_STRIDE, MAPS
from detection.layers.convolution import Conv
from detection.presets import DetectorConfig

_SUBCELLS = 4 // MAP_STRIDE
_START_LOGIT = -2.0


class Outliner(nn.Module):
    """Takes the backbone's stride-4 level, of width `fine`, and the levels that the boxes are predicted from."""

    def __init__(self, config: DetectorConfig, fine: int, inputs: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__()
        width, self.coarse = max(32, config.channels(128)), strides.index(8)
        self.context = nn.Sequential(Conv(inputs[self.coarse], width, activation="none"), nn.Upsample(scale_factor=2))
        self.detail = Conv(fine, width, activation="none")
        self.merge = Conv(width, width, 3, activation=config.activation)
        # Each stride-4 cell gives the maps at all its subcells. Layers at stride 2 would cost four times as much.
        self.maps = nn.Conv2d(width, _SUBCELLS**2 * MAPS, 1)
        self.mixes = nn.ModuleList(nn.Conv2d(width, MAPS, 1) for width in inputs)
        # All cells start out taking the first map alone, so that it learns from every object at once.
        with torch.no_grad():
            self.maps.get_parameter("bias").zero_()[::MAPS] = _START_LOGIT
            for layer in self.mixes:
                layer.get_parameter("weight").mul_(0.1)
                layer.get_parameter("bias").zero_()[0] = 1

    def outputs(self) -> list[nn.Conv2d]:
        return [self.maps, *self.mixes]

    def forward(self, fine: Tensor, levels: Sequence[Tensor]) -> Tensor:
        """Give the maps as (images, height / 4, width / 4, 2 * 2 * MAPS)."""
        return self.maps(self.merge(self.detail(fine) + self.context(levels[self.coarse]))).permute(0, 2, 3, 1)


def maps_at(maps: Tensor, images: Tensor, xy: Tensor) -> Tensor:
    """Interpolate the maps at (objects, points, 2) places in edge coordinates, each object in its own image."""
    _, rows, columns, _ = maps.shape
    place = xy / MAP_STRIDE - 0.5
    corners = place.floor()[..., None, :] + xy.new_tensor([(0, 0), (1, 0), (0, 1), (1, 1)])
    shares = (1 - (place[..., None, :] - corners).abs()).prod(-1)
    x, y = (
        corners[..., 0].long().clamp(0, _SUBCELLS * columns - 1),
        corners[..., 1].long().clamp(0, _SUBCELLS * rows - 1),
    )
    cells = (images[:, None, None] * rows + y // _SUBCELLS) * columns + x // _SUBCELLS
    subcells = (cells * _SUBCELLS + y % _SUBCELLS) * _SUBCELLS + x % _SUBCELLS
    values = maps.reshape(-1, MAPS).gather(0, subcells.view(-1, 1).expand(-1, MAPS)).view(*subcells.shape, MAPS)
    return (values.float() * shares[..., None]).sum(-2)

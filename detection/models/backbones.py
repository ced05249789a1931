"""Backbones: an image in, feature maps at strides 4, 8, 16 and 32 out."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from detection.card import COLOUR_CHANNELS
from detection.layers.convolution import SPPF, C2f, Conv, RepConv
from detection.layers.standardise import Standardise
from detection.presets import DetectorConfig


class Backbone(nn.Module):
    """Four stages in series, each of which halves the resolution. `widths` are their outputs' channels."""

    def __init__(self, stem: nn.Module, stages: Sequence[nn.Module], widths: Sequence[int]) -> None:
        super().__init__()
        self.stem = stem
        self.stages = nn.ModuleList(stages)
        self.widths = list(widths)

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = [self.stem(images)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]


class _SplitStem(nn.Module):
    """Gives colour filters of its own, so that noisy depth can't reach them. Thin cracks have scored better with it."""

    def __init__(self, channels: int, width: int, activation: str) -> None:
        super().__init__()
        self.colour = Conv(COLOUR_CHANNELS, width, 3, 2, activation=activation)
        self.stereo = Conv(channels - COLOUR_CHANNELS, width, 3, 2, activation=activation)

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([self.colour(images[:, :COLOUR_CHANNELS]), self.stereo(images[:, COLOUR_CHANNELS:])], 1)


def _stem(config: DetectorConfig, channels: int) -> tuple[nn.Module, int]:
    """The first layer, and its output's channels."""
    width = config.channels(64)
    if channels > COLOUR_CHANNELS and config.split_stem:
        return nn.Sequential(Standardise(channels), _SplitStem(channels, width, config.activation)), 2 * width
    stem = Conv(channels, width, 3, 2, activation=config.activation)
    return stem if channels == COLOUR_CHANNELS else nn.Sequential(Standardise(channels), stem), width


def csp_backbone(config: DetectorConfig, channels: int) -> Backbone:
    """YOLOv8's backbone."""
    activation = config.activation
    stem, stem_width = _stem(config, channels)
    widths = [stem_width, *map(config.channels, (128, 256, 512, 1024))]
    stages = [
        nn.Sequential(
            Conv(inputs, outputs, 3, 2, activation=activation),
            C2f(outputs, outputs, config.repeats(depth), shortcut=True, activation=activation),
        )
        for (inputs, outputs), depth in zip(pairwise(widths), (3, 6, 6, 3), strict=True)
    ]
    stages[-1].append(SPPF(widths[-1], activation))
    return Backbone(stem, stages, widths[1:])


def rep_backbone(config: DetectorConfig, channels: int) -> Backbone:
    """A plain stack of 3x3 convolutions once folded, which is what int8 runtimes run fastest."""
    activation = config.activation
    stem, stem_width = _stem(config, channels)
    widths = [stem_width, *map(config.channels, (128, 256, 384, 512))]
    stages = [
        nn.Sequential(
            RepConv(inputs, outputs, 2, activation=activation)
            if depth
            else Conv(inputs, outputs, 3, 2, activation=activation),
            *(
                RepConv(outputs, outputs, shortcut=True, activation=activation)
                for _ in range(depth and config.repeats(depth))
            ),
        )
        for (inputs, outputs), depth in zip(pairwise(widths), (0, 3, 6, 6), strict=True)
    ]
    stages[-1].append(SPPF(widths[-1], activation))
    return Backbone(stem, stages, widths[1:])

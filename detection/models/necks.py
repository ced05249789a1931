"""Necks: they mix the backbone's four levels, and return those that the head predicts from."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detection.layers.convolution import C2f, Conv, RepConv
from detection.layers.fusion import SDI, WeightedSum
from detection.layers.gates import ChannelGate, SpatialGate
from detection.layers.sampling import DySample
from detection.presets import DetectorConfig


def _upsampler(config: DetectorConfig, channels: int) -> nn.Module:
    return DySample(channels) if config.dysample else nn.Upsample(scale_factor=2)


class PAN(nn.Module):
    """YOLOv8's neck: down the pyramid and up again, joining levels by concatenation."""

    def __init__(self, config: DetectorConfig, inputs: Sequence[int]) -> None:
        super().__init__()
        self.widths = [config.channels(width) for width in (128, 256, 512, 1024)][-len(inputs) :]
        arriving = [*self.widths[:-1], inputs[-1]]
        finer = range(len(inputs) - 1)

        def block(joined: int, outputs: int) -> C2f:
            return C2f(joined, outputs, config.repeats(3), shortcut=False, activation=config.activation)

        self.up = nn.ModuleList(_upsampler(config, arriving[i + 1]) for i in finer)
        self.top_down = nn.ModuleList(block(arriving[i + 1] + inputs[i], self.widths[i]) for i in finer)
        self.down = nn.ModuleList(Conv(width, width, 3, 2, activation=config.activation) for width in self.widths[:-1])
        self.bottom_up = nn.ModuleList(block(self.widths[i] + arriving[i + 1], self.widths[i + 1]) for i in finer)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        levels = list(levels)
        for i in reversed(range(len(self.up))):
            levels[i] = self.top_down[i](torch.cat([self.up[i](levels[i + 1]), levels[i]], 1))
        for i in range(len(self.down)):
            levels[i + 1] = self.bottom_up[i](torch.cat([self.down[i](levels[i]), levels[i + 1]], 1))
        return levels


class _Node(nn.Module):
    def __init__(self, config: DetectorConfig, count: int, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.fuse = SDI(count, width) if config.sdi else WeightedSum(count)
        self.block = Conv(width, width, kernel, activation=config.activation)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.block(self.fuse(inputs))


class BiFPN(nn.Module):
    """Down the pyramid and up again, with each inner level's input linked to its output.

    With the `stride4`, `dysample` and `sdi` switches, this is SD-FPN. The stride-4 level is half as wide as the rest.
    """

    def __init__(self, config: DetectorConfig, inputs: Sequence[int]) -> None:
        super().__init__()
        self.widths = widths = [config.channels(width) for width in (128, 256, 256, 256)][-len(inputs) :]
        finer = range(len(inputs) - 1)

        def matched(arriving: int, width: int) -> list[nn.Module]:
            return [] if arriving == width else [Conv(arriving, width, activation="none")]

        def lateral(arriving: int, width: int) -> nn.Sequential:
            gates = [ChannelGate(arriving), SpatialGate()] if config.sdi else []
            return nn.Sequential(*gates, Conv(arriving, width, activation="none"))

        self.lateral = nn.ModuleList(map(lateral, inputs, widths))
        self.up = nn.ModuleList(
            nn.Sequential(*matched(widths[i + 1], widths[i]), _upsampler(config, widths[i])) for i in finer
        )
        # On the way down, the finer levels do without a 3x3: it is slow there, and another follows.
        self.top_down = nn.ModuleList(_Node(config, 2, widths[i], 3 if i == finer[-1] else 1) for i in finer)
        self.down = nn.ModuleList(nn.Sequential(nn.AvgPool2d(2), *matched(widths[i], widths[i + 1])) for i in finer)
        self.bottom_up = nn.ModuleList(_Node(config, 2 if i == finer[-1] else 3, widths[i + 1]) for i in finer)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        inputs = [lateral(level) for lateral, level in zip(self.lateral, levels, strict=True)]
        levels = list(inputs)
        for i in reversed(range(len(self.up))):
            levels[i] = self.top_down[i](inputs[i], self.up[i](levels[i + 1]))
        for i in range(len(self.down)):
            link = [inputs[i + 1]] if i + 2 < len(levels) else []
            levels[i + 1] = self.bottom_up[i](levels[i + 1], self.down[i](levels[i]), *link)
        return levels


class FPN(nn.Module):
    """Down the pyramid only, joining levels by addition: the cheapest neck."""

    def __init__(self, config: DetectorConfig, inputs: Sequence[int]) -> None:
        super().__init__()
        self.widths = widths = [config.channels(width) for width in (128, 192, 256, 384)][-len(inputs) :]
        activation = config.activation
        finer = range(len(inputs) - 1)
        self.top = Conv(inputs[-1], widths[-1], activation=activation)
        self.lateral = nn.ModuleList(Conv(inputs[i], widths[i], activation="none") for i in finer)
        self.up = nn.ModuleList(
            nn.Sequential(Conv(widths[i + 1], widths[i], activation="none"), _upsampler(config, widths[i]))
            for i in finer
        )
        self.merge = nn.ModuleList(RepConv(widths[i], widths[i], shortcut=True, activation=activation) for i in finer)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        levels = [*levels[:-1], self.top(levels[-1])]
        for i in reversed(range(len(self.up))):
            levels[i] = self.merge[i](self.lateral[i](levels[i]) + self.up[i](levels[i + 1]))
        return levels


NECKS: dict[str, type[PAN | BiFPN | FPN]] = {"pan": PAN, "bifpn": BiFPN, "fpn": FPN}

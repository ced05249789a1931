"""DyHead: attention over space, over levels and over channels, in that order."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from detection.layers.convolution import Conv, GateConv
from detection.layers.gates import global_mean, squeeze
from detection.layers.sampling import DCNv4, DeformableTaps, Taps

DCN_GROUPS = 1


class DyReLU(nn.Module):
    """The larger of two lines, whose slopes and intercepts depend on the image. It starts near a ReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = squeeze(channels, channels // 4, 4 * channels, nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        slope, intercept, other_slope, other_intercept = (F.hardsigmoid(self.gate(global_mean(x))) - 0.5).chunk(4, 1)
        return torch.maximum(x * (1 + 2 * slope) + intercept, x * (2 * other_slope) + other_intercept)


class _Branch(nn.Module):
    """Spatial attention: DCNv4 at a quarter of the width, or a plain 3x3 convolution."""

    def __init__(self, channels: int, dcn: bool) -> None:
        super().__init__()
        self.spatial = DCNv4(channels, channels // 4) if dcn else nn.Conv2d(channels, channels, 3, 1, 1, bias=False)
        self.norm = nn.GroupNorm(math.gcd(16, channels), channels)

    def forward(self, x: Tensor, taps: Taps | None) -> Tensor:
        return self.norm(self.spatial(x) if taps is None else self.spatial(x, taps))


class DyHeadBlock(nn.Module):
    """Refines levels of one width, finest first, each from itself and its two neighbours."""

    def __init__(self, channels: int, dcn: bool) -> None:
        super().__init__()
        self.taps = DeformableTaps(channels, DCN_GROUPS) if dcn else None
        self.finer, self.same, self.coarser = (_Branch(channels, dcn) for _ in range(3))
        self.level_gate = GateConv(channels, 1, 1)
        nn.init.constant_(self.level_gate.get_parameter("bias"), 1.0)  # Keeps the ReLU after it alive at the start.
        self.task = DyReLU(channels)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        refined = []
        for i, level in enumerate(levels):
            taps = self.taps(level) if self.taps else None
            # Neighbours are resized first, so that the shared offsets mean the same in each branch.
            branches = [self.same(level, taps)]
            if i > 0:
                branches.append(self.finer(F.avg_pool2d(levels[i - 1], 2), taps))
            if i + 1 < len(levels):
                branches.append(self.coarser(F.interpolate(levels[i + 1], scale_factor=2.0), taps))
            first, *others = (
                y * (F.hardsigmoid(self.level_gate(global_mean(y)).relu()) / len(branches)) for y in branches
            )
            refined.append(level + self.task(sum(others, first)))
        return refined


class DyHead(nn.Module):
    """Brings all levels to the width of the first, and refines them with a stack of blocks."""

    def __init__(self, widths: Sequence[int], blocks: int, dcn: bool) -> None:
        super().__init__()
        self.match = nn.ModuleList(nn.Identity() if w == widths[0] else Conv(w, widths[0]) for w in widths)
        self.blocks = nn.Sequential(*(DyHeadBlock(widths[0], dcn) for _ in range(blocks)))

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        return self.blocks([match(level) for match, level in zip(self.match, levels, strict=True)])

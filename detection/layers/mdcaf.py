"""MDCAF: channel, spatial and axial attention in series, then a residual feature enhancer."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from detection.layers.convolution import Conv
from detection.layers.gates import SpatialGate, global_mean, squeeze


class ChannelAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = squeeze(channels, channels // 8, channels, nn.GELU())

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + self.gate(global_mean(x)).sigmoid())


class AxialAttention(nn.Module):
    """Two-headed self-attention along each row, then along each column, at half the width."""

    HEADS = 2

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.ModuleList(Conv(channels, 3 * (channels // 2), activation="none") for _ in range(2))
        self.output = nn.ModuleList(nn.Conv2d(channels // 2, channels, 1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        orders = (((0, 2, 3, 1), (0, 3, 1, 2)), ((0, 3, 2, 1), (0, 3, 2, 1)))
        for project, output, (to_lines, back) in zip(self.project, self.output, orders, strict=True):
            lines = project(x).permute(to_lines)  # (images, lines, places, channels)
            images, count, places, _ = lines.shape
            heads = lines.reshape(images * count, places, 3 * self.HEADS, -1).transpose(1, 2)
            queries, keys, values = heads.chunk(3, 1)
            # PyTorch's fused attention is made for long sequences, and is far slower on many short ones.
            attended = (queries * queries.shape[-1] ** -0.5 @ keys.transpose(2, 3)).softmax(-1) @ values
            x = x + output(attended.transpose(1, 2).reshape(images, count, places, -1).permute(back))
        return x


class Enhancer(nn.Module):
    """Multiplies the input by a bottleneck's view of it, which starts near 1."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = channels // 4
        self.bottleneck = nn.Sequential(Conv(channels, hidden), Conv(hidden, hidden, 3), nn.Conv2d(hidden, channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + self.bottleneck(x))


class MDCAF(nn.Module):
    def __init__(self, channels: int, *, channel: bool, spatial: bool, axial: bool, enhancer: bool) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            ([ChannelAttention(channels)] if channel else [])
            + ([SpatialGate()] if spatial else [])
            + ([AxialAttention(channels)] if axial else [])
        )
        self.enhancer = Enhancer(channels) if enhancer else nn.Identity()
        self.norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the refined map, and the maps before and after each attention stage."""
        states = [x]
        for stage in self.stages:
            states.append(stage(states[-1]))
        return self.norm(self.enhancer(states[-1]).permute(0, 2, 3, 1)).permute(0, 3, 1, 2), states


def stage_similarity(states: list[Tensor]) -> Tensor:
    """How alike consecutive stages' pooled features are: from 0 (opposed) to 1 (parallel). Scaling can't lower it."""
    pooled = [global_mean(state).float() for state in states]
    return (1 + torch.stack([F.cosine_similarity(a, b) for a, b in pairwise(pooled)]).mean()) / 2

"""FEM: the side branch of the dual-branch extractor."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detection.layers.convolution import Conv, GateConv
from detection.layers.gates import global_mean

BRANCH_WIDTH = 64


class FEM(nn.Module):
    """Sums up each level with two 3x3 convolutions and global pooling, and joins the results in one descriptor."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.width = BRANCH_WIDTH * len(widths)
        self.branches = nn.ModuleList(
            nn.Sequential(
                Conv(width, BRANCH_WIDTH, 3, 2, activation="relu"),
                Conv(BRANCH_WIDTH, BRANCH_WIDTH, 3, activation="relu"),
            )
            for width in widths
        )

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        """Return (images, width, 1, 1)."""
        return torch.cat([global_mean(branch(level)) for branch, level in zip(self.branches, levels, strict=True)], 1)


class DescriptorGates(nn.Module):
    """Scales each level's channels by 0 to 2, according to the descriptor."""

    def __init__(self, descriptor_width: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.gates = nn.ModuleList(GateConv(descriptor_width, width, 1) for width in widths)

    def forward(self, levels: Sequence[Tensor], descriptor: Tensor) -> list[Tensor]:
        return [level * (2 * gate(descriptor).sigmoid()) for gate, level in zip(self.gates, levels, strict=True)]

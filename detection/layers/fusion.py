"""Two ways to join feature maps of one size: BiFPN's weighted sum, and SDI's product."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detection.layers.convolution import batch_norm


class WeightedSum(nn.Module):
    """A mean with one learnt, non-negative weight for each input."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.shares = nn.Parameter(torch.ones(count))

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        shares = self.shares.relu() / (self.shares.relu().sum() + 1e-4)
        first, *others = (x * shares[i] for i, x in enumerate(inputs))
        return sum(others, first)


class SDI(nn.Module):
    """Semantics and detail infusion: the product of the inputs, each smoothed by its own 3x3 convolution."""

    def __init__(self, count: int, channels: int) -> None:
        super().__init__()
        self.smooth = nn.ModuleList(nn.Conv2d(channels, channels, 3, padding=1, groups=channels) for _ in range(count))
        for layer in self.smooth:
            # Factors near 1 make the product start as a sum. Near 0, each would silence the others' gradients.
            nn.init.ones_(layer.get_parameter("bias"))
        self.norm = batch_norm(channels)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        first, *others = (smooth(x) for smooth, x in zip(self.smooth, inputs, strict=True))
        return self.norm(math.prod(others, start=first))

"""Channel and spatial attention, which SDI and MDCAF share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from detection.layers.convolution import GateConv


def global_mean(x: Tensor) -> Tensor:
    """Global average pooling, to (images, channels, 1, 1)."""
    return F.adaptive_avg_pool2d(x, 1)


def squeeze(channels: int, hidden: int, outputs: int, activation: nn.Module) -> nn.Sequential:
    """Two small layers, for a pooled vector."""
    return nn.Sequential(GateConv(channels, max(hidden, 4), 1), activation, GateConv(max(hidden, 4), outputs, 1))


class ChannelGate(nn.Module):
    """SDI's: scales each channel by what its mean and its maximum say."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = squeeze(channels, channels // 16, channels, nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.cat([global_mean(x), F.max_pool2d(x, x.shape[2:])], 3)
        return x * self.gate(pooled).sum(3, keepdim=True).sigmoid()


class SpatialGate(nn.Module):
    """Scales each cell by what the channels' maximum and mean around it say."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = GateConv(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(torch.cat([x.amax(1, keepdim=True), x.mean(1, keepdim=True)], 1)).sigmoid()

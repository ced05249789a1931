"""Convolution blocks: the plain unit, C2f, SPPF, and a block that folds into one convolution."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

NORM_MOMENTUM = 0.03
ACTIVATIONS = {"silu": nn.SiLU, "relu": nn.ReLU, "none": nn.Identity}


def batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=NORM_MOMENTUM)


class Depthwise(nn.Conv2d):
    """Stays in float32 on the CPU, where most depthwise gradients in bfloat16 take several times as long."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


class GateConv(nn.Conv2d):
    """A small layer on the way to a factor that scales features."""


class OffsetConv(nn.Conv2d):
    """A layer whose output is a position to sample at."""


class Conv(nn.Module):
    """A convolution without bias, batch norm and an activation."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, *, groups: int = 1, activation: str = "silu"
    ) -> None:
        super().__init__()
        kind = Depthwise if groups > 1 else nn.Conv2d
        self.conv = kind(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.norm = batch_norm(outputs)
        self.activation = ACTIVATIONS[activation](inplace=activation == "relu")

    def forward(self, x: Tensor) -> Tensor:
        y = self.activation(self.norm(self.conv(x)))
        if y.requires_grad and y.is_contiguous(memory_format=torch.channels_last):
            # A concatenation hands back slices of its gradient, on which the CPU's kernels are three times slower.
            y.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
        return y

    def folded(self) -> nn.Sequential:
        """The same function without the batch norm, for inference."""
        return nn.Sequential(fuse_conv_bn_eval(self.conv, self.norm), self.activation)


class RepConv(nn.Module):
    """Parallel 3x3 and 1x1 branches, and optionally a shortcut, that fold into one 3x3 convolution."""

    def __init__(
        self, inputs: int, outputs: int, stride: int = 1, *, shortcut: bool = False, activation: str = "relu"
    ) -> None:
        super().__init__()
        self.wide = Conv(inputs, outputs, 3, stride, activation="none")
        self.point = Conv(inputs, outputs, 1, stride, activation="none")
        self.shortcut = shortcut
        self.activation = ACTIVATIONS[activation](inplace=activation == "relu")

    def forward(self, x: Tensor) -> Tensor:
        branches = self.wide(x) + self.point(x)
        return self.activation(branches + x if self.shortcut else branches)

    def folded(self) -> nn.Sequential:
        """The same function as one convolution, for inference."""
        wide, point = (fuse_conv_bn_eval(branch.conv, branch.norm) for branch in (self.wide, self.point))
        centre = point.weight.data
        if self.shortcut:
            centre = centre + torch.eye(len(centre), device=centre.device)[..., None, None]
        wide.weight.data += F.pad(centre, (1, 1, 1, 1))
        wide.get_parameter("bias").data += point.get_parameter("bias").data
        return nn.Sequential(wide, self.activation)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, shortcut: bool, activation: str) -> None:
        super().__init__()
        self.convs = nn.Sequential(*(Conv(channels, channels, 3, activation=activation) for _ in range(2)))
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        return x + self.convs(x) if self.shortcut else self.convs(x)


class C2f(nn.Module):
    """Half of the channels pass a chain of bottlenecks; both halves and every link of the chain are then merged."""

    def __init__(self, inputs: int, outputs: int, repeats: int, *, shortcut: bool, activation: str = "silu") -> None:
        super().__init__()
        half = outputs // 2
        # Two convolutions equal one whose output is split, but need no copy and can be pruned apart.
        self.bypass = Conv(inputs, half, activation=activation)
        self.enter = Conv(inputs, half, activation=activation)
        self.chain = nn.ModuleList(Bottleneck(half, shortcut, activation) for _ in range(repeats))
        self.merge = Conv((2 + repeats) * half, outputs, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.bypass(x), self.enter(x)]
        for link in self.chain:
            parts.append(link(parts[-1]))
        return self.merge(torch.cat(parts, 1))


class SPPF(nn.Module):
    """Context from three 5x5 max pools in series."""

    def __init__(self, channels: int, activation: str = "silu") -> None:
        super().__init__()
        self.reduce = Conv(channels, channels // 2, activation=activation)
        self.merge = Conv(channels * 2, channels, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.reduce(x)]
        for _ in range(3):
            parts.append(F.max_pool2d(parts[-1], 5, 1, 2))
        return self.merge(torch.cat(parts, 1))


def fold(module: nn.Module) -> None:
    """Replace, in place, every block of a module in evaluation mode by its cheaper equal."""
    for name, child in module.named_children():
        if isinstance(child, Conv | RepConv):
            module.add_module(name, child.folded())
        else:
            fold(child)

"""Layers that read a feature map at learnt positions: DySample and DCNv4."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from detection.layers.convolution import OffsetConv

TAPS = 9


def _grouped(values: Tensor, groups: int) -> Tensor:
    """(images * groups, channels / groups, H, W), as float32: bfloat16 can't tell nearby positions apart."""
    planar = values.to(torch.float32, memory_format=torch.contiguous_format)
    return planar.reshape(-1, values.shape[1] // groups, *values.shape[2:])


def _grid(offsets: Tensor, x: Tensor, y: Tensor, values: Tensor) -> Tensor:
    """What `grid_sample` takes, for pixel positions in `values` that are moved by (..., H, W, 2) offsets."""
    # Filled on the device, because a CUDA graph can't record a copy from the host.
    size = torch.cat([offsets.new_full([1], side) for side in (values.shape[3], values.shape[2])])
    unmoved = (2 * torch.stack(torch.broadcast_tensors(x, y), -1) + 1) / size - 1
    # Runtimes are slow along an axis of two, so the arithmetic runs along whole rows.
    moved = offsets.flatten(-2) * (2 / size).repeat(offsets.shape[-2]) + unmoved.flatten(-2)
    return moved.reshape(offsets.shape)


def _as_layout_of(values: Tensor, model: Tensor) -> Tensor:
    channels_last = model.is_contiguous(memory_format=torch.channels_last)
    return values.to(model.dtype, memory_format=torch.channels_last) if channels_last else values.to(model.dtype)


def _steps(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, dtype=torch.float32, device=like.device)


class DySample(nn.Module):
    """Doubles the resolution. Each group of channels moves its own sampling points away from the bilinear ones."""

    def __init__(self, channels: int, groups: int = 4) -> None:
        super().__init__()
        self.groups = groups
        self.offsets = OffsetConv(channels, 2 * groups * 4, 1)  # (x or y, group, sub-row, sub-column)
        nn.init.normal_(self.offsets.weight, std=0.001)
        nn.init.zeros_(self.offsets.get_parameter("bias"))

    def forward(self, values: Tensor) -> Tensor:
        images, channels, height, width = values.shape
        offsets = 0.25 * self.offsets(values).float().reshape(images, 2, self.groups, 2, 2, height, width)
        offsets = offsets.permute(0, 2, 5, 3, 6, 4, 1).reshape(-1, 2 * height, 2 * width, 2)
        x, y = (_steps(2 * side, values) / 2 - 0.25 for side in (width, height))
        grid = _grid(offsets, x, y[:, None], values)
        sampled = F.grid_sample(_grouped(values, self.groups), grid, padding_mode="border", align_corners=False)
        return _as_layout_of(sampled.reshape(images, channels, 2 * height, 2 * width), values)


class Taps(NamedTuple):
    """Where each cell's nine taps sample, and with what weights."""

    grid: Tensor  # (images * groups, 9 * H, W, 2)
    weights: Tensor  # (images * groups, 1, 9, H, W)


class DeformableTaps(nn.Module):
    """Predicts, for each group and cell, DCNv4's nine (dx, dy) offsets followed by its nine unbounded weights."""

    def __init__(self, channels: int, groups: int) -> None:
        super().__init__()
        self.offsets = OffsetConv(channels, groups * 3 * TAPS, 1)
        nn.init.zeros_(self.offsets.weight)
        # Equal weights, not zeros, so that the value path has a gradient from the first step.
        self.offsets.get_parameter("bias").data = torch.tensor([0.0] * 2 * TAPS + [1 / TAPS] * TAPS).repeat(groups)

    def forward(self, values: Tensor) -> Taps:
        predicted = self.offsets(values).to(torch.float32, memory_format=torch.contiguous_format)
        height, width = values.shape[2:]
        grouped = predicted.reshape(-1, 3 * TAPS, height, width)
        offsets = grouped[:, : 2 * TAPS].reshape(-1, TAPS, 2, height, width).permute(0, 1, 3, 4, 2)
        tap = torch.arange(TAPS, device=values.device)[:, None, None]
        x, y = _steps(width, values) + (tap // 3 - 1), _steps(height, values)[:, None] + (tap % 3 - 1)
        return Taps(_grid(offsets, x, y, values).flatten(1, 2), grouped[:, None, 2 * TAPS :])


def deformable_sum(values: Tensor, taps: Taps) -> Tensor:
    """Sum each cell's weighted samples, which are zero outside the map."""
    grouped = _grouped(values, taps.grid.shape[0] // values.shape[0])
    samples = F.grid_sample(grouped, taps.grid, align_corners=False)
    by_tap = samples.reshape(*grouped.shape[:2], TAPS, *values.shape[2:])
    return _as_layout_of((by_tap * taps.weights).sum(2).reshape(values.shape), values)


class DCNv4(nn.Module):
    """Deformable convolution, version 4, with the taps given from outside so that branches can share them."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.value = nn.Conv2d(channels, hidden, 1)
        self.output = nn.Conv2d(hidden, channels, 1, bias=False)

    def forward(self, values: Tensor, taps: Taps) -> Tensor:
        return self.output(deformable_sum(self.value(values), taps))

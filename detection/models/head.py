"""The head: class scores and a box for every cell of every level."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from detection.layers.convolution import Conv
from detection.models.outliner import Outliner
from detection.presets import DetectorConfig

BINS = 16
"""The distance from a cell's centre to each side of its box is a distribution over 0 to 15 strides."""

_MAX_LOGIT = 60
_BIN_SUMS = torch.cat(
    [torch.block_diag(*[column[:, None]] * 4) for column in (torch.arange(float(BINS)), torch.ones(BINS))], 1
)


class Prediction(NamedTuple):
    """The network's raw output, with the cells of all levels in one row, finest level first."""

    class_logits: Tensor  # (images, cells, classes)
    side_logits: Tensor  # (images, cells, 4 * BINS): left, top, right, bottom
    centres: Tensor  # (cells, 2) in pixels
    strides: Tensor  # (cells, 1) in pixels
    stage_similarity: Tensor | None = None  # What the stage-divergence loss lowers.
    mixes: Tensor | None = None  # With outlines: (images, cells, MAPS), each cell's weights for the maps.
    maps: Tensor | None = None  # See `Outliner`.


def decode_boxes(side_logits: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    """Turn (..., 4 * BINS) logits into (..., 4) corner coordinates, by each side's expected distance."""
    odds = side_logits.float().clamp(-_MAX_LOGIT, _MAX_LOGIT).exp()
    # One product gives all eight sums. Runtimes take several times as long over many short softmaxes.
    sums = odds @ _BIN_SUMS.to(odds.device)
    distances = sums[..., :4] / sums[..., 4:]
    return distances * (strides * strides.new_tensor([-1, -1, 1, 1])) + torch.cat([centres, centres], -1)


def _prior(classes: int, stride: int) -> Tensor:
    """The class logits to start from: the odds of five objects in a 640 px image."""
    return torch.full((classes,), math.log(5 / classes / (640 / stride) ** 2))


def _output(inputs: int, bias: Tensor) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, len(bias), 1)
    layer.get_parameter("bias").data = bias
    return layer


class Head(nn.Module):
    """`plain` is YOLOv8's: two 3x3 blocks for boxes and two for classes. `light` shares one block between both."""

    def __init__(self, config: DetectorConfig, inputs: Sequence[int], strides: Sequence[int], classes: int) -> None:
        super().__init__()
        self.strides = list(strides)
        activation = config.activation
        stride8_width = inputs[self.strides.index(8)]

        def branch(width: int, hidden: int, bias: Tensor) -> nn.Sequential:
            blocks = []
            if config.head == "plain":
                blocks = [Conv(width, hidden, 3, activation=activation), Conv(hidden, hidden, 3, activation=activation)]
            return nn.Sequential(*blocks, _output(hidden if blocks else width, bias))

        self.shared = nn.ModuleList(
            Conv(width, width, 3, activation=activation) if config.head == "light" else nn.Identity()
            for width in inputs
        )
        box_width = max(stride8_width // 4, min(4 * BINS, config.channels(256)))
        # Boxes start four strides wide. From even odds they would be fifteen, and barely overlap a small defect.
        self.sides = nn.ModuleList(branch(width, box_width, -0.4 * torch.arange(BINS).repeat(4)) for width in inputs)
        self.classes = nn.ModuleList(
            branch(width, max(stride8_width, min(classes, 100)), _prior(classes, stride))
            for width, stride in zip(inputs, strides, strict=True)
        )
        self.outliner: Outliner | None = None

    @property
    def widths(self) -> list[int]:
        """Those of the levels that it predicts from. Pruning may have changed them."""
        return [next(m.in_channels for m in branch.modules() if isinstance(m, nn.Conv2d)) for branch in self.sides]

    def outputs(self) -> list[nn.Conv2d]:
        """The last layers, whose widths the task fixes."""
        boxes = [branch[-1] for branch in (*self.sides, *self.classes)]
        return [*boxes, *(self.outliner.outputs() if self.outliner else ())]

    def change_classes(self, sources: Sequence[int | None]) -> None:
        """Take on new classes. Each starts as the old class that `sources` names, or else as the mean of them all."""
        for layer in self.outputs()[len(self.sides) : 2 * len(self.sides)]:
            layer.out_channels = len(sources)
            for weight in layer.parameters():
                weight.data = torch.stack([weight.data.mean(0) if i is None else weight.data[i] for i in sources])

    def forward(self, levels: Sequence[Tensor], fine: Tensor) -> Prediction:
        """Predict from the neck's levels. Outlines also draw on `fine`, the backbone's level at stride 4."""
        levels = [shared(level) for shared, level in zip(self.shared, levels, strict=True)]

        def by_cell(branches: nn.ModuleList) -> Tensor:
            maps = [branch(level) for branch, level in zip(branches, levels, strict=True)]
            return torch.cat([values.permute(0, 2, 3, 1).flatten(1, 2) for values in maps], 1)

        centres, strides = [], []
        for level, stride in zip(levels, self.strides, strict=True):
            rows, columns = (torch.arange(side, device=level.device, dtype=torch.float32) for side in level.shape[2:])
            y, x = torch.meshgrid(rows, columns, indexing="ij")
            centres.append((torch.stack([x, y], -1).flatten(0, 1) + 0.5) * stride)
            strides.append(torch.full_like(centres[-1][:, :1], stride))
        boxes = Prediction(by_cell(self.classes), by_cell(self.sides), torch.cat(centres), torch.cat(strides))
        if not self.outliner:
            return boxes
        return boxes._replace(mixes=by_cell(self.outliner.mixes), maps=self.outliner(fine, levels))

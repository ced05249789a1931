"""The network of a model of good photos: it describes each cell of an image, and finds the likest that it remembers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel, ConfigDict, Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from detection.card import COLOUR_CHANNELS
from detection.layers.convolution import fold
from detection.models import dinov2
from detection.models.downloads import download_weights
from detection.models.imagenet import PRETRAINED, load_imagenet, mobilenetv4_backbone
from detection.presets import PRESETS


class DescriberConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    blocks: tuple[int, int] = (6, 9)
    """The transformer's blocks whose outputs describe a cell. It ends with the later one."""
    width: int = Field(default=dinov2.WIDTH, gt=0, le=dinov2.WIDTH, multiple_of=64)

    @model_validator(mode="after")
    def _blocks_exist(self) -> Self:
        if not 0 < self.blocks[0] <= self.blocks[1] <= 12:
            raise ValueError("the blocks lie from 1 to 12, in order")
        return self


class Describer(nn.Module):
    """Describes every cell twice: DINOv2 says what it shows, and MobileNetV4 adds its fine edges and colours."""

    def __init__(self, config: DescriberConfig) -> None:
        super().__init__()
        self.config = config
        self.transformer = dinov2.DinoV2(config.blocks[1], config.width)
        self.mobilenet = mobilenetv4_backbone(PRESETS["mobile"], COLOUR_CHANNELS)
        self.widths = 2 * config.width, sum(self.mobilenet.widths[1:3])

    def trim(self) -> None:
        """Drop MobileNet's last stage and fold the rest, once they hold their weights."""
        del self.mobilenet.stages[-1]
        fold(self.eval().requires_grad_(False).mobilenet)

    def forward(self, image: Tensor) -> list[Tensor]:
        """From (1, height, width, 3) bytes to two (1, cells, width) descriptions."""
        pixels = image.float().permute(0, 3, 1, 2) * (1 / 255)
        blocks = self.transformer(pixels)
        with torch.autocast(image.device.type, enabled=False):  # It is too small to gain by bfloat16.
            _, stride8, stride16 = self.mobilenet(pixels)
        pooled = (
            F.avg_pool2d(stride8, 4, 2, 1, count_include_pad=False),
            F.avg_pool2d(stride16, 3, 1, 1, count_include_pad=False),
        )
        return [
            _joined([blocks[number - 1] for number in self.config.blocks], [self.config.width] * 2),
            _joined([level.flatten(2).transpose(1, 2) for level in pooled], self.mobilenet.widths[1:3]),
        ]


def _joined(parts: Sequence[Tensor], widths: Sequence[int]) -> Tensor:
    """Give every part the same length, which also takes most of the light's strength out."""
    return torch.cat([F.layer_norm(part, [n]) * (2 * n) ** -0.5 for part, n in zip(parts, widths, strict=True)], -1)


def pretrained_describer(folder: Path | None = None) -> Describer:
    """Download the weights, or read them from a folder that has one subfolder for each repository."""

    def weights(repository: str) -> Path:
        name = f"{repository.split('/')[1]}/model.safetensors"
        remedy = f"Or copy its model.safetensors to FOLDER/{name}, and give --weights FOLDER."
        return folder / name if folder else download_weights(repository, remedy)

    with torch.random.fork_rng(devices=[]):
        describer = Describer(DescriberConfig())
    dinov2.load_dinov2(describer.transformer, weights(dinov2.REPOSITORY))
    load_imagenet(describer.mobilenet, "mobilenetv4", weights(PRETRAINED["mobilenetv4"].repository))
    describer.trim()
    return describer


class Memory(nn.Module):
    """The descriptions of sound cells, in a space of fewer dimensions."""

    STORED = "mean", "axes", "entries", "gain"
    mean: Tensor
    axes: Tensor
    entries: Tensor
    gain: Tensor
    half_squares: Tensor

    def __init__(self, mean: Tensor, axes: Tensor, entries: Tensor, gain: Tensor) -> None:
        super().__init__()
        for name, tensor in zip(self.STORED, (mean, axes, entries, gain), strict=True):
            self.register_buffer(name, tensor.float())
        self.register_buffer("half_squares", self.entries.square().sum(1) / 2, persistent=False)

    def forward(self, descriptions: Tensor) -> Tensor:
        """Each cell's distance from the nearest entry, times the gain."""
        cells = (descriptions - self.mean) @ self.axes
        likeness = F.linear(cells, self.entries, -self.half_squares).amax(-1).float()
        return (cells.float().square().sum(-1) - 2 * likeness).clamp(min=0).sqrt() * self.gain


class GoodPhotosNetwork(nn.Module):
    def __init__(self, describer: Describer, memories: Sequence[Memory]) -> None:
        super().__init__()
        self.describer, self.memories = describer, nn.ModuleList(memories)
        self.config = describer.config
        self.eval()

    def forward(self, image: Tensor) -> Tensor:
        """From (1, height, width, 3) bytes to (1, cells) scores, row by row. 1 is the threshold."""
        first, second = (memory(cells) for memory, cells in zip(self.memories, self.describer(image), strict=True))
        return first + second


def fastest_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on a processor that has it, where it halves the time."""
    able = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=able)

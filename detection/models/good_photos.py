"""The network of a model of good photos: it describes each cell of an image, and scores it by memory and a critic."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel, ConfigDict, Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from detection.card import CELL_PX, COLOUR_CHANNELS, MAX_TILE_CELLS
from detection.layers.convolution import fold
from detection.models import dinov2
from detection.models.downloads import download_weights
from detection.models.imagenet import PRETRAINED, load_imagenet, mobilenetv4_backbone
from detection.presets import PRESETS

_GRAIN = 2.0


class DescriberConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    blocks: tuple[int, int] = (8, 10)
    """The transformer's blocks whose outputs describe a cell. It ends with the later one."""
    width: int = Field(default=dinov2.WIDTH, gt=0, le=dinov2.WIDTH, multiple_of=64)
    grain: float = Field(default=0, ge=0, le=255)
    """The grey levels of a fixed noise that is added to every image. The networks would blow up anything fainter."""

    @model_validator(mode="after")
    def _blocks_exist(self) -> Self:
        if not 0 < self.blocks[0] <= self.blocks[1] <= 12:
            raise ValueError("the blocks lie from 1 to 12, in order")
        return self


class Describer(nn.Module):
    """Describes every cell twice: DINOv2 says what it shows, and MobileNetV4 adds its fine edges and colours."""

    grain: Tensor

    def __init__(self, config: DescriberConfig) -> None:
        super().__init__()
        self.config = config
        self.transformer = dinov2.DinoV2(config.blocks[1], config.width)
        self.mobilenet = mobilenetv4_backbone(PRESETS["mobile"], COLOUR_CHANNELS)
        self.widths = 2 * config.width, sum(self.mobilenet.widths[1:3])
        side, generator = MAX_TILE_CELLS * CELL_PX, torch.Generator().manual_seed(0)
        grain = config.grain * torch.randn(1, side, side, 1, generator=generator)
        self.register_buffer("grain", grain, persistent=config.grain > 0)

    def trim(self) -> None:
        """Drop MobileNet's last stage and fold the rest, once they hold their weights."""
        del self.mobilenet.stages[-1]
        fold(self.eval().requires_grad_(False).mobilenet)

    def forward(self, image: Tensor) -> list[Tensor]:
        """From (1, height, width, 3) bytes to two (1, cells, width) descriptions."""
        pixels = (image.float() + self.grain[:, : image.shape[1], : image.shape[2]]).permute(0, 3, 1, 2) * (1 / 255)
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
        describer = Describer(DescriberConfig(grain=_GRAIN))
    dinov2.load_dinov2(describer.transformer, weights(dinov2.REPOSITORY))
    load_imagenet(describer.mobilenet, "mobilenetv4", weights(PRETRAINED["mobilenetv4"].repository))
    describer.trim()
    return describer


class _Stored(nn.Module):
    """A part that scores cells, whose sizes are those of the tensors that it is given."""

    STORED: tuple[str, ...]
    mean: Tensor
    gain: Tensor

    def __init__(self, *tensors: Tensor) -> None:
        super().__init__()
        for name, tensor in zip(self.STORED, tensors, strict=True):
            self.register_buffer(name, tensor.float())

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], prefix: str) -> Self:
        return cls(*(tensors[f"{prefix}.{name}"] for name in cls.STORED))


class Memory(_Stored):
    """The descriptions of sound cells, in a space of fewer dimensions."""

    STORED = "mean", "axes", "entries", "gain"
    axes: Tensor
    entries: Tensor
    half_squares: Tensor

    def __init__(self, *tensors: Tensor) -> None:
        super().__init__(*tensors)
        self.register_buffer("half_squares", self.entries.square().sum(1) / 2, persistent=False)

    def forward(self, descriptions: Tensor) -> Tensor:
        """Each cell's distance from the nearest entry, times the gain."""
        cells = (descriptions - self.mean) @ self.axes
        likeness = F.linear(cells, self.entries, -self.half_squares).amax(-1).float()
        return (cells.float().square().sum(-1) - 2 * likeness).clamp(min=0).sqrt() * self.gain


class Critic(_Stored):
    """A network of one hidden layer, which says how like a blemish each of the transformer's descriptions is."""

    STORED = "mean", "first", "first_bias", "second", "second_bias", "gain"
    # What a unit of its logit adds to a score, below and above 0, where the peak distance of a usual photo is 1.
    # Its word that a cell is sound counts for less, as it was shown only a few kinds of defect.
    _SOUND_SLOPE, _BLEMISHED_SLOPE = 0.03, 0.09
    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor

    def forward(self, descriptions: Tensor) -> Tensor:
        hidden = F.linear(descriptions - self.mean, self.first, self.first_bias).relu()
        logit = F.linear(hidden, self.second, self.second_bias)[..., 0].float()
        return (self._SOUND_SLOPE * logit + (self._BLEMISHED_SLOPE - self._SOUND_SLOPE) * F.softplus(logit)) * self.gain


class GoodPhotosNetwork(nn.Module):
    def __init__(self, describer: Describer, memories: Sequence[Memory], critic: Critic | None) -> None:
        super().__init__()
        self.describer, self.memories, self.critic = describer, nn.ModuleList(memories), critic
        self.config = describer.config
        self.eval()

    @classmethod
    def from_tensors(cls, config: DescriberConfig, tensors: Mapping[str, Tensor]) -> Self:
        describer = Describer(config)
        describer.trim()
        memories = [Memory.from_tensors(tensors, f"memories.{number}") for number in range(2)]
        network = cls(describer, memories, Critic.from_tensors(tensors, "critic") if "critic.gain" in tensors else None)
        network.load_state_dict(tensors)
        return network

    def forward(self, image: Tensor) -> Tensor:
        """From (1, height, width, 3) bytes to (1, cells) scores, row by row. 1 is the threshold."""
        descriptions = self.describer(image)
        first, second = (memory(cells) for memory, cells in zip(self.memories, descriptions, strict=True))
        return (first + second + self.critic(descriptions[0])).relu() if self.critic else first + second


def fastest_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on a processor that has it, where it halves the time."""
    able = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=able)

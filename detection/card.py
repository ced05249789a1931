"""What a trained model needs beside its weights. Nothing here imports torch."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

COLOUR_CHANNELS = 3
STEREO_CHANNELS = 8
"""The reference view's RGB, the second image's RGB warped onto it, inverse depth and validity."""

STRIDE = 32
"""A network's input is a multiple of this many pixels on each side."""

MAX_INPUT_SIZE = 8192
InputSide = Annotated[int, Field(gt=0, le=MAX_INPUT_SIZE, multiple_of=STRIDE)]


class ModelCard(BaseModel):
    """Travels in every model file and export, as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    version: Literal[1] = 1
    preset: str
    architecture: dict[str, Any] = {}
    """The fields of `detection.presets.DetectorConfig`."""
    class_names: Annotated[tuple[str, ...], Field(min_length=1)]
    channels: Literal[3, 8] = 3
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    """The bits that the sensor filled, if the training images were 16-bit files."""
    input_size: tuple[InputSide, InputSide]
    """The network's (width, height) in pixels, for every runtime."""
    scale: Annotated[float, Field(gt=0)] = 1.0
    """Network pixels per image pixel in training: the median over the training images."""
    cropped: bool = False
    """Whether the training images were held at `scale`, too large for one input. If not, each was made to fit."""
    thresholds: tuple[Annotated[float, Field(ge=0, le=1)], ...]
    """The least score that counts as a detection, for each class."""
    box_error: Annotated[float, Field(ge=0)] | None = None
    """The RMS error of a box's edge on held-out images, as a share of the box's side."""

    @model_validator(mode="after")
    def _one_threshold_a_class(self) -> Self:
        if len(self.thresholds) != len(self.class_names):
            raise ValueError(f"{len(self.class_names)} classes have {len(self.thresholds)} thresholds")
        return self

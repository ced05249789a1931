"""What a trained model needs beside its weights. Nothing here imports torch."""

from typing import Annotated, Any, Final, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

VERSION: Final = 3

COLOUR_CHANNELS = 3
STEREO_CHANNELS = 8
"""The reference view's RGB, the second image's RGB warped onto it, inverse depth and validity."""

STRIDE = 32
"""A network's input is a multiple of this many pixels on each side."""

MAX_INPUT_SIZE = 8192
InputSide = Annotated[int, Field(gt=0, le=MAX_INPUT_SIZE, multiple_of=STRIDE)]

MAPS, MAP_STRIDE = 8, 2
"""A model with outlines mixes each from this many maps, whose samples lie this many input pixels apart."""

ANOMALY = "anomaly"
"""The one class of a model of good photos."""
CELL_PX = 16
"""The side of the squares that such a model scores, in its input."""
MAX_TILE_CELLS = 44
MAX_CELLS = 100_000


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class GoodPhotos(_Part):
    """What marks a model of good photos. Its input is any whole number of cells, up to the card's size."""

    cells: Annotated[int, Field(ge=4, le=MAX_CELLS)]
    """Every image is scaled to about this many."""
    false_alarm_rate: Annotated[float, Field(gt=0, lt=1)]
    """The share of good photos that its threshold was set to flag."""
    scored_cells: Annotated[int, Field(ge=1)] = 4
    """An image's score is the mean of this many of its highest cells."""
    strange_score: Annotated[float, Field(gt=0, le=1)] = 1.0
    """An image with most of its cells above this shows another subject."""


class Looks(_Part):
    """What a trained model's photos looked like to it. See `detection.inference.familiarity`."""

    centres: Annotated[tuple[tuple[float, ...], ...], Field(min_length=1, repr=False)]
    units: Annotated[tuple[Annotated[float, Field(gt=0)], ...], Field(repr=False)]
    axes: Annotated[tuple[tuple[float, ...], ...], Field(repr=False)] = ()
    """The directions in which the photos differ most. A look may lie anywhere along them."""
    tints: tuple[tuple[float, float], tuple[float, float]] | None = None
    """The lowest and the highest familiar tint. Without them, any is."""

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if any(len(look) != len(self.units) for look in self.centres + self.axes):
            raise ValueError("the centres, the axes and the units differ in length")
        return self


class ModelCard(_Part):
    """Travels in every model file and export, as JSON."""

    version: Literal[1, 2, 3] = VERSION
    preset: str
    architecture: dict[str, Any] = {}
    """The fields of `detection.presets.DetectorConfig`."""
    class_names: Annotated[tuple[str, ...], Field(min_length=1)]
    channels: Literal[3, 8] = 3
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    """The bits that the sensor filled, if the training images were 16-bit files."""
    stretch: tuple[PositiveFloat, PositiveFloat] | None = None
    """How 16-bit images become 8 bits, if those of training had little contrast. See `detection.data.stretching`."""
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
    outlined: tuple[str, ...] = ()
    """The classes whose outlines it has learnt. With any, the network has a mask head."""
    looks: Looks | None = None
    """Without them, the model takes any image for familiar."""
    good_photos: GoodPhotos | None = None

    @model_validator(mode="after")
    def _one_threshold_a_class(self) -> Self:
        if len(self.thresholds) != len(self.class_names):
            raise ValueError(f"{len(self.class_names)} classes have {len(self.thresholds)} thresholds")
        return self

"""Labelled images, whatever format they came in."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detection.card import COLOUR_CHANNELS, STEREO_CHANNELS
from detection.data.preprocessing import Size
from stereo.formats.images import read_image, to_rgb8


@dataclass(frozen=True, eq=False)
class Sample:
    """One image and its objects. Size and boxes are those of the upright image, as labelling tools show it."""

    path: Path
    size: Size
    xyxy: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    group: str | None = None
    """The recording that the image is from. A split keeps each group on one side."""
    stereo_path: Path | None = None
    """The aligned stereo channels that `prepare` wrote."""
    bit_depth: int | None = None
    """The bits that the sensor fills in a 16-bit file."""

    def read(self) -> NDArray[np.uint8]:
        """Read the image as (height, width, 3) RGB, or with the 8 channels of stereo input."""
        colour = to_rgb8(read_image(self.path, upright=True), self.bit_depth)
        if self.stereo_path is None:
            return colour
        from detection.data.channels import read_stereo_channels

        return np.dstack([colour, read_stereo_channels(self.stereo_path, self.size)])


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples in splits, with what was repaired while reading them."""

    class_names: tuple[str, ...]
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]
    test: tuple[Sample, ...] = ()
    repairs: dict[str, list[str]] = field(default_factory=dict)
    """For each kind of repair, the places where it was made."""

    @property
    def splits(self) -> dict[str, tuple[Sample, ...]]:
        return {"train": self.train, "val": self.val, "test": self.test}

    @property
    def channels(self) -> int:
        samples = (*self.train, *self.val, *self.test)
        return STEREO_CHANNELS if any(sample.stereo_path for sample in samples) else COLOUR_CHANNELS

    @property
    def bit_depth(self) -> int | None:
        """The bits that the sensor fills, if the set has 16-bit images."""
        return next((sample.bit_depth for sample in (*self.train, *self.val)), None)

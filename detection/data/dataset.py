"""Labelled images, whatever format they came in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from detection.card import COLOUR_CHANNELS, STEREO_CHANNELS, ModelCard
from detection.data.channels import read_stereo_channels
from detection.data.preprocessing import Size
from detection.data.stretching import Stretch, stretched
from detection.patches import Patch
from stereo.formats.images import read_image, to_rgb8
from stereo.support.errors import InputError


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
    stretch: Stretch | None = None
    """How a 16-bit file of little contrast becomes 8 bits, in place of the bit depth."""
    outlines: tuple[Callable[[], Patch] | None, ...] = ()
    """For each object, what draws its outline, or None if it has only a box. Empty if none has one."""

    def read_outlines(self) -> list[Patch | None]:
        """Each object's pixels, or None if it has only a box."""
        patches = [draw and draw() for draw in self.outlines] or [None] * len(self.xyxy)
        return [patch if patch and patch.pixels.size else None for patch in patches]

    def read(self) -> NDArray[np.uint8]:
        """Read the image as (height, width, 3) RGB, or with the 8 channels of stereo input."""
        colour = to_rgb8(stretched(read_image(self.path, upright=True), self.stretch), self.bit_depth)
        if self.stereo_path is None:
            return colour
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

    @property
    def stretch(self) -> Stretch | None:
        """How its 16-bit images become 8 bits, if scaling by the bit depth would leave them flat."""
        return next((sample.stretch for sample in (*self.train, *self.val)), None)

    def with_stretch(self, stretch: Stretch | None) -> Self:
        """The same images, read as a model with this stretch reads them."""
        train, val, test = (tuple(replace(each, stretch=stretch) for each in split) for split in self.splits.values())
        return replace(self, train=train, val=val, test=test)

    def for_model(self, card: ModelCard) -> Self:
        """The same images with the model's class numbers, matched by name, and only the channels that it takes."""
        counts = class_counts((*self.train, *self.val, *self.test), len(self.class_names))
        if unknown := [
            n for n, count in zip(self.class_names, counts, strict=True) if count and n not in card.class_names
        ]:
            raise InputError(
                f"The labels hold {', '.join(map(repr, unknown))}, but the model knows only "
                f"{', '.join(map(repr, card.class_names))}. Rename or remove those labels."
            )
        if card.channels > self.channels:
            raise InputError(
                "The model was trained on stereo input, but the data has no depth. "
                "Give a folder that `stereo-detect prepare` wrote."
            )
        ids = np.array([card.class_names.index(name) if name in card.class_names else -1 for name in self.class_names])

        def adapted(sample: Sample) -> Sample:
            stereo_path = sample.stereo_path if card.channels == STEREO_CHANNELS else None
            return replace(sample, class_ids=ids[sample.class_ids], stereo_path=stereo_path, stretch=card.stretch)

        train, val, test = (tuple(map(adapted, samples)) for samples in self.splits.values())
        return replace(self, class_names=card.class_names, train=train, val=val, test=test)


def class_counts(samples: Sequence[Sample], classes: int) -> NDArray[np.int64]:
    """How many objects of each class the samples hold."""
    return np.bincount(np.concatenate([np.empty(0, int), *(sample.class_ids for sample in samples)]), minlength=classes)

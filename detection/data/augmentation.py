"""Training examples: random crops and zooms, Mosaic, Mixup, flips, turns and colour changes.

Every geometric step moves all channels together, so stereo input stays aligned.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from detection.card import COLOUR_CHANNELS
from detection.data.coverage import Coverages, coverage_of, listed, visible_part
from detection.data.dataset import Sample
from detection.data.preprocessing import Size, fit_scale, padding, resize, scaled_size
from stereo.geometry.arrays import Floats
from stereo.support.progress import progress

CACHE_BYTES = 2 * 2**30
MIN_VISIBLE_SHARE = 0.25
MIXUP_BETA = 32.0
OUTGROWN_AIM = 0.25
"""How much less often a crop aims at an object that it can't hold whole."""
LUMA = np.array([0.299, 0.587, 0.114])
_ANTICLOCKWISE = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


class Example(NamedTuple):
    image: NDArray[np.uint8]
    xyxy: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    presence: NDArray[np.float32]
    """For each box, its image's share in a Mixup blend, or 1."""
    outlines: Coverages


class ScaledImages:
    """Samples at the scale that the network sees them, kept in memory as far as `CACHE_BYTES` allows."""

    def __init__(self, samples: Sequence[Sample], scales: Sequence[float], outlines: bool = False) -> None:
        self.samples, self.scales, self.outlines = samples, scales, outlines
        self._cache: dict[int, Example] = {}
        self._free_bytes = CACHE_BYTES

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def pixels(self) -> list[float]:
        """Each image's area at its scale."""
        return [math.prod(sample.size) * scale**2 for sample, scale in zip(self.samples, self.scales, strict=True)]

    def fill(self) -> None:
        """Read ahead, so that loader processes inherit the cache and a damaged image is found at once."""
        for index in progress(range(len(self)), "Reading images"):
            if self._free_bytes > 0:
                self[index]

    def __getitem__(self, index: int) -> Example:
        if index in self._cache:
            return self._cache[index]
        sample = self.samples[index]
        size = scaled_size(sample.size, self.scales[index])
        xyxy, outlines = sample.xyxy.copy(), listed([None] * len(sample.xyxy))
        for place, patch in enumerate(sample.read_outlines() if self.outlines else ()):
            if patch:
                xyxy[place], outlines[place] = patch.box, coverage_of(patch, self.scales[index])
        xyxy *= np.tile(np.divide(size, sample.size, dtype=np.float32), 2)
        example = Example(resize(sample.read(), size), xyxy, sample.class_ids, np.ones(len(xyxy), np.float32), outlines)
        if self._free_bytes > 0:
            self._cache[index] = example
            self._free_bytes -= example.image.nbytes + sum(each.nbytes for each in outlines if each is not None)
        return example


@dataclass(frozen=True)
class Augmentation:
    """Draws examples of `size` from `images`. An example depends only on the generator that is passed in."""

    images: ScaledImages
    size: Size
    pool: NDArray[np.intp] | None = None
    """The indices from which the other images of a Mosaic or a Mixup are drawn. By default, each once."""
    mosaic: float = 1.0
    grid: Size = (2, 2)
    """A Mosaic's columns and rows."""
    mixup: float = 0.0
    zoom: float = 1.4
    """The largest factor by which an image grows or shrinks."""
    colour: float = 1.0
    flips: str = "horizontal"
    turns: float = 0.0
    """The chance that an image, or a piece of a Mosaic, is laid on any of its four sides."""
    focus: float = 0.0
    """The chance that a crop is made to hold an object, which a random crop of a large image seldom does."""
    overview: float = 0.0
    """The chance of showing a large image whole, as the whole-image pass of tiled prediction does."""
    one_source: bool = False
    """Cut all parts of a Mosaic from one image, because reading four large ones would outlast learning from them."""

    def __call__(self, index: int, rng: Generator) -> Example:
        example = self._compose(index, rng)
        if rng.random() < self.mixup:
            other = self._compose(int(self._others(1, rng)[0]), rng)
            example = mix(example, other, rng.beta(MIXUP_BETA, MIXUP_BETA))
        return example._replace(image=change_colours(example.image, self.colour, rng))

    def _others(self, count: int, rng: Generator) -> NDArray[np.int64]:
        return rng.choice(len(self.images) if self.pool is None else self.pool, count)

    def _compose(self, index: int, rng: Generator) -> Example:
        width, height = self.size
        own = self.images[index]
        canvas = np.empty((height, width, own.image.shape[2]), np.uint8)
        canvas[:] = np.tile(padding(own.image.shape[2]), (width, 1))
        whole = rng.random() < self.overview
        regions = [(0, 0, width, height)]
        if not whole and rng.random() < self.mosaic:
            columns, rows = (_spans(*each, rng) for each in zip(self.size, self.grid, strict=True))
            regions = [(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, columns)]
        indices = rng.permutation([index, *self._others(len(regions) - 1, rng)])
        labels = []
        for (left, top, right, bottom), other in zip(regions, indices.tolist(), strict=True):
            source = own if other == index or self.one_source else self.images[other]
            pasted = self._paste(source, canvas[top:bottom, left:right], whole, rng)
            labels.append((pasted.xyxy + np.array([left, top] * 2, np.float32), *pasted[2:]))
        return Example(canvas, *(np.concatenate(parts) for parts in zip(*labels, strict=True)))

    def _paste(self, source: Example, region: NDArray[np.uint8], whole: bool, rng: Generator) -> Example:
        """Fill `region` from a random window of `source`. The returned boxes are in the region's pixels."""
        quarters = int(rng.integers(4)) if self.turns and rng.random() < self.turns else 0
        full, room = np.array(source.image.shape[1::-1]), np.array(np.rot90(region, quarters).shape[1::-1])
        zoom = self.zoom ** rng.uniform(-1, 1) * (fit_scale(tuple(full), self.size) if whole else 1)
        window = np.clip(np.rint(room / zoom).astype(int), 1, full)
        # Drawing past the ends and clipping shows the image's borders about as often as its middle.
        start = rng.uniform(-0.25, 1.25, 2) * (full - window)
        if len(source.xyxy) and rng.random() < self.focus:
            odds = np.where((source.xyxy[:, 2:] - source.xyxy[:, :2] <= window).all(1), 1, OUTGROWN_AIM)
            start = rng.choice(source.xyxy, p=odds / odds.sum()).reshape(2, 2).mean(0)
            start -= rng.uniform(0.1, 0.9, 2) * window
        x, y = start = np.clip(np.rint(start).astype(int), 0, full - window)
        size = np.where(window < full, room, np.clip(np.rint(window * zoom).astype(int), 1, room))
        patch = resize(source.image[y : y + window[1], x : x + window[0]], (int(size[0]), int(size[1])))

        boxes = (source.xyxy.reshape(-1, 2, 2) - start) * (size / window)
        axes = [axis for axis, name in enumerate(("horizontal", "vertical")) if self.flips in (name, "both")]
        mirrored = [axis for axis in axes if rng.random() < 0.5]
        patch, boxes, outlines = _flip_and_turn(patch, boxes, source.outlines, mirrored, quarters)
        size, room = np.array(patch.shape[1::-1]), np.array(region.shape[1::-1])
        visible = boxes.clip(0, size)
        area, visible_area = ((corners[:, 1] - corners[:, 0]).prod(1) for corners in (boxes, visible))
        kept = visible_area > MIN_VISIBLE_SHARE * np.minimum(area, size.prod())
        for place, outline in enumerate(outlines):
            if outline is not None:
                part = visible_part(outline, boxes[place], visible[place]) if visible_area[place] else None
                kept[place] = part is not None
                outlines[place], visible[place] = part or (None, 0)

        left, top = corner = rng.integers(room - size + 1)
        region[top : top + size[1], left : left + size[0]] = patch
        xyxy = (visible[kept] + corner).reshape(-1, 4).astype(np.float32)
        return Example(region, xyxy, source.class_ids[kept], source.presence[kept], outlines[kept])


def _flip_and_turn(
    patch: NDArray[np.uint8], boxes: Floats, outlines: Coverages, mirrored: Sequence[int], quarters: int
) -> tuple[NDArray[np.uint8], Floats, Coverages]:
    """Mirror x (0) or y (1), then turn anticlockwise. Boxes are (N, 2, 2) corners."""
    size, boxes = patch.shape[1::-1], boxes.copy()
    for axis in mirrored:
        patch = np.asarray(cv2.flip(patch, 1 - axis), np.uint8)
        boxes[..., axis] = size[axis] - boxes[:, ::-1, axis]
    if quarters:
        patch = np.asarray(cv2.rotate(patch, _ANTICLOCKWISE[quarters]), np.uint8)
    for turn in range(quarters):  # The right edge becomes the top.
        boxes = np.stack([boxes[..., 1], size[turn % 2] - boxes[:, ::-1, 0]], -1)
    flipped = tuple(1 - axis for axis in mirrored)
    outlines = listed(each if each is None else np.rot90(np.flip(each, flipped), quarters) for each in outlines)
    return patch, boxes, outlines


def _spans(length: int, count: int, rng: Generator) -> list[tuple[int, int]]:
    """Cut a side into parts of uneven length. None is under half of its even share."""
    reach = 0.5 if count == 2 else 0.25
    cuts = (np.arange(1, count) + rng.uniform(-reach, reach, count - 1)) * length / count
    return list(pairwise([0, *cuts.astype(int).tolist(), length]))


def mix(first: Example, second: Example, share: float) -> Example:
    """Mixup: blend two images. Each one's boxes keep its share as a soft label."""
    return Example(
        np.asarray(cv2.addWeighted(first.image, share, second.image, 1 - share, 0), np.uint8),
        np.concatenate([first.xyxy, second.xyxy]),
        np.concatenate([first.class_ids, second.class_ids]),
        np.concatenate([first.presence * share, second.presence * (1 - share)], dtype=np.float32),
        np.concatenate([first.outlines, second.outlines]),
    )


def change_colours(image: NDArray[np.uint8], strength: float, rng: Generator) -> NDArray[np.uint8]:
    """Change brightness, saturation and white balance, alike in both cameras. Depth and validity stay as they are."""
    gain, saturation, offset, *balance = rng.uniform(-1, 1, 6) * strength * (0.35, 0.5, 12, 0.04, 0.04, 0.04)
    mixing = (1 + saturation) * np.eye(3) - saturation * LUMA
    affine = np.c_[(1 + gain) * np.diag(np.add(1, balance)) @ mixing, np.full(3, offset)]
    if image.shape[2] == COLOUR_CHANNELS:
        return np.asarray(cv2.transform(image, affine), np.uint8)
    return np.dstack([cv2.transform(image[..., :3], affine), cv2.transform(image[..., 3:6], affine), image[..., 6:]])

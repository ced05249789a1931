"""At what scale the network sees the images, and the batches of an epoch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from detection.card import COLOUR_CHANNELS, STRIDE, ModelCard
from detection.data.augmentation import CACHE_BYTES, Augmentation, ScaledImages
from detection.data.dataset import Sample
from detection.data.preprocessing import Size, fit_scale, input_size_for
from detection.training.assigner import Targets
from detection.training.points import POINTS, outline_points
from detection.training.recipe import Recipe

DEFAULT_SIZE = 640
LEAST_OBJECT_PX = 6
"""If fitting whole images would shrink the small objects below this, the network sees crops instead."""
CROPPED_OBJECT_PX = 12
MAX_CROPS_AN_IMAGE = 8
MAX_REPEATS = 5
MOSAIC_SHARE_OF_EPOCHS = 0.75
"""The last epochs show images as prediction will: one at a time, mostly upright and near their own scale."""
PIECE_IN_OBJECTS, LEAST_PIECE_PX = 5, 96
"""A close-up is this many times as wide as the usual object, so that it shows what the object lies on."""
CLOSE_UP_FOCUS = 0.85
"""The other pieces show any part of an image, where false alarms lurk."""
LATE_CLOSE_UPS = 0.6
"""With close-ups, the last epochs keep this share of their Mosaics: a whole image holds too few objects."""


@dataclass(frozen=True)
class Framing:
    input_size: Size
    fixed_scale: float | None
    """Network pixels per image pixel, or None if each image is made to fit the input."""

    def scale(self, sample: Sample) -> float:
        return self.fixed_scale or fit_scale(sample.size, self.input_size)

    def describe(self) -> str:
        size = "{}x{} px".format(*self.input_size)
        return f"in tiles of {size} at {self.fixed_scale:.2f} of full scale" if self.fixed_scale else f"at {size}"


def choose_framing(samples: Sequence[Sample], recipe: Recipe, earlier: ModelCard | None = None) -> Framing:
    """Fit whole images into the input, unless that would scale the smallest twentieth of the objects away."""
    sizes = [sample.size for sample in samples]
    default = max(earlier.input_size) if earlier else min(DEFAULT_SIZE, max(2 * STRIDE, *map(max, sizes)))
    fitting = Framing(input_size_for(sizes, recipe.size or default), None)
    if recipe.scale:
        return replace(fitting, fixed_scale=recipe.scale)
    if not any(len(sample.xyxy) for sample in samples):
        return fitting
    sides = [np.sqrt((sample.xyxy[:, 2:] - sample.xyxy[:, :2]).prod(1)) for sample in samples]
    fitted = [side * fitting.scale(sample) for side, sample in zip(sides, samples, strict=True)]
    scale = min(1.0, CROPPED_OBJECT_PX / float(np.quantile(np.concatenate(sides), 0.05)))
    if np.quantile(np.concatenate(fitted), 0.05) >= LEAST_OBJECT_PX or scale <= min(map(fitting.scale, samples)):
        return fitting
    return replace(fitting, fixed_scale=scale)


def repeat_rare(samples: Sequence[Sample]) -> NDArray[np.intp]:
    """Each sample's index, repeated by how many times fewer images show its rarest class than show the commonest."""
    images = np.bincount(np.concatenate([np.unique(sample.class_ids) for sample in samples]))
    repeats = np.minimum(images.max(initial=0) // np.maximum(images, 1), MAX_REPEATS)
    return np.repeat(np.arange(len(samples)), [repeats[sample.class_ids].max(initial=1) for sample in samples])


def close_up_grid(samples: Sequence[Sample], framing: Framing, size: Size) -> Size:
    """The columns and rows of a Mosaic whose pieces each hold an object and its surroundings, and little else."""
    sides = np.concatenate([(s.xyxy[:, 2:] - s.xyxy[:, :2]).max(1) * framing.scale(s) for s in samples])
    piece = max(LEAST_PIECE_PX, PIECE_IN_OBJECTS * float(np.median(sides))) if len(sides) else math.inf
    return max(2, round(size[0] / piece)), max(2, round(size[1] / piece))


class Batches(Dataset[tuple[Tensor, Targets]]):
    """One process's share of each batch of a run.

    A batch depends only on the seed and its number. So a resumed run, or one spread over several processes, sees the
    same examples. The last `replayed` samples are earlier data, which fills half of each epoch.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        framing: Framing,
        recipe: Recipe,
        mixup: float,
        rank: int = 0,
        world: int = 1,
        outlines: bool = False,
        replayed: int = 0,
    ) -> None:
        self.recipe, self.rank, self.world = recipe, rank, world
        self.images = ScaledImages(samples, [framing.scale(sample) for sample in samples], outlines)
        size = (recipe.crop, recipe.crop) if recipe.crop else framing.input_size
        crops = float(np.median(self.images.pixels)) / math.prod(size)
        outgrown = framing.fixed_scale and any(
            ((s.xyxy[:, 2:] - s.xyxy[:, :2]) * framing.scale(s) > np.divide(size, 2)).any() for s in samples
        )
        new = len(samples) - replayed
        images = max(2 * new, recipe.batch) if replayed else new
        self.examples = images * int(np.clip(round(crops), 1, MAX_CROPS_AN_IMAGE))
        self._pool = repeat_rare(samples) if recipe.repeat_rare else np.arange(len(samples))
        if replayed:
            sides = self._pool[self._pool < new], self._pool[self._pool >= new]
            self._pool = np.concatenate([np.resize(side, max(map(len, sides))) for side in sides])
        self.augmentation = Augmentation(
            self.images,
            size,
            pool=self._pool,
            mosaic=recipe.mosaic,
            grid=close_up_grid(samples, framing, size) if recipe.close_ups else (2, 2),
            mixup=mixup,
            zoom=recipe.zoom,
            colour=recipe.colour,
            flips=recipe.flips,
            turns=recipe.turns,
            focus=CLOSE_UP_FOCUS if recipe.close_ups else 0.5 if crops >= 2 else 0.0,
            overview=0.2 if outgrown else 0.0,
            one_source=crops >= 4 and COLOUR_CHANNELS * sum(self.images.pixels) > CACHE_BYTES,
        )
        self.per_epoch = math.ceil(self.examples / recipe.batch)
        self._epoch = -1

    def _start_epoch(self, epoch: int) -> None:
        self._epoch = epoch
        rounds = math.ceil(self.examples / len(self._pool))
        self._order = np.random.default_rng([self.recipe.seed, epoch]).permutation(np.tile(self._pool, rounds))
        self._draw = self.augmentation
        if epoch >= MOSAIC_SHARE_OF_EPOCHS * self.recipe.epochs:
            mosaic = LATE_CLOSE_UPS * self.recipe.mosaic if self.recipe.close_ups else 0.0
            zoom, turns = self.recipe.zoom**0.5, self.recipe.turns / 2
            self._draw = replace(self.augmentation, mosaic=mosaic, mixup=0.0, zoom=zoom, turns=turns)

    def __len__(self) -> int:
        return self.recipe.epochs * self.per_epoch

    def __getitem__(self, step: int) -> tuple[Tensor, Targets]:
        """Return uint8 (images, height, width, channels) pixels and their objects. The last batch wraps around."""
        epoch, number = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            self._start_epoch(epoch)
        places = range(number * self.recipe.batch, (number + 1) * self.recipe.batch)[self.rank :: self.world]
        examples = [
            self._draw(
                int(self._order[place % self.examples]),
                np.random.default_rng([self.recipe.seed, self._epoch, place + 1]),
            )
            for place in places
        ]
        images, xyxy, class_ids, presence, outlines = zip(*examples, strict=True)
        image_ids = np.repeat(np.arange(len(examples)), [len(boxes) for boxes in xyxy])
        labels = (torch.from_numpy(np.concatenate(parts)) for parts in (class_ids, xyxy, presence))
        targets = Targets(torch.from_numpy(image_ids), *labels)
        if self.images.outlines:
            points = [np.empty((0, POINTS, 4), np.float32)]
            for place, coverages, boxes in zip(places, outlines, xyxy, strict=True):
                rng = np.random.default_rng([self.recipe.seed, epoch, place + 1, 1])
                points += [
                    outline_points(*each, self._draw.size, rng)[None] for each in zip(coverages, boxes, strict=True)
                ]
            targets = targets._replace(points=torch.from_numpy(np.concatenate(points)))
        return torch.from_numpy(np.stack(images)), targets

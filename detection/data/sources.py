"""Several data sets as one. Each is split by itself, so an image stays on its side whatever joins it."""

import filecmp
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from detection.data.dataset import Dataset, Sample
from detection.data.loading import read_as_stated, with_validation
from detection.data.splitting import split_samples
from stereo.support.errors import InputError

FEWEST_TO_SPLIT = 10
"""A smaller set that adds to other data, or to a model, is a few corrections, and each is worth learning."""


class Source(BaseModel):
    """A data set that a run learnt from, with all that it takes to split it in the same way again."""

    model_config = ConfigDict(frozen=True)

    path: Path | None
    """None for a `Dataset` that a program gave."""
    images: Path | None = None
    hold_out: float = 0.1
    mirrors: bool = True
    adds: bool = False
    """Whether it adds to other data or to a model, and so may be tiny, or hold no object."""

    def load(self, bit_depth: int | None) -> Dataset:
        if self.path is None:
            raise InputError("It was given in Python as a Dataset, not as a path.")
        dataset = read_as_stated(self.path, self.images, bit_depth, needs_objects=not self.adds)
        if self.adds and 0 < len(dataset.train) < FEWEST_TO_SPLIT:
            return dataset
        return with_validation(dataset, self.path, mirrors=self.mirrors)

    def split(self, train: Sequence[Sample]) -> tuple[Sequence[Sample], Sequence[Sample]]:
        """Its training images that are learnt, and those that are held out."""
        if self.adds and len(train) < FEWEST_TO_SPLIT:
            return train, ()
        return split_samples(train, self.hold_out, mirrors=self.mirrors)


def without_repeats(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Leave each image file, and any copy of it under its name, to the first set that has it."""
    known: dict[str, list[Path]] = defaultdict(list)

    def fresh(samples: Iterable[Sample]) -> tuple[Sample, ...]:
        return tuple(s for s in samples if not any(filecmp.cmp(s.path, other, False) for other in known[s.path.name]))

    kept = []
    for dataset in datasets:
        kept.append(replace(dataset, train=fresh(dataset.train), val=fresh(dataset.val), test=fresh(dataset.test)))
        for sample in sum(dataset.splits.values(), ()):
            known[sample.path.name].append(sample.path)
    return kept


def alike(datasets: Sequence[Dataset], first_classes: Sequence[str] = ()) -> list[Dataset]:
    """The same sets with one numbering of the classes, matched by name, and one scale for 16-bit images."""
    if len({each.channels for each in datasets if any(each.splits.values())}) > 1:
        raise InputError("Some of the data sets have stereo input and some don't. Run `prepare` on all, or on none.")
    names = tuple(dict.fromkeys([*first_classes, *(name for each in datasets for name in each.class_names)]))
    bit_depth = max(filter(None, (each.bit_depth for each in datasets)), default=None)
    stretch = next(filter(None, (each.stretch for each in datasets)), None)

    def renumbered(dataset: Dataset) -> Dataset:
        ids = np.array([names.index(name) for name in dataset.class_names], np.int64)
        train, val, test = (
            tuple(replace(s, class_ids=ids[s.class_ids], bit_depth=bit_depth, stretch=stretch) for s in split)
            for split in dataset.splits.values()
        )
        return replace(dataset, class_names=names, train=train, val=val, test=test)

    return [renumbered(each) for each in datasets]


def joined(datasets: Sequence[Dataset]) -> Dataset:
    """Put sets that are `alike` end to end."""
    train, val, test = (sum((each.splits[split] for each in datasets), ()) for split in ("train", "val", "test"))
    repairs = defaultdict[str, list[str]](list)
    for kind, places in (item for each in datasets for item in each.repairs.items()):
        repairs[kind] += places
    return Dataset(datasets[0].class_names, train, val, test, dict(repairs))

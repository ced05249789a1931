"""What a run learns from: the data sets that it is given, and those that its starting model learnt from."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from detection.card import ModelCard
from detection.data import Dataset, Sample
from detection.data.sources import Source, alike, joined, without_repeats
from detection.data.stretching import Stretch
from detection.models.files import load_model
from detection.training.run import Guard, Run
from stereo.support.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Part:
    """One data set of a run, with the run's class numbers."""

    dataset: Dataset
    named: tuple[str, ...]
    """The classes that its labels name. Objects of other classes may be in its images, unlabelled."""
    replayed: bool
    learnt: tuple[Sample, ...]
    held_out: tuple[Sample, ...]


@dataclass(frozen=True, eq=False)
class Material:
    parts: Sequence[Part]
    """Those that were given come first."""

    @classmethod
    def gather(cls, run: Run, given: Sequence[Path | Dataset]) -> Self:
        """Load a run's data. If the run hasn't begun, note in it where that lies, and how its images are read."""
        recipe = run.recipe
        start = load_model(recipe.start)[1] if recipe.start and (run.guard or not run.finished) else None
        card = start if run.guard else None
        bit_depth = recipe.bit_depth or (card.bit_depth if card else None)
        adds = len(given) > 1 or card is not None
        source = partial(Source, images=recipe.images, hold_out=recipe.hold_out, mirrors=run.joins_mirrors, adds=adds)
        sources = [source(path=each if isinstance(each, Path) else None) for each in given]
        datasets = [d if isinstance(d, Dataset) else s.load(bit_depth) for d, s in zip(given, sources, strict=True)]
        if start and (unlike := [each.channels for each in datasets if each.channels != start.channels]):
            raise InputError(
                f"{recipe.start} takes {start.channels} channels, but the data has {unlike[0]}. "
                "Start from a model of the same kind of input, or from a preset."
            )
        if card and run.guard:
            datasets += _replays(run.guard, bit_depth, begun=bool(run.history))
        same = alike(datasets, card.class_names if card else ())
        if not run.history:
            knows_16_bits = card and (card.bit_depth or card.stretch)
            run.stretch = card.stretch if card and knows_16_bits else _starting_stretch(start, joined(same))
            run.sources = sources
        same = [dataset.with_stretch(run.stretch) for dataset in same]

        parts, replays = list[Part](), run.guard.replays if run.guard else []
        for one, stated, whole, fresh in zip(sources + replays, datasets, same, without_repeats(same), strict=True):
            left = set(fresh.train)
            learnt, held_out = (tuple(filter(left.__contains__, side)) for side in one.split(whole.train))
            parts.append(Part(fresh, stated.class_names, len(parts) >= len(given), learnt, held_out))
        return cls(parts)

    @cached_property
    def dataset(self) -> Dataset:
        return joined([part.dataset for part in self.parts])

    @cached_property
    def held_out(self) -> tuple[Sample, ...]:
        return sum((part.held_out for part in self.parts), ())

    def learnt(self, *, replayed: bool) -> tuple[Sample, ...]:
        return sum((part.learnt for part in self.parts if part.replayed == replayed), ())

    def val(self, *, replayed: bool) -> tuple[Sample, ...]:
        return sum((part.dataset.val for part in self.parts if part.replayed == replayed), ())

    @property
    def digest(self) -> str:
        labels = [(s.path.name, s.size, s.xyxy.tolist(), s.class_ids.tolist()) for s in self.dataset.train]
        return hashlib.sha256(repr((self.dataset.class_names, labels)).encode()).hexdigest()


def _starting_stretch(start: ModelCard | None, dataset: Dataset) -> Stretch | None:
    """A trained model goes on seeing 16-bit images as it has learnt to. Prepared images are 8 bits already."""
    return dataset.stretch if start is None or dataset.bit_depth is None else start.stretch or dataset.stretch


def _replays(guard: Guard, bit_depth: int | None, *, begun: bool) -> list[Dataset]:
    """A new run does without the earlier data that is gone. One that has begun can't."""
    datasets = []
    for source in tuple(guard.replays):
        try:
            datasets.append(source.load(bit_depth))
        except InputError as error:
            if begun:
                raise
            logger.warning(f"The starting model's data can't be replayed. {error}")
            guard.replays.remove(source)
            guard.replays_all = False
    return datasets

"""What is worth knowing about a data set before training on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from detection.boxes import box_iou
from detection.data.dataset import Dataset, class_counts
from detection.data.duplicates import nearest_duplicates
from detection.data.loading import load_dataset
from stereo.support.files import PathLike

FEW_OBJECTS = 20
TINY_PX = 3
_SHOWN = 3
_SAME_BOX_IOU = 0.95


@dataclass(frozen=True)
class Audit:
    images: dict[str, int]
    """By split, as are the next two."""
    clean_images: dict[str, int]
    objects: dict[str, dict[str, int]]
    leaks: list[tuple[str, str]]
    """Each validation or test image that has a near-duplicate in an earlier split, with that duplicate."""
    problems: dict[str, list[str]]
    """For each other kind of problem or repair, the places that have it."""

    @property
    def warnings(self) -> list[str]:
        """A line for each kind of problem, with its first few places."""
        leaks = {"near-duplicate across splits, which flatters scores": [" = ".join(pair) for pair in self.leaks]}
        return [
            f"{kind[0].upper()}{kind[1:]} ({len(places)}): {'; '.join(places[:_SHOWN])}"
            + ("; ..." if len(places) > _SHOWN else "")
            for kind, places in (leaks | self.problems).items()
            if places
        ]

    def summary(self) -> str:
        """The class balance as a table, then the warnings."""
        rows: list[tuple[str, dict[str, Any]]] = [("", {split: split for split in self.images})]
        rows += [("images", self.images), ("clean images", self.clean_images), *self.objects.items()]
        width = max(len(name) for name, _ in rows)
        table = [f"{name:<{width}}" + "".join(f"{value:>8}" for value in row.values()) for name, row in rows]
        return "\n".join([*table, "", *(self.warnings or ["No problems found."])])


def _doubtful_boxes(dataset: Dataset) -> dict[str, list[str]]:
    tiny, contested = [], []
    for sample in (*dataset.train, *dataset.val, *dataset.test):
        for box in sample.xyxy[(sample.xyxy[:, 2:] - sample.xyxy[:, :2]).min(axis=1) < TINY_PX]:
            tiny.append(f"{sample.path} at ({box[0]:.0f}, {box[1]:.0f})")
        same = (box_iou(sample.xyxy, sample.xyxy) > _SAME_BOX_IOU) & (sample.class_ids[:, None] < sample.class_ids)
        for pair in np.argwhere(same):
            contested.append(f"{sample.path} as {' and '.join(dataset.class_names[i] for i in sample.class_ids[pair])}")
    return {f"box thinner than {TINY_PX} px": tiny, "one box with two classes": contested}


def audit(data: Dataset | PathLike) -> Audit:
    """Count a data set's classes, and find its doubtful boxes and the images that leak between its splits."""
    dataset = data if isinstance(data, Dataset) else load_dataset(data)
    splits = {name: samples for name, samples in dataset.splits.items() if samples or name != "test"}
    counts = {name: class_counts(samples, len(dataset.class_names)).tolist() for name, samples in splits.items()}
    objects = {name: {split: counts[split][i] for split in splits} for i, name in enumerate(dataset.class_names)}

    leaks = []
    for later, earlier in ((dataset.val, dataset.train), (dataset.test, dataset.train + dataset.val)):
        twins = zip(later, nearest_duplicates(later, earlier).tolist(), strict=True)
        leaks += [(str(sample.path), str(earlier[twin].path)) for sample, twin in twins if twin >= 0]
    trained_on = {sample.group for sample in dataset.train}
    problems = {
        "recording in training and in another split, which flatters scores": sorted(
            {sample.group for sample in dataset.val + dataset.test if sample.group and sample.group in trained_on}
        ),
        f"class with fewer than {FEW_OBJECTS} training objects": [
            f"{name} ({row['train']})" for name, row in objects.items() if row["train"] < FEW_OBJECTS
        ],
        "class that the validation split lacks": [n for n, row in objects.items() if row["train"] and not row["val"]],
        **_doubtful_boxes(dataset),
        **dataset.repairs,
    }
    return Audit(
        {name: len(samples) for name, samples in splits.items()},
        {name: sum(not len(sample.xyxy) for sample in samples) for name, samples in splits.items()},
        objects,
        leaks,
        {kind: places for kind, places in problems.items() if places},
    )

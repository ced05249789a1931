"""What a model's card takes from held-out images: a score threshold for each class, and the error of its boxes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import bdtr

from detection.data.dataset import Sample, class_counts
from detection.detections import Detections
from detection.evaluation.matching import match_all
from stereo.support.errors import InputError

DEFAULT_THRESHOLD = 0.25
MIN_IMAGES = 10
"""Fewer images of a class say more about themselves than about the model."""
CONFIDENCE = 0.95
"""How sure it must be that a recall holds on new images, to vouch for it."""
_LOWEST, _LOWEST_UNTUNED = 0.02, 0.05
"""Below these, nearly every box is a false alarm. It takes images enough to go below the second."""
_CANDIDATES = np.linspace(_LOWEST, 0.95, 94)
_NEAR_BEST_F1 = 0.01
_LEAST_HITS, _MOST_BOXES_AN_OBJECT = 3, 10
"""With fewer hits, or more boxes, a model that has learnt nothing does as well by chance."""


class RecallGoal(BaseModel):
    """What became of a least recall that was asked for."""

    asked: float
    found: int
    """How many of the class's objects reach the threshold."""
    verdict: Literal["vouched", "unproven", "unreachable"]


class Threshold(BaseModel):
    """A class's threshold, with the objects and images of that class that it was chosen on."""

    value: float
    basis: Literal["tuned", "safe", "kept", "recall"]
    """For the best F1; with too few images for that, a low one or the model's former one; or lowered for `goal`."""
    objects: int
    images: int
    goal: RecallGoal | None = None

    def __str__(self) -> str:
        if not self.objects:
            return f"{self.value:g}, {self.basis}, with no object to choose by"
        if self.basis in ("safe", "kept") and self.images >= MIN_IMAGES:
            return f"{self.value:g}, {self.basis}, as none of {self.objects} objects was found"
        seen = f"{self.objects} object(s) in {self.images} image(s)"
        reason = {"tuned": "tuned on", "safe": "safe, with only", "kept": "kept, with only", "recall": "for recall, on"}
        return f"{self.value:g}, {reason[self.basis]} {seen}"

    def doubt(self, name: str) -> str | None:
        """Why the recall that was asked for can't be promised, if it can't."""
        if self.goal is None or self.goal.verdict == "vouched":
            return None
        asked, found = self.goal.asked, f"{self.goal.found} of the {self.objects}"
        if self.goal.verdict == "unreachable":
            return (
                f"The model can't reach a recall of {100 * asked:g}% for {name!r}: at any usable threshold it finds "
                f"at most {found} that were checked. Label more of them, or train for longer or at a larger size."
            )
        return (
            f"The data can't vouch for a recall of {100 * asked:g}% for {name!r}: the model finds {found} that were "
            f"checked, but that takes {objects_to_vouch(asked, self.objects - self.goal.found)} with no more misses. "
            "Check it on more labelled images."
        )


def _vouches(recall: float, objects: int, misses: int) -> bool:
    """Whether a model with a lower recall would seldom miss so few."""
    return bool(misses < objects and bdtr(misses, objects, 1 - recall) <= 1 - CONFIDENCE)


def objects_to_vouch(recall: float, misses: int = 0) -> int:
    """The fewest objects that prove a recall, with so many of them missed."""
    objects = math.ceil(math.log(1 - CONFIDENCE) / math.log(recall))
    while not _vouches(recall, objects, misses):
        objects += 1 + objects // 1000
    return objects


@dataclass(frozen=True, eq=False)
class Evidence:
    """One class's detections on some images, made with a very low threshold."""

    scores: NDArray[np.float32]
    correct: NDArray[np.bool_]
    objects: int
    images: int

    def found(self, threshold: float) -> int:
        return int((self.scores[self.correct] >= np.float32(threshold)).sum())

    def best_threshold(self) -> float | None:
        """The middle of the thresholds whose F1 is near the best. The very best is mostly luck on a small set."""
        found, kept = (
            len(values) - np.searchsorted(np.sort(values), _CANDIDATES)
            for values in (self.scores[self.correct], self.scores)
        )
        if not found.any():
            return None
        f1 = 2 * found / (kept + self.objects)
        good = _CANDIDATES[f1 >= f1.max() - _NEAR_BEST_F1]
        return round(float(good[len(good) // 2]), 2)

    def threshold(self, current: float | None = None, in_training: "Evidence | None" = None) -> Threshold:
        """The threshold for the best F1, if the images are enough to tell.

        Too few may lower the default, but never raise it, as a miss costs more than a false alarm. So may the training
        images: a class that scores low even on those would never be reported.
        """
        best, chosen = self.best_threshold(), partial(Threshold, objects=self.objects, images=self.images)
        if best and self.images >= MIN_IMAGES:
            return chosen(value=best, basis="tuned")
        if current is not None:
            return chosen(value=current, basis="kept")
        return chosen(value=min(each._lowered() for each in (self, in_training) if each), basis="safe")

    def _lowered(self) -> float:
        """The default, or a lower threshold that suits these images by more than chance."""
        lower = max(self.best_threshold() or DEFAULT_THRESHOLD, _LOWEST_UNTUNED)
        floods = np.count_nonzero(self.scores >= lower) > _MOST_BOXES_AN_OBJECT * self.objects
        return DEFAULT_THRESHOLD if floods or self.found(lower) < _LEAST_HITS else min(lower, DEFAULT_THRESHOLD)

    def for_recall(self, threshold: Threshold, recall: float) -> Threshold:
        """Lower a threshold until the recall is proven, or else until every object that can be found is."""
        reached = np.sort(self.scores[self.correct & (self.scores >= _LOWEST)])[::-1].tolist()
        proofs = (
            score for found, score in enumerate(reached, 1) if _vouches(recall, self.objects, self.objects - found)
        )
        proven = next(proofs, None)
        value = min(threshold.value, math.floor(1000 * (proven or min(reached, default=1))) / 1000)
        found = self.found(value)
        verdict = "vouched" if proven else "unproven" if found >= recall * self.objects else "unreachable"
        basis = "recall" if value < threshold.value else threshold.basis
        goal = RecallGoal(asked=recall, found=found, verdict=verdict)  # type: ignore[arg-type]
        return threshold.model_copy(update={"value": value, "basis": basis, "goal": goal})


def image_counts(samples: Sequence[Sample], classes: int) -> NDArray[np.int64]:
    """How many of the samples show each class."""
    return class_counts([replace(sample, class_ids=np.unique(sample.class_ids)) for sample in samples], classes)


def gather_evidence(samples: Sequence[Sample], detections: Sequence[Detections], classes: int) -> list[Evidence]:
    matches = match_all(samples, detections)
    counts = zip(class_counts(samples, classes).tolist(), image_counts(samples, classes).tolist(), strict=True)
    owns = (matches.seen.class_ids == class_id for class_id in range(classes))
    return [Evidence(matches.seen.scores[own], matches.correct[own], *n) for own, n in zip(owns, counts, strict=True)]


def check_recall_goals(min_recall: Mapping[str, float], class_names: Sequence[str]) -> None:
    for name, recall in min_recall.items():
        if name not in class_names:
            raise InputError(f"There is no class {name!r} to set a recall for. Choose from {', '.join(class_names)}.")
        if not 0 < recall < 1:
            raise InputError(f"The recall for {name!r} must lie between 0 and 1, as in 0.95, not at {recall}.")


def settle_thresholds(
    evidence: Sequence[Evidence],
    class_names: Sequence[str],
    current: Mapping[str, float],
    min_recall: Mapping[str, float],
    in_training: Sequence[Evidence] = (),
) -> dict[str, Threshold]:
    """Each class's threshold, with what it rests on."""
    thresholds = {}
    for class_id, (name, own) in enumerate(zip(class_names, evidence, strict=True)):
        threshold = own.threshold(current.get(name), in_training[class_id] if in_training else None)
        thresholds[name] = own.for_recall(threshold, min_recall[name]) if name in min_recall else threshold
    return thresholds


def choose_thresholds(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    class_names: Sequence[str],
    current: Sequence[float] = (),
) -> tuple[float, ...]:
    """The threshold that gives each class its best F1, from detections made with a very low one.

    Args:
        current: Thresholds that classes in fewer than ten images keep. Without them, those get 0.25 or less.
    """
    evidence = gather_evidence(samples, detections, len(class_names))
    settled = settle_thresholds(evidence, class_names, dict(zip(class_names, current, strict=False)), {})
    return tuple(threshold.value for threshold in settled.values())


def box_error(samples: Sequence[Sample], detections: Sequence[Detections]) -> float | None:
    """The RMS error of a correct box's edges, as a share of the true box's side. None if no box is correct."""
    matches = match_all(samples, detections)
    if not matches.correct.any():
        return None
    found, truth = matches.seen.xyxy[matches.correct], matches.true_xyxy[matches.correct]
    return float(np.sqrt(np.mean(((found - truth) / np.tile(truth[:, 2:] - truth[:, :2], 2)) ** 2)))

"""What an int8 export loses, on images that the model has never seen.

Training images would hide the loss: the model is so sure of them that rounding changes few answers.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from detection.data.dataset import Dataset, Sample
from detection.data.splitting import split_samples
from detection.evaluation.coco import LOWEST_SCORE, coco_metrics, mask_metrics
from detection.evaluation.matching import match_objects, reaching
from detection.inference.detector import Detector
from stereo.support.errors import InputError
from stereo.support.progress import progress

logger = logging.getLogger(__name__)

CHECK_IMAGES = 300
FEW_OBJECTS = 50
# Rounding tips some objects over the threshold and others under it. Chance explains a difference of this many sigmas.
_CHANCE_SIGMAS = 2


def shuffled(samples: Sequence[Sample]) -> list[Sample]:
    return [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]


def calibration_and_check(dataset: Dataset) -> tuple[list[Sample], list[Sample]]:
    """The training and the validation images. A set that is all for validation is halved."""
    calibration, check = (dataset.train, dataset.val) if dataset.train else split_samples(dataset.val, 0.5)
    checked = sorted(shuffled(check), key=lambda sample: not len(sample.xyxy))[:CHECK_IMAGES]
    objects = sum(len(sample.xyxy) for sample in checked)
    if not objects:
        raise InputError(
            "No validation image has a labelled object, so int8 can't be checked. "
            "Give labelled images that the model has not learnt from with --data (data= in Python)."
        )
    if objects < FEW_OBJECTS:
        logger.warning("Only %d objects check this export, which can hide a loss. Give more with --data.", objects)
    return shuffled(calibration), checked


@dataclass(frozen=True, eq=False)
class Accuracy:
    map50: float
    mask_map50: float | None
    found: NDArray[np.bool_]
    """For each object, whether it is found at the saved thresholds. Lower scores all round would leave mAP as it is."""

    @classmethod
    def measure(cls, detector: Detector, samples: Sequence[Sample]) -> Self:
        seen = [detector(sample.read(), min_score=LOWEST_SCORE) for sample in progress(samples, "Checking")]
        found = [
            np.isin(np.arange(len(sample.xyxy)), match_objects(sample, reported))
            for sample, reported in zip(samples, reaching(seen, detector.card.thresholds), strict=True)
        ]
        masks = mask_metrics(samples, seen, detector.class_names)
        return cls(
            coco_metrics(samples, seen, detector.class_names).map50,
            masks.map50 if masks else None,
            np.concatenate(found),
        )

    def figures(self, prefix: str = "") -> dict[str, float | None]:
        figures = {"map50": self.map50, "mask_map50": self.mask_map50, "recall": float(self.found.mean())}
        return {prefix + name: value for name, value in figures.items()}

    def worst_loss(self, reference: Self) -> tuple[float, str]:
        """The most that is lost against `reference`, from 0 to 1, and of what."""
        chance = _CHANCE_SIGMAS * math.sqrt(np.count_nonzero(self.found != reference.found)) / len(self.found)
        return max(
            (reference.map50 - self.map50, "mAP50"),
            ((reference.mask_map50 or 0) - (self.mask_map50 or 0), "mask mAP50"),
            (float(reference.found.mean() - self.found.mean()) - chance, "recall beyond chance"),
        )

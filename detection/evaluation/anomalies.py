"""The results of a model of good photos on sound and faulty ones."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.data.masks import MarkedPhoto
from detection.data.preprocessing import resize, scaled_size
from detection.evaluation.mistakes import PICTURES_OF_A_KIND
from detection.evaluation.overlap import RegionOverlap
from detection.evaluation.results import EVALUATION_VERSION
from detection.evaluation.scores import area_under, roc_curve, wilson_interval
from detection.inference.detector import Detector
from detection.inference.drawing import draw_detections, draw_heat, draw_mask
from stereo.formats.images import read_image, to_rgb8, write_image
from stereo.support.progress import progress

_PICTURE_SIDE = 640
_HEAT_RANGE = (0.6, 1.3)
_LABELLED = (90, 220, 90)


def _share(flagged: NDArray[np.bool_]) -> tuple[float | None, tuple[float, float] | None]:
    return (float(flagged.mean()), wilson_interval(int(flagged.sum()), len(flagged))) if len(flagged) else (None, None)


@dataclass(frozen=True, eq=False)
class AnomalyEvaluation:
    """A figure is None where the photos can't give it."""

    photos: Sequence[MarkedPhoto]
    faulty: NDArray[np.bool_]
    scores: NDArray[np.float64]
    """For each photo. It is flagged above 1."""
    pixel_aupro: float | None
    runtime: str
    ms_per_image: float

    @classmethod
    def measure(cls, detector: Detector, photos: Sequence[MarkedPhoto]) -> Self:
        overlap, faulty, scores, times_s = RegionOverlap(), [], [], []
        for photo in progress(photos, "Evaluating"):
            image = read_image(photo.path, upright=True)
            mask = photo.read_mask((image.shape[1], image.shape[0]))
            started = time.perf_counter()
            seen = detector(image)
            times_s.append(time.perf_counter() - started)
            faulty.append(mask is None or mask.any())
            scores.append(seen.anomaly_score)
            if mask is not None and seen.anomaly_map is not None:
                overlap.add(seen.anomaly_map, mask)
        return cls(photos, np.array(faulty), np.array(scores), overlap.area, detector.runtime, 1000 * median(times_s))

    @property
    def image_auroc(self) -> float | None:
        """The chance that a faulty photo outscores a sound one."""
        curve = roc_curve(self.scores, self.faulty)
        return None if curve is None else area_under(curve)

    @property
    def recall(self) -> float | None:
        """The share of the faulty photos that are flagged."""
        return _share(self.scores[self.faulty] > 1)[0]

    @property
    def false_alarm_rate(self) -> float | None:
        """The share of the sound photos that are flagged."""
        return _share(self.scores[~self.faulty] > 1)[0]

    def to_json(self) -> dict[str, Any]:
        return {
            "version": EVALUATION_VERSION,
            "images": len(self.photos),
            "faulty_images": int(self.faulty.sum()),
            "image_auroc": self.image_auroc,
            "pixel_aupro": self.pixel_aupro,
            "recall": self.recall,
            "recall_interval": _share(self.scores[self.faulty] > 1)[1],
            "false_alarm_rate": self.false_alarm_rate,
            "false_alarm_interval": _share(self.scores[~self.faulty] > 1)[1],
            "runtime": self.runtime,
            "ms_per_image": self.ms_per_image,
            "scores": {str(photo.path): float(score) for photo, score in zip(self.photos, self.scores, strict=True)},
        }

    def summary(self) -> str:
        areas = {"Image AUROC": self.image_auroc, "Pixel AUPRO": self.pixel_aupro}
        lines = [f"{name}: {'-' if area is None else f'{100 * area:.1f}'}" for name, area in areas.items()]
        for kind, members in (("faulty", self.faulty), ("sound", ~self.faulty)):
            flagged = self.scores[members] > 1
            share, interval = _share(flagged)
            if interval:
                lines.append(
                    f"Flagged {flagged.sum()} of {len(flagged)} {kind} photos: {share:.1%} "
                    f"(95% interval: {interval[0]:.1%} to {interval[1]:.1%})."
                )
        return "\n".join([*lines, f"{self.ms_per_image:.1f} ms an image on {self.runtime}."])


def _picture(detector: Detector, photo: MarkedPhoto) -> NDArray[np.uint8]:
    """The photo with what was found and what was labelled, and beside it its heat map."""
    image = read_image(photo.path, upright=True)
    size, seen = (image.shape[1], image.shape[0]), detector(image)
    assert seen.anomaly_map is not None
    colour, shown = to_rgb8(image, detector.card.bit_depth), scaled_size(size, _PICTURE_SIDE / max(size))
    drawn = draw_detections(colour, seen)
    if (mask := photo.read_mask(size)) is not None:
        draw_mask(drawn, mask, _LABELLED)
    heat = np.interp(cv2.resize(seen.anomaly_map, shown), _HEAT_RANGE, (0, 1)).astype(np.float32)
    return np.hstack([resize(drawn, shown), draw_heat(resize(colour, shown), heat)])


def write_anomaly_mistakes(detector: Detector, evaluation: AnomalyEvaluation, folder: Path) -> None:
    rising = np.argsort(evaluation.scores)
    wrong = (evaluation.scores > 1) != evaluation.faulty
    for kind, ranked, faulty in (("false-alarm", rising[::-1], False), ("missed", rising, True)):
        worst = [index for index in ranked if wrong[index] and evaluation.faulty[index] == faulty]
        for rank, photo in enumerate((evaluation.photos[index] for index in worst[:PICTURES_OF_A_KIND]), 1):
            write_image(folder / f"{kind}-{rank}-{photo.path.stem}.jpg", _picture(detector, photo))

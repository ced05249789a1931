"""Average precision by COCO's rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detection.data.dataset import Sample
from detection.data.labels.json_formats import coco_annotations
from detection.detections import Detections
from stereo.support.extras import needs_extra

LOWEST_SCORE = 0.001
"""Average precision needs every detection that could matter, however weak."""
SIZES = ("all", "small", "medium", "large")
"""COCO's ranges of area in image pixels: any, under 32², up to 96², and above."""


@dataclass(frozen=True, eq=False)
class CocoMetrics:
    """Figures run from 0 to 1, and are NaN where there is no object to find."""

    class_names: tuple[str, ...]
    precision: NDArray[np.float64]
    """(10 IoUs from 0.5 to 0.95, 101 recalls, classes, sizes)."""

    def average(self, *, strict: bool, name: str | None = None, size: str = "all") -> float:
        """Average precision of one class or of all, at IoU 0.5 or, if `strict`, over 0.5 to 0.95."""
        classes = slice(None) if name is None else self.class_names.index(name)
        chosen = self.precision[: None if strict else 1, :, classes, SIZES.index(size)]
        return float(np.nanmean(chosen)) if np.isfinite(chosen).any() else np.nan

    @property
    def map50(self) -> float:
        return self.average(strict=False)

    @property
    def map50_95(self) -> float:
        return self.average(strict=True)

    @property
    def ap50(self) -> dict[str, float]:
        return {name: self.average(strict=False, name=name) for name in self.class_names}


def coco_metrics(
    samples: Sequence[Sample], detections: Sequence[Detections], class_names: Sequence[str]
) -> CocoMetrics:
    """Score one set of detections for each sample, both in the image's own pixels."""
    with needs_extra("deploy"):
        from faster_coco_eval import COCO, COCOeval_faster

    truths, found = [], []
    for image_id, (sample, seen) in enumerate(zip(samples, detections, strict=True), 1):
        truths += coco_annotations(image_id, sample.xyxy, sample.class_ids)
        found += coco_annotations(image_id, seen.xyxy, seen.class_ids, seen.scores)

    def collection(annotations: list[dict[str, Any]]) -> Any:
        return COCO(
            {
                "images": [{"id": index + 1} for index in range(len(samples))],
                "categories": [{"id": index, "name": name} for index, name in enumerate(class_names, 1)],
                "annotations": [row | {"id": index} for index, row in enumerate(annotations, 1)],
            }
        )

    evaluator = COCOeval_faster(collection(truths), collection(found), "bbox", print_function=lambda *_: None)
    # COCO counts 100 boxes of a class in an image. A large photo can hold more, and none may go unscored.
    evaluator.params.maxDets = [max([100, *(2 * len(sample.xyxy) for sample in samples)])]
    evaluator.evaluate()
    evaluator.accumulate()
    precision = np.asarray(evaluator.eval["precision"], np.float64)[..., -1]
    return CocoMetrics(tuple(class_names), np.where(precision < 0, np.nan, precision))

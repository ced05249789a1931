"""Average precision by COCO's rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from detection.data.dataset import Sample
from detection.data.labels.json_formats import coco_annotations
from detection.detections import Detections
from detection.patches import Patch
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
    truths, found = [], []
    for image_id, (sample, seen) in enumerate(zip(samples, detections, strict=True), 1):
        truths += coco_annotations(image_id, sample.xyxy, sample.class_ids)
        found += coco_annotations(image_id, seen.xyxy, seen.class_ids, seen.scores)
    return _evaluated(samples, truths, found, class_names, "bbox")


def mask_metrics(
    samples: Sequence[Sample], detections: Sequence[Detections], class_names: Sequence[str]
) -> CocoMetrics | None:
    """The same by the overlap of masks. None unless both the labels and the detector have outlines.

    An object that has only a box is ignored, with whatever is found in it. Sizes stay those of the boxes.
    """
    if not any(sample.outlines for sample in samples) or all(seen.outlines is None for seen in detections):
        return None

    def mask(patch: Patch) -> dict[str, Any]:
        return {"segmentation": {"size": list(patch.shape), "counts": patch.runs()}}

    truths, found = [], []
    for image_id, (sample, seen) in enumerate(zip(samples, detections, strict=True), 1):
        rows = coco_annotations(image_id, sample.xyxy, sample.class_ids)
        for row, box, patch in zip(rows, sample.xyxy, sample.read_outlines(), strict=True):
            filled = patch or Patch.fill(box[[[0, 1], [2, 1], [2, 3], [0, 3]]], sample.size)
            truths.append(row | mask(filled) | {"iscrowd": int(patch is None)})
        rows = coco_annotations(image_id, seen.xyxy, seen.class_ids, seen.scores)
        found += [
            row | mask(each) for row, each in zip(rows, seen.outlines or (), strict=False) if isinstance(each, Patch)
        ]
    return _evaluated(samples, truths, found, class_names, "segm")


def _evaluated(
    samples: Sequence[Sample],
    truths: list[dict[str, Any]],
    found: list[dict[str, Any]],
    class_names: Sequence[str],
    kind: Literal["bbox", "segm"],
) -> CocoMetrics:
    with needs_extra("deploy"):
        from faster_coco_eval import COCO, COCOeval_faster

    def collection(annotations: list[dict[str, Any]]) -> Any:
        return COCO(
            {
                "images": [{"id": i, "width": s.size[0], "height": s.size[1]} for i, s in enumerate(samples, 1)],
                "categories": [{"id": index, "name": name} for index, name in enumerate(class_names, 1)],
                "annotations": [row | {"id": index} for index, row in enumerate(annotations, 1)],
            }
        )

    evaluator = COCOeval_faster(collection(truths), collection(found), kind, print_function=lambda *_: None)
    # COCO counts 100 boxes of a class in an image. A large photo can hold more, and none may go unscored.
    evaluator.params.maxDets = [max([100, *(2 * len(sample.xyxy) for sample in samples)])]
    evaluator.evaluate()
    evaluator.accumulate()
    precision = np.asarray(evaluator.eval["precision"], np.float64)[..., -1]
    return CocoMetrics(tuple(class_names), np.where(precision < 0, np.nan, precision))

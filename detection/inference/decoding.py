"""From the network's output to boxes. Every runtime shares this."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from detection.boxes import Boxes
from detection.detections import Detections

SAME_OBJECT_IOU = 0.6
MAX_CANDIDATES = 3000
MAX_DETECTIONS = 300
"""For one pass of the network. A tiled image can give this many a tile."""


def suppress_overlaps(
    xyxy: Boxes, scores: NDArray[np.float32], class_ids: NDArray[np.int64], iou: float = SAME_OBJECT_IOU
) -> NDArray[np.intp]:
    """Non-maximum suppression within each class. Returns the indices to keep, best first."""
    xywh = np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], axis=1, dtype=np.float64)
    xywh[:, 0] += class_ids * (np.ptp(xyxy) + 1.0 if len(xyxy) else 0)  # Classes lie side by side, and never meet.
    return np.asarray(cv2.dnn.NMSBoxes(xywh, scores, 0.0, iou), np.intp)  # type: ignore[arg-type]


def decode(xyxy: Boxes, scores: NDArray[np.float32], class_names: Sequence[str], min_scores: ArrayLike) -> Detections:
    """Keep the best box of each object, best first.

    Args:
        xyxy: (4, anchors) boxes. The result is in the same pixels.
        scores: (classes, anchors), from 0 to 1.
        min_scores: One threshold, or one for each class.
    """
    passed = np.flatnonzero(scores >= np.asarray(min_scores, np.float32).reshape(-1, 1))
    passed_scores = scores.ravel()[passed]
    if len(passed) > MAX_CANDIDATES:
        best = np.argpartition(passed_scores, -MAX_CANDIDATES)[-MAX_CANDIDATES:]
        passed, passed_scores = passed[best], passed_scores[best]
    class_ids, anchors = np.divmod(passed, scores.shape[1])
    boxes = xyxy[:, anchors].T
    kept = suppress_overlaps(boxes, passed_scores, class_ids)[:MAX_DETECTIONS]
    class_ids = class_ids[kept]
    return Detections(boxes[kept], passed_scores[kept], class_ids, tuple(class_names[i] for i in class_ids.tolist()))

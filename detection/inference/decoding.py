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


def decode(
    xyxy: Boxes, scores: NDArray[np.float32], class_names: Sequence[str], min_scores: ArrayLike
) -> tuple[Detections, NDArray[np.intp]]:
    """Keep the best box of each object, best first, and give the cell of each.

    Args:
        xyxy: (4, cells) boxes. The result is in the same pixels.
        scores: (classes, cells), from 0 to 1.
        min_scores: One threshold, or one for each class.
    """
    # A cell shows one object, so only its likeliest class counts.
    best, thresholds = scores.max(axis=0), np.broadcast_to(np.asarray(min_scores, np.float32), len(scores))
    cells = np.flatnonzero(best >= thresholds.min())
    if len(cells) > MAX_CANDIDATES:
        cells = cells[np.argpartition(best[cells], -MAX_CANDIDATES)[-MAX_CANDIDATES:]]
    class_ids = scores[:, cells].argmax(axis=0)
    passed = best[cells] >= thresholds[class_ids]
    cells, class_ids = cells[passed], class_ids[passed]
    boxes = xyxy[:, cells].T
    kept = suppress_overlaps(boxes, best[cells], class_ids)[:MAX_DETECTIONS]
    class_ids = class_ids[kept]
    names = tuple(class_names[i] for i in class_ids.tolist())
    return Detections(boxes[kept], best[cells[kept]], class_ids, names), cells[kept]

"""From how far each pixel departs to one outline for each change."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from detection.site.comparing.maps import Map, Mask, widened
from stereo.mapping import Keyframe

_FAINT = 0.5  # of the threshold: so much belongs to a change that it touches
_OF_PEAK = 0.15  # A strong change's blurred fringe is no part of it.
_GAP_PX = 4  # Pieces up to twice as far apart are one change.
_LEAST_SIDE_PX, _LEAST_PIXELS = 5, 5


@dataclass(frozen=True, eq=False)
class Region:
    """A change: its window in the keyframe, its pixels in that window, and how many thresholds it reaches."""

    window: tuple[slice, slice]
    mask: Mask
    peak: float


def find_regions(score: Map, view: Keyframe, min_size_m: float) -> Iterator[Region]:
    if score.max() < 1:
        return
    faint = score > _FAINT
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(widened(faint, _GAP_PX).view(np.uint8))
    for label in np.flatnonzero(np.bincount(labels[score >= 1]) >= _LEAST_PIXELS):
        left, top, width, height, _ = boxes[label]
        window = np.s_[top : top + height, left : left + width]
        own = np.where(labels[window] == label, score[window], 0)
        peak = float(own.max())
        mask = own > max(_FAINT, _OF_PEAK * peak)
        side_px = max(cv2.boundingRect(mask.view(np.uint8))[2:])
        m_per_px = view.baseline_m / float(np.median(view.surface_px[window][mask]))
        if side_px >= max(_LEAST_SIDE_PX, min_size_m / m_per_px):
            yield Region(window, mask, peak)

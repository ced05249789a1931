"""From how far each pixel departs to one outline for each change."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.site.comparing.maps import Map, Mask, square, widened
from stereo.mapping import Keyframe

_FAINT = 0.5  # of the threshold: so much belongs to a change that it touches
_OF_PEAK = 0.15  # A strong change's blurred fringe is no part of it.
_GAP_PX = 4  # Pieces up to twice as far apart are one change.
_THIN_PX, _THIN_GAP_PX = 5, 8
_REACH_PX, _VEIL_LEVELS = 10, 40
_OF_CONTRAST, _OVER_AROUND, _LEAST_TRACED = 0.35, 1.5, 0.2
_LEAST_SIDE_PX, _LEAST_PIXELS = 5, 3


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
    # A crack fades here and there, so thin pieces reach further for each other.
    thick = cv2.morphologyEx(faint.view(np.uint8), cv2.MORPH_OPEN, square(_THIN_PX)).view(bool)
    joined = widened(faint, _GAP_PX) | widened((score >= 1) & ~widened(thick, _GAP_PX), _THIN_GAP_PX)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(joined.view(np.uint8))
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


def traced(region: Region, now: NDArray[np.uint8], before: NDArray[np.uint8], judged: Mask) -> Region:
    """Redraw a change of look where its contrast with the baseline falls to a share of its own.

    The cues are blurred, and blind beside edges. So traced, a change keeps its size in another light.
    """
    rows, columns = (slice(max(side.start - _REACH_PX, 0), side.stop + _REACH_PX) for side in region.window)
    window, seed = (rows, columns), np.zeros_like(judged)
    seed[region.window] = region.mask
    seed = seed[window]
    around = judged[window] & ~widened(seed, 2)
    if not around.any():
        return region
    new, old = (np.log(image[window] + np.float32(_VEIL_LEVELS)) for image in (now, before))
    new -= np.median((new - old)[around], axis=0)
    contrast = np.maximum(new - cv2.dilate(old, square(3)), cv2.erode(old, square(3)) - new).max(axis=2)
    level = max(_OF_CONTRAST * np.percentile(contrast[seed], 90), _OVER_AROUND * np.percentile(contrast[around], 85))
    standing = (contrast > level) & judged[window]
    _, pieces = cv2.connectedComponents(widened(standing, 1).view(np.uint8))
    mask = standing & np.isin(pieces, pieces[standing & seed])
    return Region(window, mask, region.peak) if np.count_nonzero(mask & seed) > _LEAST_TRACED * seed.sum() else region

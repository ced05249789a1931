"""Whether videos started together. Cameras that share a view see things move at the same moments."""

from collections import deque

import cv2
import numpy as np

from stereo.formats.images import Image
from stereo.geometry.arrays import Floats

WINDOW_FRAMES = 1000
_MIN_OVERLAP = 30
_THUMBNAIL = (32, 24)
_MIN_CORRELATION = 0.8
_MIN_MISFIT_RATIO = 3
"""How many times worse the videos must fit as they are than when shifted."""


class Motion:
    """How much a video's picture has changed at each of its latest frames."""

    def __init__(self) -> None:
        self.changes: deque[float] = deque(maxlen=WINDOW_FRAMES)
        self._last: Image | None = None

    def add(self, image: Image) -> None:
        sampled = cv2.resize(image, [4 * side for side in _THUMBNAIL], interpolation=cv2.INTER_NEAREST)
        thumbnail = cv2.resize(sampled, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        if self._last is not None:
            self.changes.append(cv2.norm(thumbnail, self._last, cv2.NORM_L1))
        self._last = thumbnail


def _correlation(first: Floats, second: Floats, lag: int) -> float:
    first, second = first[max(0, -lag) : len(first) - max(0, lag)], second[max(0, lag) : len(second) - max(0, -lag)]
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1.0))


def find_lag(first: Motion, second: Motion) -> int | None:
    """By how many frames the second video shows things later. None unless the motion tells it clearly."""
    changes = np.array(first.changes), np.array(second.changes)
    reach = min(len(first.changes) // 2, len(first.changes) - _MIN_OVERLAP)
    if reach < 1:
        return None
    misfits = {lag: 1 - _correlation(*changes, lag) for lag in sorted(range(-reach, reach + 1), key=abs)}
    lag = min(misfits, key=misfits.__getitem__)
    if misfits[lag] > 1 - _MIN_CORRELATION:
        return None
    # Smooth motion fits almost as well a frame off, so a small misfit never counts.
    return lag if lag == 0 or misfits[0] > max(_MIN_MISFIT_RATIO * misfits[lag], 0.1) else None

"""AUPRO: how much of each defect a map covers, against how many sound pixels it flags (Bergmann and others, 2019)."""

import cv2
import numpy as np
from numpy.typing import NDArray

MAX_FALSE_SHARE = 0.3
_BINS = 8192


class RegionOverlap:
    """Collects maps as histograms, so that memory doesn't grow with the photos. Scores should lie around 1."""

    def __init__(self) -> None:
        self._sound, self._covered = np.zeros(_BINS), np.zeros(_BINS)

    def add(self, scores: NDArray[np.float32], mask: NDArray[np.bool_]) -> None:
        bins = (scores / (1 + scores) * (_BINS - 1)).astype(np.uint16)
        self._sound += np.bincount(bins[~mask], minlength=_BINS)
        if mask.any():
            _, regions, measures, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
            # A small defect counts as much as a large one.
            self._covered += np.bincount(
                bins[mask], 1 / measures[:, cv2.CC_STAT_AREA][regions[mask].astype(int)], _BINS
            )

    @property
    def area(self) -> float | None:
        """The mean overlap while up to 30% of the sound pixels are flagged, or None without both kinds of pixel."""
        if not (self._sound.any() and self._covered.any()):
            return None
        false, overlap = (np.r_[0, counts[::-1].cumsum() / counts.sum()] for counts in (self._sound, self._covered))
        within = false < MAX_FALSE_SHARE
        last = np.interp(MAX_FALSE_SHARE, false, overlap)
        area = np.trapezoid(np.r_[overlap[within], last], np.r_[false[within], MAX_FALSE_SHARE])
        return float(area / MAX_FALSE_SHARE)

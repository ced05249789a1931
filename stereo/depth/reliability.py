"""What a match's confidence, the probability of being within a pixel, says of the size of its error."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats

_FULL_MERIT_LOG_ODDS = 7.0


class Reliability(NamedTuple):
    """At rising confidences, what 68% of a matcher's errors lay within."""

    confidences: tuple[float, ...]
    sigmas_px: tuple[float, ...]

    def sigma_px(self, confidence: NDArray[np.float32]) -> NDArray[np.float32]:
        """Give what each match's error is within, 68 times in 100. NaN where the confidence is 0."""
        sigmas_px = np.interp(confidence, self.confidences, self.sigmas_px)
        return np.where(confidence > 0, sigmas_px, np.nan).astype(np.float32)

    def magnified(self, confidence: NDArray[np.float32], factor: float) -> NDArray[np.float32]:
        """Give the confidence of matches once their disparities, and so their errors, are `factor` times as large."""
        bends = np.union1d(self.confidences, self._confidence_at(np.divide(self.sigmas_px, factor)))
        magnified = self._confidence_at(factor * np.interp(bends, self.confidences, self.sigmas_px))
        return np.interp(confidence, (0, *bends), (0, *magnified)).astype(np.float32)

    def _confidence_at(self, sigmas_px: Floats) -> Floats:
        return np.interp(sigmas_px, self.sigmas_px[::-1], self.confidences[::-1])


SEMI_GLOBAL = Reliability(
    confidences=(0.47, 0.53, 0.61, 0.68, 0.77, 0.86, 0.93, 0.97, 0.99, 1.0),
    sigmas_px=(2.9, 1.85, 1.4, 1.0, 0.75, 0.56, 0.42, 0.31, 0.24, 0.17),
)
"""That of both presets, read from `benchmarks/depth/reliability.py --split tuning`."""


def merit(confidence: NDArray[np.float32]) -> NDArray[np.float32]:
    """Spread confidences evenly from 0, for a toss-up, to 1. Errors go on shrinking from 99% to 99.9%."""
    doubt = np.clip(1 - confidence, np.float32(1e-4), np.float32(0.5))
    return np.asarray(np.minimum(np.log(1 / doubt - 1) / np.float32(_FULL_MERIT_LOG_ODDS), 1), np.float32)

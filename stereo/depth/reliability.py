"""What a matcher's confidence says of its errors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Reliability(NamedTuple):
    """At rising confidences, how a matcher's disparities compared with the truth."""

    confidences: tuple[float, ...]
    shares_within_pixel: tuple[float, ...]
    sigmas_px: tuple[float, ...]  # what 68% of the errors lay within

    def probability(self, confidence: NDArray[np.float32]) -> NDArray[np.float32]:
        """Give the chance that each match is within a pixel of the truth. NaN where the confidence is 0."""
        return self._at(confidence, self.shares_within_pixel)

    def sigma_px(self, confidence: NDArray[np.float32]) -> NDArray[np.float32]:
        """Give what each match's error is within, 68 times in 100. NaN where the confidence is 0."""
        return self._at(confidence, self.sigmas_px)

    def _at(self, confidence: NDArray[np.float32], values: tuple[float, ...]) -> NDArray[np.float32]:
        return np.where(confidence > 0, np.interp(confidence, self.confidences, values), np.nan).astype(np.float32)


SEMI_GLOBAL = Reliability(
    confidences=(0.0, 0.125, 0.25, 0.45, 0.7, 0.9),
    shares_within_pixel=(0.53, 0.68, 0.78, 0.88, 0.97, 0.995),
    sigmas_px=(1.5, 1.0, 0.72, 0.5, 0.25, 0.16),
)
"""That of both presets, read from `benchmarks/depth/reliability.py --split tuning`."""

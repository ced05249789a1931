"""How much each corner counts, judged from the errors themselves."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stereo.geometry.arrays import Floats
from stereo.geometry.homography import row_medians

OUTLIER_SIGMAS = 6.0
LEAST_OUTLIER_PX = 0.3
LEAST_NOISE_PX = 1e-3
MEDIAN_SQUARED_ERROR = 2 * math.log(2)
"""The median of dx² + dy² for unit Gaussian noise."""


@dataclass(frozen=True, eq=False)
class Weights:
    """A corner's weight is its trust over its noise's variance."""

    trust: Floats
    """(C, V, N), from 1 down to 0 for outliers and unseen corners."""
    noise_px: Floats
    """The standard deviation of a coordinate, in a shape that broadcasts against `trust`."""

    @property
    def values(self) -> Floats:
        return self.trust / self.noise_px**2


Loss = Callable[[Floats], Weights]
"""Takes (C, V, N) squared errors."""


def noise_px(squared_errors: Floats) -> Floats:
    """Estimate a coordinate's standard deviation along the last axis, unmoved by outliers."""
    return np.maximum(np.sqrt(row_medians(squared_errors) / MEDIAN_SQUARED_ERROR), LEAST_NOISE_PX)


def image_noise_px(squared_errors: Floats) -> tuple[Floats, Floats]:
    """Estimate the noise of each image, (C, V), and of each camera's median image, (C, 1)."""
    by_image = noise_px(squared_errors)
    return by_image, np.nan_to_num(row_medians(by_image), nan=LEAST_NOISE_PX)[:, None]


def forgiving(squared_errors: Floats) -> Weights:
    """Cauchy's loss, for a rough start: every corner still pulls, but an image that fits badly pulls little."""
    by_image, by_camera = image_noise_px(squared_errors)
    noise = np.fmax(by_image, by_camera.max())[..., None]
    return Weights(np.fmax(1 / (1 + squared_errors / (3 * noise) ** 2), 0.0), noise)


def decisive(squared_errors: Floats) -> Weights:
    """Tukey's loss, for the end: outliers don't count at all. A blurred image counts less, and a sharp one no more."""
    noise = np.fmax(*image_noise_px(squared_errors))[..., None]
    return tukey(squared_errors, noise)


def tukey(squared_errors: Floats, noise: Floats) -> Weights:
    limit_px = np.maximum(OUTLIER_SIGMAS * noise, LEAST_OUTLIER_PX)
    return Weights(np.fmax(1 - squared_errors / limit_px**2, 0.0) ** 2, noise)


def least_squares(squared_errors: Floats) -> Weights:
    """Every corner counts alike."""
    noise = np.maximum(np.sqrt(np.nanmean(squared_errors, keepdims=True) / 2), LEAST_NOISE_PX)
    return Weights(1.0 - np.isnan(squared_errors), noise)

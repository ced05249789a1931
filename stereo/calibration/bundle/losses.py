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
    scale = 3 * np.fmax(by_image, by_camera.max())[..., None]
    return Weights(np.fmax(1 / (1 + squared_errors / scale**2), 0.0), np.fmax(by_image / 2, by_camera.max())[..., None])


def decisive(alone_px: Floats) -> Loss:
    """Make Tukey's loss, for the end: outliers don't count at all, and a view that fits badly counts less.

    A board that moves between two exposures leaves an error that could be laid on either camera, and weights taken
    from each image's own error would lay it all on one. So a view's excess is shared by its images.

    Args:
        alone_px: (C, V): each image's noise when fitted alone, which tells how sharp each camera is.
    """
    sharpness = np.fmax(row_medians(alone_px), LEAST_NOISE_PX)[:, None] ** 2

    def loss(squared_errors: Floats) -> Weights:
        by_image, by_camera = image_noise_px(squared_errors)
        seen = ~np.isnan(by_image)
        excess = np.nansum(by_image**2 - sharpness, axis=0) / np.maximum(seen.sum(axis=0), 1)
        usual = sharpness + max(float(np.median(excess[seen.any(axis=0)])), 0.0)
        # A bad view still shows its tilt well, so its weight falls with its error, not with the square of it.
        variance = np.sqrt(usual * np.maximum(sharpness + excess, usual))
        return Weights(tukey(squared_errors, np.fmax(by_image, by_camera)[..., None]), np.sqrt(variance)[..., None])

    return loss


def tukey(squared_errors: Floats, noise: Floats) -> Floats:
    """Give each corner's trust."""
    limit_px = np.maximum(OUTLIER_SIGMAS * noise, LEAST_OUTLIER_PX)
    return np.fmax(1 - squared_errors / limit_px**2, 0.0) ** 2


def least_squares(squared_errors: Floats) -> Weights:
    """Every corner counts alike."""
    noise = np.maximum(np.sqrt(np.nanmean(squared_errors, keepdims=True) / 2), LEAST_NOISE_PX)
    return Weights(1.0 - np.isnan(squared_errors), noise)

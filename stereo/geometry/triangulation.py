"""Points in space from their pixels in two or more cameras."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.geometry.arrays import Floats, as_vectors
from stereo.geometry.intersection import Fit, intersect
from stereo.geometry.rig import Rig
from stereo.geometry.uncertainty import position_covariance
from stereo.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Triangulation:
    """Points, with the evidence for each. All is NaN where fewer than two views meet in front of their cameras.

    Attributes:
        points_in_rig: (..., 3) metres.
        error_px: (...): the RMS distance from a point's projections to its pixels, over the views used.
        used: For each camera, (...): whether its view counted. It didn't if it was missing, or dropped as wrong.
        noise_px: The standard deviation of a pixel coordinate that `covariance` assumes.
    """

    points_in_rig: Floats
    error_px: Floats
    used: Mapping[str, NDArray[np.bool_]]
    rig: Rig
    noise_px: float

    @cached_property
    def covariance(self) -> Floats:
        """(..., 3, 3) in m², from the pixels' noise and, where the rig knows it, the calibration's uncertainty."""
        used = np.stack(list(self.used.values()), axis=-1)
        covariance = np.full((*self.points_in_rig.shape, 3), np.nan)
        for views in np.unique(used[used.any(axis=-1)], axis=0):
            alike = (used == views).all(axis=-1)
            names = [name for name, counted in zip(self.used, views, strict=True) if counted]
            covariance[alike] = position_covariance(
                self.rig, self.points_in_rig[alike], noise_px=self.noise_px, cameras=names
            )
        return covariance


def triangulate(
    rig: Rig, pixels: Mapping[str, ArrayLike], *, noise_px: float = 0.3, max_error_px: float = 2.0
) -> Triangulation:
    """Solve the 2N collinearity equations of each point by least squares, then minimise its reprojection error.

    Args:
        pixels: For each of two or more cameras, (..., 2) raw pixels; NaN where it didn't see the point.
        noise_px: The standard deviation of a pixel coordinate, for the covariance.
        max_error_px: While a view misses by more than this and three or more remain, the one without which the rest
            agree best is dropped. Two views always give their point, and `error_px` shows how they disagree.
    """
    if unknown := [name for name in pixels if name not in rig]:
        raise InputError(f"The rig has no camera {unknown[0]!r}. It has {', '.join(rig)}.")
    views = [as_vectors(values, 2, f"The pixels of {name!r}") for name, values in pixels.items()]
    if len(views) < 2 or len({view.shape for view in views}) > 1:
        shapes = {name: view.shape for name, view in zip(pixels, views, strict=True)}
        raise InputError(f"Give pixels of one shape from two or more cameras, with NaN where unseen, not {shapes}.")
    shape = views[0].shape[:-1]
    views = [view.reshape(-1, 2) for view in views]
    lenses = np.array([rig[name].intrinsics for name in pixels])
    poses = np.array([rig[name].camera_from_rig.matrix.ravel() for name in pixels])
    fit = intersect(lenses, poses, views, max_error_px)
    for _ in range(len(views) - 2):
        _drop_a_wrong_view(lenses, poses, views, fit, max_error_px)
    found = ~np.isnan(fit.error_px)
    used = {name: (seen & found).reshape(shape) for name, seen in zip(pixels, fit.seen, strict=True)}
    return Triangulation(fit.points.reshape(*shape, 3), fit.error_px.reshape(shape), used, rig, noise_px)


def _drop_a_wrong_view(lenses: Floats, poses: Floats, views: Sequence[Floats], fit: Fit, max_error_px: float) -> None:
    """Refit, in place, each point that a view misses, without the view that it is best off without."""
    doubtful = np.flatnonzero(fit.missed & (fit.seen.sum(axis=0) > 2))
    seen = fit.seen[:, doubtful]
    pixels = [np.where(row[:, None], view[doubtful], np.nan) for row, view in zip(seen, views, strict=True)]
    least_px = np.full(len(doubtful), np.inf)
    for view in range(len(views)):
        without = [*pixels[:view], np.full_like(pixels[view], np.nan), *pixels[view + 1 :]]
        trial = intersect(lenses, poses, without, max_error_px)
        error_px = np.nan_to_num(trial.error_px, nan=np.inf)
        better = seen[view] & (error_px <= least_px)
        least_px[better] = error_px[better]
        at = doubtful[better]
        fit.points[at], fit.seen[:, at] = trial.points[better], trial.seen[:, better]
        fit.error_px[at], fit.missed[at] = trial.error_px[better], trial.missed[better]

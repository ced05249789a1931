"""Points in space from their pixels in two or more cameras."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.geometry.arrays import Floats, as_vectors
from stereo.geometry.intersection import intersect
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
    stacked = np.stack([view.reshape(-1, 2) for view in views])
    lenses = np.array([rig[name].intrinsics for name in pixels])
    poses = np.array([rig[name].camera_from_rig.matrix[:3].ravel() for name in pixels])
    fit = _fit(lenses, poses, stacked)
    for _ in range(len(views) - 2):
        _drop_a_wrong_view(lenses, poses, stacked, fit, max_error_px)
    used = fit.seen & (fit.squares < np.inf)
    with np.errstate(divide="ignore"):
        error_px = np.sqrt(fit.squares / used.sum(axis=0, dtype=np.uint16), out=fit.worst)
    error_px[error_px == np.inf] = np.nan
    used_by_name = {name: row.reshape(shape) for name, row in zip(pixels, used, strict=True)}
    return Triangulation(fit.points.reshape(*shape, 3), error_px.reshape(shape), used_by_name, rig, noise_px)


class _Fit(NamedTuple):
    points: Floats
    squares: Floats
    worst: Floats
    seen: NDArray[np.bool_]


def _fit(lenses: Floats, poses: Floats, pixels: Floats) -> _Fit:
    count = pixels.shape[1]
    fit = _Fit(np.empty((count, 3)), np.empty(count), np.empty(count), np.empty(pixels.shape[:2], bool))
    intersect(lenses, poses, np.ascontiguousarray(pixels), *fit)
    return fit


def _drop_a_wrong_view(lenses: Floats, poses: Floats, pixels: Floats, fit: _Fit, max_error_px: float) -> None:
    """Refit, in place, each point that a view misses, without the view that it is best off without."""
    doubtful = np.flatnonzero((fit.worst > max_error_px**2) & (fit.seen.sum(axis=0) > 2))
    seen = fit.seen[:, doubtful]
    fit.squares[doubtful] = np.inf
    for view in range(len(lenses)):
        trial = _fit(
            lenses,
            poses,
            np.where((seen & (np.arange(len(lenses)) != view)[:, None])[..., None], pixels[:, doubtful], np.nan),
        )
        better = seen[view] & (trial.squares <= fit.squares[doubtful])
        at = doubtful[better]
        fit.points[at], fit.seen[:, at] = trial.points[better], trial.seen[:, better]
        fit.squares[at], fit.worst[at] = trial.squares[better], trial.worst[better]

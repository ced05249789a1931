"""Homographies from a plane to a camera's rays, many views at once."""

import math

import numpy as np

from stereo.geometry.arrays import Floats
from stereo.geometry.rotations import nearest_rotation, rigid_matrix

_REWEIGHTINGS = 5
# A point this many medians from its homography is an outlier, and the view is fitted again without its pull.
_OUTLIER_MEDIANS = 5.0


def row_medians(values: Floats) -> Floats:
    """Take medians along the last axis, passing over NaN, many times faster than `np.nanmedian`."""
    rows = np.sort(values.reshape(math.prod(values.shape[:-1]), values.shape[-1]))
    return rows[np.arange(len(rows)), (~np.isnan(rows)).sum(axis=1) // 2].reshape(values.shape[:-1])


def fit_homographies(plane_xy: Floats, rays: Floats) -> tuple[Floats, Floats]:
    """Fit H such that H·(x, y, 1) points along each ray, with little regard for outliers.

    Rays serve where pixels can't: a fisheye sees past 90 degrees.

    Args:
        plane_xy: (N, 2), centred near the origin.
        rays: (views, N, 3) unit vectors, NaN where unseen.

    Returns:
        (views, 3, 3) homographies, and each view's median error in radians.
    """
    to_unit = np.append(np.full(2, 1 / np.abs(plane_xy).max()), 1.0)
    plane = np.column_stack([plane_xy, np.ones(len(plane_xy))]) * to_unit
    rays = np.ascontiguousarray(rays.mT)
    seen = ~np.isnan(rays[:, 0])
    known = np.where(seen[:, None], rays, 0.0)
    homographies, medians = np.empty((len(rays), 3, 3)), np.empty(len(rays))
    unsettled, weights = np.arange(len(rays)), seen.astype(np.float64)
    for _ in range(_REWEIGHTINGS):
        homographies[unsettled] = _solve(plane, known[unsettled], weights)
        mapped = homographies[unsettled] @ plane.T
        mapped /= np.sqrt(np.einsum("vin,vin->vn", mapped, mapped))[:, None] + 1e-300
        mapped -= rays[unsettled]
        squared = np.einsum("vin,vin->vn", mapped, mapped)
        median = row_medians(squared)[:, None] + 1e-24
        medians[unsettled] = np.sqrt(median[:, 0])
        again = (squared * weights > _OUTLIER_MEDIANS**2 * median).any(axis=1)
        unsettled, weights = unsettled[again], np.fmax((1 + squared[again] / (4 * median[again])) ** -2, 0)
        if not len(unsettled):
            break
    return homographies * to_unit, medians


def _solve(plane: Floats, rays: Floats, weights: Floats) -> Floats:
    """Minimise the weighted |ray x H·point|², with the sum of ray · H·point held positive and fixed."""
    weighted = rays * weights[:, None]
    across_ray = -(weighted[:, :, None] * rays[:, None]).reshape(len(rays), 9, -1)
    across_ray[:, ::4] += weights[:, None]
    plane_moments = (plane[:, :, None] * plane[:, None]).reshape(-1, 9)
    moments = (across_ray @ plane_moments).reshape(-1, 3, 3, 3, 3).swapaxes(2, 3).reshape(-1, 9, 9)
    solution = np.linalg.solve(moments + 1e-12 * np.eye(9), (weighted @ plane).reshape(-1, 9, 1))
    return (solution / (np.linalg.norm(solution, axis=1, keepdims=True) + 1e-300)).reshape(-1, 3, 3)


def poses_from_homographies(homographies: Floats, about_xy: Floats | None = None) -> Floats:
    """Turn (views, 3, 3) homographies onto rays into (views, 4, 4) `camera_from_plane`.

    Args:
        about_xy: (views, 2): the point of the plane that stays on its ray. By default, the origin.
    """
    scaled = homographies / np.sqrt((homographies[..., :2] ** 2).sum(axis=(1, 2), keepdims=True) / 2)
    rotations = nearest_rotation(scaled * [1.0, 1.0, 0.0])
    translations = scaled[..., 2]
    if about_xy is not None:
        translations = translations + np.einsum("vij,vj->vi", (scaled - rotations)[..., :2], about_xy)
    return rigid_matrix(rotations, translations)

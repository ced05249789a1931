"""Points in space from their pixels in two or more cameras."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from stereo.geometry.arrays import Floats, as_vectors
from stereo.geometry.lens import in_field, project_point, unproject_pixel
from stereo.geometry.rig import Rig
from stereo.geometry.uncertainty import position_covariance
from stereo.support.errors import InputError

_inlined = njit(forceinline=True, error_model="numpy", fastmath={"contract"})

_MAX_STEPS = 20
# A Gauss-Newton step that moves the pixels less than this leaves about its square, over the focal length.
_SETTLED_PX = 0.3
# The determinant of the normal equations, over its size, at which rays count as parallel.
_PARALLEL = 1e-14

Triple = tuple[float, float, float]
# The normal equations of three unknowns: xx, xy, xz, yy, yz, zz, the right-hand side, and the sum of squared misses.
Normal = tuple[float, ...]
_EMPTY = (0.0,) * 10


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
    points, error_px = np.empty((stacked.shape[1], 3)), np.empty(stacked.shape[1])
    used = np.empty(stacked.shape[:2], bool)
    lenses = np.array([rig[name].intrinsics for name in pixels])
    poses = np.array([rig[name].camera_from_rig.matrix[:3] for name in pixels])
    _triangulate_all(lenses, poses, stacked, float(max_error_px), points, error_px, used)
    used_by_name = {name: row.reshape(shape) for name, row in zip(pixels, used, strict=True)}
    return Triangulation(points.reshape(*shape, 3), error_px.reshape(shape), used_by_name, rig, noise_px)


@_inlined
def _with_equation(normal: Normal, pose: Floats, by_x: float, by_y: float, by_z: float, target: float) -> Normal:
    """Add one equation, whose coefficients are given in a camera's frame."""
    a = by_x * pose[0, 0] + by_y * pose[1, 0] + by_z * pose[2, 0]
    b = by_x * pose[0, 1] + by_y * pose[1, 1] + by_z * pose[2, 1]
    c = by_x * pose[0, 2] + by_y * pose[1, 2] + by_z * pose[2, 2]
    xx, xy, xz, yy, yz, zz, x, y, z, squares = normal
    return (
        xx + a * a, xy + a * b, xz + a * c, yy + b * b, yz + b * c, zz + c * c,
        x + a * target, y + b * target, z + c * target, squares + target * target,
    )  # fmt: skip


@_inlined
def _solve(normal: Normal) -> Triple:
    xx, xy, xz, yy, yz, zz, x, y, z, _ = normal
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    determinant, size = xx * a + xy * b + xz * c, xx + yy + zz
    scale = 1 / determinant if determinant > _PARALLEL * size * size * size else np.nan
    return (a * x + b * y + c * z) * scale, (b * x + d * y + e * z) * scale, (c * x + e * y + f * z) * scale


@_inlined
def _intersect(poses: Floats, rays: Floats, used: NDArray[np.bool_]) -> Triple:
    """Ask of each view that the point have no offset along two directions across its ray."""
    normal: Normal = _EMPTY
    for view in range(len(poses)):
        if used[view]:
            pose, x, y, z = poses[view], rays[view, 0], rays[view, 1], rays[view, 2]
            bend = 1 / (1 + z)
            for a, b, c in ((1 - x * x * bend, -x * y * bend, -x), (-x * y * bend, 1 - y * y * bend, -y)):
                normal = _with_equation(normal, pose, a, b, c, -(a * pose[0, 3] + b * pose[1, 3] + c * pose[2, 3]))
    return _solve(normal)


@_inlined
def _fit(
    lenses: Floats, poses: Floats, pixels: Floats, rays: Floats, used: NDArray[np.bool_]
) -> tuple[Triple, float, float]:
    """Give the point, the sum of its squared misses in pixels, and the largest of them. Infinite misses if none."""
    x, y, z = _intersect(poses, rays, used)
    for _ in range(_MAX_STEPS):
        normal: Normal = _EMPTY
        worst = 0.0
        for view in range(len(poses)):
            if not used[view]:
                continue
            pose = poses[view]
            across = pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3]
            down = pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3]
            ahead = pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3]
            if not in_field(lenses[view], across, down, ahead):
                return (np.nan, np.nan, np.nan), np.inf, np.inf
            u, v, u_x, u_y, u_z, v_x, v_y, v_z = project_point(lenses[view], across, down, ahead)
            miss_u, miss_v = pixels[view, 0] - u, pixels[view, 1] - v
            normal = _with_equation(_with_equation(normal, pose, u_x, u_y, u_z, miss_u), pose, v_x, v_y, v_z, miss_v)
            worst = max(worst, miss_u * miss_u + miss_v * miss_v)
        step_x, step_y, step_z = _solve(normal)
        x, y, z = x + step_x, y + step_y, z + step_z
        gain = step_x * normal[6] + step_y * normal[7] + step_z * normal[8]
        if gain < _SETTLED_PX**2:
            return (x, y, z), max(normal[9] - gain, 0.0), worst
    return (np.nan, np.nan, np.nan), np.inf, np.inf


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _triangulate_all(
    lenses: Floats, poses: Floats, pixels: Floats, max_error_px: float,
    points: Floats, error_px: Floats, used_by_view: NDArray[np.bool_],
) -> None:  # fmt: skip
    views = len(lenses)
    seen, rays, used = np.empty((views, 2)), np.empty((views, 3)), np.empty(views, np.bool_)
    for index in range(len(points)):
        count = 0
        for view in range(views):
            seen[view, 0], seen[view, 1] = pixels[view, index, 0], pixels[view, index, 1]
            rays[view, 0], rays[view, 1], rays[view, 2] = unproject_pixel(lenses[view], seen[view, 0], seen[view, 1])
            used[view] = rays[view, 2] > -1
            count += used[view]
        point, squares, worst = _fit(lenses, poses, seen, rays, used)
        while count > 2 and worst > max_error_px**2:
            wrong, squares = 0, np.inf
            for view in range(views):
                if used[view]:
                    used[view] = False
                    without = _fit(lenses, poses, seen, rays, used)
                    used[view] = True
                    if without[1] <= squares:
                        wrong, (point, squares, worst) = view, without
            used[wrong] = False
            count -= 1
        points[index, 0], points[index, 1], points[index, 2] = point
        error_px[index] = np.sqrt(squares / count) if squares < np.inf else np.nan
        for view in range(views):
            used_by_view[view, index] = used[view] and squares < np.inf

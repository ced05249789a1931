"""The motion between two stereo views that best explains the points that both saw."""

from dataclasses import dataclass

import cv2
import numpy as np

from stereo.calibration.bundle.normal_equations import invert
from stereo.geometry.arrays import Floats
from stereo.support.compiling import kernel

# Against that of a place: the two cameras see a patch in the same light, and from nearly the same side.
_PARALLAX_NOISE = 0.7
_FINEST_PX = 0.02
_MOST_STEPS = 15
_SETTLED_PX = 0.003


@dataclass(frozen=True, eq=False)
class Fit:
    """A motion between two cameras, and the linearised problem at it."""

    second_from_first: Floats
    """(4, 4)"""
    errors_px: Floats
    """(N,)"""
    rows: Floats
    """(N, 3, 7) each point's weighted Jacobian, with its residual as the last column."""

    def covariance(self, regions: np.ndarray) -> Floats:
        """Give the motion's covariance. Points err together with their neighbours, so leave out a region at a time."""
        blocks = np.array([_products(self.rows[regions == region]) for region in np.unique(regions)])
        whole = blocks.sum(axis=0)
        rest = whole - blocks
        moves = (invert(rest[:, :6, :6]) @ rest[:, :6, 6:])[..., 0]
        return moves.T @ moves + invert(whole[:6, :6]) * whole[6, 6] / max(len(self.rows) - 6, 1)


def fit_motion(
    start: Floats, first: Floats, second: Floats, liftings: tuple[Floats, Floats], weights: Floats | float = 1.0
) -> Fit:
    """Refine a (4, 4) motion by Gauss-Newton under Cauchy's loss, with each point's true depth eliminated.

    Args:
        first, second: (N, 3) x, y and parallax in each view. The second parallax may be NaN.
        liftings: Each view's `Keyframe.lifting`.
        weights: How precise each point is, relative to the others.
    """
    weights = weights / np.median(weights)
    motion, projection = start, np.linalg.inv(liftings[1])
    for _ in range(_MOST_STEPS):
        rows, errors_px = _linearise(motion @ liftings[0], projection, first, second)
        width_px = max(np.partition(weights * errors_px, len(rows) // 2)[len(rows) // 2], _FINEST_PX)
        rows *= (weights / np.hypot(1, weights * errors_px / width_px))[:, None, None]
        products = _products(rows)
        step = invert(products[:6, :6]) @ products[:6, 6]
        update = np.eye(4)
        update[:3, :3], update[:3, 3] = cv2.Rodrigues(step[:3])[0], step[3:]
        motion = update @ motion
        if step @ products[:6, 6] < len(rows) * max(_SETTLED_PX, 0.01 * width_px) ** 2:
            break
    return Fit(motion, errors_px, rows)


def errors_px(motion: Floats, first: Floats, second: Floats, liftings: tuple[Floats, Floats]) -> Floats:
    """Give how far each pair of sightings is from agreeing with a motion."""
    return _linearise(motion @ liftings[0], np.linalg.inv(liftings[1]), first, second)[1]


def _products(rows: Floats) -> Floats:
    flat = rows.reshape(-1, 7)
    return flat.T @ flat


@kernel
def _linearise(lifting: Floats, projection: Floats, first: Floats, second: Floats) -> tuple[Floats, Floats]:
    rows, errors = np.zeros((len(first), 3, 7)), np.full(len(first), 1e6)
    point, by_parallax = np.empty(4), np.empty(3)
    for index in range(len(first)):
        for axis in range(4):
            point[axis] = lifting[axis, 3]
            for term in range(3):
                point[axis] += lifting[axis, term] * first[index, term]
        x, y, z, w = point[0], point[1], point[2], point[3]
        if not z > 1e-6:
            continue
        row = rows[index]
        for axis in range(3):
            a, b, c, d = projection[axis, 0], projection[axis, 1], projection[axis, 2], projection[axis, 3]
            seen = (a * x + b * y + c * z + d * w) / z
            weight = 1.0 if axis < 2 else 1 / _PARALLAX_NOISE if second[index, 2] > 0 else 0.0
            a, b, c, d = weight * a / z, weight * b / z, weight * (c - seen) / z, weight * d / z
            row[axis, 0], row[axis, 1], row[axis, 2] = c * y - b * z, a * z - c * x, b * x - a * y
            row[axis, 3], row[axis, 4], row[axis, 5] = a * w, b * w, c * w
            row[axis, 6] = weight * (second[index, axis] - seen) if weight else 0.0
            by_parallax[axis] = a * lifting[0, 2] + b * lifting[1, 2] + c * lifting[2, 2] + d * lifting[3, 2]
        # An error in the first parallax moves the sighting along one line, so errors along that line count for less.
        squared = by_parallax[0] ** 2 + by_parallax[1] ** 2 + by_parallax[2] ** 2 + 1e-12
        discount = (1 - 1 / np.sqrt(1 + _PARALLAX_NOISE**2 * squared)) / squared
        for column in range(7):
            along = by_parallax[0] * row[0, column] + by_parallax[1] * row[1, column] + by_parallax[2] * row[2, column]
            for axis in range(3):
                row[axis, column] -= discount * along * by_parallax[axis]
        errors[index] = np.sqrt(row[0, 6] ** 2 + row[1, 6] ** 2 + row[2, 6] ** 2)
    return rows, errors

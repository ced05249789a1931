"""A flat or gently curved surface through some of a depth map's pixels, whatever else lies among them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.polynomial import polyvander

from stereo.depth import DepthMap
from stereo.geometry.arrays import Floats

OFF_SURFACE_SIGMAS = 3.0
"""A sound surface strays further than this many standard deviations at one point in 370."""
MATCH_SIGMA_PX = 0.1
"""What a good match is off by. Neighbouring pixels share it, so no average is trusted further."""

# Enough to draw three points of a surface that holds 40% of them, 199 times in 200.
_TRIALS = 80
# Tukey's biweight drops a point this many standard deviations off, and keeps 95% of a plain fit's efficiency.
_TUKEY_SIGMAS = 4.685
_ROUNDS = 6
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True, eq=False)
class SmoothSurface:
    """Disparity as a polynomial of the pixel. A plane's is linear, and a degree more lets it curve.

    Attributes:
        coefficients: By the power of y, then of x, of pixels that `centre` and `reach` scale to about -1..1.
        scatter_px: The standard deviation of the points that lie on it.
    """

    centre: Floats
    reach: Floats
    coefficients: Floats
    scatter_px: float

    @classmethod
    def fit(cls, pixels: Floats, disparity: Floats, degree: int) -> Self:
        """Fit the surface on which most of (N, 2) pixels lie."""
        centre, reach = (pixels.max(axis=0) + pixels.min(axis=0)) / 2, np.ptp(pixels, axis=0) / 2 + 1
        x, y = ((pixels - centre) / reach).T
        powers = np.add.outer(np.arange(degree + 1), np.arange(degree + 1))
        terms = (polyvander(y, degree)[:, :, None] * polyvander(x, degree)[:, None])[:, powers <= degree]
        misses = _misses_from_best_plane(np.column_stack([x, y, np.ones(len(x))]), disparity)
        kept = np.abs(misses) <= np.median(np.abs(misses))
        for _ in range(_ROUNDS):
            scatter = max(_MAD_TO_SIGMA * float(np.median(np.abs(misses[kept]))), MATCH_SIGMA_PX)
            weights = np.maximum(1 - (misses / (_TUKEY_SIGMAS * scatter)) ** 2, 0) ** 2
            weighted, kept = terms.T * weights, weights > 0
            solved = np.linalg.solve(weighted @ terms + 1e-6 * np.eye(len(weighted)), weighted @ disparity)
            misses = disparity - terms @ solved
        coefficients = np.zeros(powers.shape)
        coefficients[powers <= degree] = solved
        return cls(centre, reach, coefficients, scatter)

    def tangent_planes(self, columns: Floats, rows: Floats, depth: DepthMap) -> Floats:
        """At each pixel of a grid, the (rows, columns, 3) plane that touches it, whose points X have plane @ X = 1."""
        (fx, _, cx), (_, fy, cy) = depth.camera.matrix[:2]
        level = self.over(columns, rows)
        by_x, by_y = self.over(columns + 1, rows) - level, self.over(columns, rows + 1) - level
        on_axis = level + by_x * (cx - columns) + by_y * (cy - rows)[:, None]
        return np.stack([fx * by_x, fy * by_y, on_axis], axis=-1) / (fx * depth.baseline_m)

    def at(self, pixels: Floats) -> Floats:
        """The disparity at (N, 2) pixels."""
        by_x, by_y = self._powers(*pixels.T)
        return np.asarray((by_y @ self.coefficients * by_x).sum(axis=1))

    def over(self, columns: Floats, rows: Floats) -> Floats:
        """The disparity on a (rows, columns) grid."""
        by_x, by_y = self._powers(columns, rows)
        return by_y @ self.coefficients @ by_x.T

    def _powers(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        degree = len(self.coefficients) - 1
        by_x, by_y = (polyvander((at - self.centre[axis]) / self.reach[axis], degree) for axis, at in enumerate((x, y)))
        return by_x, by_y


def _misses_from_best_plane(terms: Floats, disparity: Floats) -> Floats:
    """Try the planes through random triples, and keep the one that the nearest third of the points lie closest to."""
    triples = np.random.default_rng(0).integers(len(terms), size=(_TRIALS, 3))
    corners = terms[triples]
    cofactors = np.cross(corners[:, [1, 2, 0]], corners[:, [2, 0, 1]])
    determinants = cofactors[:, :, 2].sum(axis=1, keepdims=True)
    planes = (disparity[triples, None] * cofactors).sum(axis=1) / np.where(determinants, determinants, np.inf)
    misses = disparity - planes @ terms.T
    third = len(terms) // 3
    return np.asarray(misses[np.partition(np.abs(misses), third, axis=1)[:, third].argmin()])

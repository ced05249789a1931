"""How far a rectified pair's matches miss their rows, and what change of the second camera would explain that."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stereo.depth.rectification import Rectification
from stereo.geometry.arrays import Floats
from stereo.geometry.rotations import rotation_from_vector

# A calibration's error of yaw can put the horizon this far behind the cameras.
_BEHIND_RAD = math.radians(0.25)
_TRIALS = 60
_ROUNDS = 3
# Neighbouring corners share what the lens model leaves unexplained, so many are worth only a few.
_INDEPENDENT_MATCHES = 10
_SIGMA_PER_MEDIAN = 1.48
_LEAST_SCATTER = 0.01  # of the tolerance


class Change(NamedTuple):
    """A change of the second camera that was fitted to the matches."""

    values: Floats
    errors: Floats
    """The standard errors of `values`."""
    misses: Floats
    """What remains of each match's miss."""
    scatter: float
    """The typical size of those."""


@dataclass(frozen=True, eq=False)
class RowMisses:
    """Matches as rays with z = 1 in the two rectified cameras, so lengths here are in focal lengths.

    Attributes:
        tolerance: The miss that a sound rig's match stays within.
    """

    geometry: Rectification
    first: Floats
    second: Floats
    tolerance: float

    @classmethod
    def of_pixels(cls, geometry: Rectification, pixels: Floats, tolerance_px: float) -> Self:
        """Take (2, N, 2) rectified pixels."""
        centres = np.array([camera.matrix[:2, 2] for camera in geometry.rig.values()])
        rays = np.ones((*pixels.shape[:2], 3))
        rays[..., :2] = (pixels - centres[:, None]) / geometry.focal_px
        return cls(geometry, rays[0], rays[1], tolerance_px / geometry.focal_px)

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def misses(self) -> Floats:
        return self._misses_and_effects(self.second)[0]

    @cached_property
    def _parallax(self) -> Floats:
        return self.geometry.side * (self.first - self.second)[:, self.geometry.axis]

    def explained(self, change: Change | None = None) -> NDArray[np.bool_]:
        """Tell which matches lie on their rows and in front of the cameras."""
        misses = self.misses if change is None else change.misses
        return (np.abs(misses) < self.tolerance) & (self._parallax > -_BEHIND_RAD)

    def distance_m(self, change: Change) -> float | None:
        """Give the median depth of the explained matches. None if there are none, or they show no parallax."""
        parallax = np.sort(self._parallax[self.explained(change)])
        median = parallax[len(parallax) // 2] if len(parallax) else 0
        return float(self.geometry.baseline_m / median) if median > 0 else None

    def closeness(self, change: Change | None = None) -> float:
        """Count the explained matches, each from 1 if it lies on its row to 0 at the tolerance."""
        misses = self.misses if change is None else change.misses
        return float((1 - np.abs(misses[self.explained(change)]) / self.tolerance).sum())

    @cached_property
    def any_change(self) -> Change:
        """Pitch, roll, a share of the focal length and yaw, fitted together, which sorts out the false matches."""
        effects = self._misses_and_effects(self.second)[1]
        samples = np.random.default_rng(0).integers(len(self), size=(_TRIALS, effects.shape[1]))
        guesses = np.linalg.solve(effects[samples] + 1e-9 * np.eye(4), self.misses[samples, None])[..., 0]
        left_over = self.misses - np.vstack([np.zeros(4), guesses]) @ effects.T
        return self._fit(4, left_over[np.minimum(np.abs(left_over), self.tolerance).sum(axis=1).argmin()])

    @cached_property
    def turn(self) -> Change:
        """Pitch and roll alone, in radians: the turn that brings the second rays back."""
        return self._fit(2, self.any_change.misses)

    def rotation(self, pitch: float, roll: float, yaw: float = 0.0) -> Floats:
        axis = self.geometry.axis
        return rotation_from_vector(np.array([pitch, roll, yaw]) @ np.eye(3)[[axis, 2, 1 - axis]])

    def _misses_and_effects(self, second: Floats) -> tuple[Floats, Floats]:
        """Give the misses, and how much a unit of pitch, roll, zoom and yaw takes from each."""
        axis = self.geometry.axis
        along, across = second[:, axis] / second[:, 2], second[:, 1 - axis] / second[:, 2]
        hand = -1 if axis else 1
        effects = np.array([hand * (-1 - across**2), hand * along, across, hand * along * across]).T
        return self.first[:, 1 - axis] - across, effects

    def _fit(self, count: int, earlier_misses: Floats) -> Change:
        """Fit the first `count` changes to the matches that an earlier fit explained, with Cauchy's weights."""
        trusted = np.abs(earlier_misses) < self.tolerance
        values, left_over = np.zeros(4), earlier_misses
        misses, effects = self._misses_and_effects(self.second)
        for _ in range(_ROUNDS):
            weights = trusted / (1 + (left_over / (2 * self._scatter(left_over[trusted]))) ** 2)
            weighted = weights * effects[:, :count].T
            inverse = np.linalg.inv(weighted @ effects[:, :count] + 1e-9 * np.eye(count))
            values[:count] += inverse @ (weighted @ misses)
            pitch, roll, zoom, yaw = values
            misses, effects = self._misses_and_effects(
                self.second * [1 + zoom, 1 + zoom, 1] @ self.rotation(pitch, roll, yaw).T
            )
            left_over = misses
        # The fit can put as many matches as it has values exactly on their rows, so those say nothing.
        scatter = self._scatter(np.sort(np.abs(misses[trusted]))[min(count, trusted.sum() - 1) :])
        errors = scatter * np.sqrt(inverse.diagonal() * weights.sum() / _INDEPENDENT_MATCHES)
        return Change(values[:count], errors, misses, scatter)

    def _scatter(self, misses: Floats) -> float:
        """A robust standard deviation, which stays above 0 on exact images."""
        return float(_SIGMA_PER_MEDIAN * np.sort(np.abs(misses))[len(misses) // 2] + _LEAST_SCATTER * self.tolerance)

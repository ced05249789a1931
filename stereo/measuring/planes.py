"""Planes in disparity space.

Around a chosen centre, a plane's disparity is `level * (1 + slope @ offset)`. The slope depends only on the normal,
so a panel and the faces of all that is mounted on it share one slope, and differ in level.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

FLATNESS_PX = 0.1
"""How far good matches stray from their plane, beyond their own noise."""
LAYER_PX = 0.4
"""Samples this near to a level lie on it."""
MIN_SAMPLES = 3

_TRIALS = 96
_BIN_PX, _BINS = 0.2, 160
_USUAL_TILT_RAD = 0.6


@dataclass(frozen=True, eq=False)
class Samples:
    """Disparities, at (N, 2) offsets in pixels from the centre."""

    offsets: Floats
    disparity: Floats
    sigma: Floats

    def __len__(self) -> int:
        return len(self.disparity)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.offsets[index], self.disparity[index], self.sigma[index])

    def __add__(self, other: Self) -> Self:
        pairs = (self.offsets, other.offsets), (self.disparity, other.disparity), (self.sigma, other.sigma)
        return type(self)(*map(np.concatenate, pairs))

    def levels(self, slope: Floats) -> Floats:
        """The level of the plane through each sample. (N, K) for (2, K) slopes."""
        return (self.disparity / np.maximum(1 + self.offsets @ slope, 0.05).T).T

    @property
    def encloses_centre(self) -> bool:
        """Whether they lie on all sides of the centre, so that their plane need not be extrapolated."""
        bearings = np.sort(np.arctan2(self.offsets[:, 1], self.offsets[:, 0]))
        return bool(np.diff(bearings, append=bearings[0] + 2 * np.pi).max() < 0.8 * np.pi)

    @property
    def trust(self) -> Floats:
        """1 for an exact match, and less for a noisy one."""
        return 1 / (1 + (self.sigma / (2 * FLATNESS_PX)) ** 2)


@dataclass(frozen=True, eq=False)
class Slope:
    value: Floats
    covariance: Floats


def fit_slope(samples: Samples, weights: Floats, focal_px: float) -> Slope:
    """Find the slope that gathers samples into the fewest, thinnest layers."""
    slope, prior = np.zeros(2), np.eye(2) * (focal_px / _USUAL_TILT_RAD) ** 2
    if len(samples) < 2 * MIN_SAMPLES:
        return Slope(slope, np.diag(1 / prior.diagonal()))
    slope = _best_trial(samples, weights * samples.trust, focal_px)
    variance = (samples.sigma**2 + FLATNESS_PX**2).astype(np.float32)
    precision = 1 / (variance[:, None] + variance)
    pair_weights = precision * np.outer(weights, weights).astype(np.float32)
    for _ in range(3):
        levels = samples.levels(slope)
        gaps = np.subtract.outer(*[levels.astype(np.float32)] * 2)
        bonds = pair_weights * np.maximum(1 - gaps**2 * precision / 9, 0) ** 2
        # Dividing by the size of each layer makes pairs weigh as samples would about their layer's mean.
        sizes = np.sqrt((bonds / precision).sum(axis=1) / weights)
        bonds /= np.outer(sizes, sizes).astype(np.float32)
        by_slope = -samples.offsets * (levels**2 / samples.disparity)[:, None]
        pull = bonds.sum(axis=1, dtype=float)[:, None] * by_slope - bonds @ by_slope
        information = by_slope.T @ pull
        slope = slope - np.linalg.solve(information + prior, pull.T @ levels + prior @ slope)
    # Neighbouring samples share their errors, so a layer counts for a few samples at most.
    independent = min(1.0, 8 / weights.sum())
    return Slope(slope, np.linalg.inv(independent * information + prior))


def _best_trial(samples: Samples, weights: Floats, focal_px: float) -> Floats:
    """Try the planes through random triples, and keep the one whose histogram of levels is sharpest."""
    triples = np.random.default_rng(0).choice(len(samples), (_TRIALS, 3), p=weights / weights.sum())
    points = np.column_stack([samples.offsets, samples.disparity])[triples]
    normals = np.cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = -normals[:, :2] / (normals * points[:, 0]).sum(axis=1, keepdims=True)
    slopes[0] = 0
    plausible = np.linalg.norm(slopes, axis=1) * focal_px < 6
    slopes = slopes[plausible]
    levels = samples.levels(slopes.T)
    anchors = levels[triples[plausible, 0], np.arange(len(slopes))]
    bins = ((levels - anchors) / _BIN_PX + _BINS / 2).clip(0, _BINS - 1).astype(int)
    counts = np.bincount(
        (bins + _BINS * np.arange(len(slopes))).ravel(), weights.repeat(len(slopes)), _BINS * len(slopes)
    )
    counts = counts.reshape(-1, _BINS)[:, 1:-1]
    return np.asarray(slopes[((counts[:, 1:] + counts[:, :-1]) ** 2).sum(axis=1).argmax()])


@dataclass(frozen=True, eq=False)
class Layer:
    """Samples that lie on one plane."""

    samples: Samples
    level: float
    sigma: float
    share: float
    """Of the weight of all the samples that it was drawn from."""


def closeness(levels: Floats) -> NDArray[np.float32]:
    """For each two levels: 1 if they are equal, down to 0 if they are of different layers."""
    scaled = (levels / LAYER_PX).astype(np.float32)
    return np.maximum(1 - np.subtract.outer(scaled, scaled) ** 2, 0)


def layers(samples: Samples, slope: Floats, weights: Floats) -> Iterator[Layer]:
    """Peel samples into parallel planes, the best supported first."""
    levels, weights = samples.levels(slope), weights * samples.trust
    left = np.ones(len(samples), bool)
    near = closeness(levels)
    while left.sum() >= MIN_SAMPLES:
        level = levels[np.where(left, near @ (weights * left).astype(np.float32), -1).argmax()]
        for _ in range(2):
            members = left & (np.abs(levels - level) < LAYER_PX)
            shares = weights[members] / weights[members].sum()
            level = levels[members] @ shares
        if members.sum() < MIN_SAMPLES:
            return
        spread = (levels[members] - level) ** 2 @ shares
        noise = 2 / (samples.sigma[members] ** -2.0).sum()
        sigma = np.sqrt(spread / 2 + noise + (0.85 * FLATNESS_PX) ** 2)
        yield Layer(samples[members], float(level), float(sigma), float(weights[members].sum() / weights.sum()))
        left &= ~members


def surface_axes(normal: Floats) -> Floats:
    """The (..., 2, 3) directions across and down a surface: x and y, after the least turn that lays them on it."""
    inward = -normal
    halfway = (inward + np.array([0, 0, 1])) / (1 + inward[..., 2:])
    return np.asarray(np.eye(3)[:2] - inward[..., :2, None] * halfway[..., None, :])

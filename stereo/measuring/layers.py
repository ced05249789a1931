"""Parallel planes in disparity.

Around a chosen centre, a plane's disparity is `level * (1 + slope @ offset)`. The slope depends only on the normal,
so a panel and the faces of all that is mounted on it share one slope, and differ in level.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats
from stereo.measuring.samples import Samples
from stereo.measuring.smooth import MATCH_SIGMA_PX
from stereo.support.compiling import inlined, kernel

MIN_SAMPLES = 3
# Samples lie on one layer within four times a match's error or, close by, within a rough surface's grain.
_LAYER_PX, _LAYER_SHARE = 4 * MATCH_SIGMA_PX, 0.002
_MAX_LAYERS = 6
# A matcher doubts which surface a pixel on an edge belongs to, but an edge this bold fixes its own level. That only
# narrows an interval: ghosts lie on bold edges too, so contrast gives a sample no more weight.
_BOLD_CONTRAST = 160
# What a tilt is taken to be where the samples don't say: 35 degrees, give or take. No trial goes past 87.
_USUAL_TANGENT, _MAX_TANGENT = 0.7, 19.0
# Neighbouring samples share their errors, so a fit counts them as this many at most.
_INDEPENDENT_SAMPLES = 12
_TRIPLES = np.random.default_rng(0).random((96, 3))
_BINS, _ROUNDS = 256, 4


@dataclass(frozen=True, eq=False)
class Slope:
    """Shared by parallel planes, about a centre."""

    centre: Floats
    value: Floats
    covariance: Floats

    def levels(self, samples: Samples) -> Floats:
        """The level of the plane through each sample."""
        return _levels(samples.pixels - self.centre, samples.disparity, self.value[0], self.value[1])


@dataclass(frozen=True, eq=False)
class Layer:
    """The samples that lie on one plane, and their share of the weight of all."""

    samples: Samples
    level: float
    scatter_px: float
    share: float

    @property
    def sigma_px(self) -> float:
        """Of the level. On real surfaces, a match's error grows as its merit falls."""
        merits = self.samples.merits
        doubt = np.average((1 - merits) * (1 - self.samples.contrast / _BOLD_CONTRAST).clip(0), weights=merits)
        return float(np.hypot(MATCH_SIGMA_PX / (1 - doubt) ** 2, self.scatter_px / np.sqrt(2)))

    @property
    def tolerance_px(self) -> float:
        return _tolerance_px(self.level)


def sigma_among(chosen: Layer, layers: list[Layer], odds: Floats | None = None) -> float:
    """The standard deviation of a layer's level, if any of some others may be the right one. By default, by share."""
    weights = [layer.share for layer in layers] if odds is None else odds
    doubt = np.dot([(layer.level - chosen.level) ** 2 for layer in layers], weights) / np.sum(weights)
    return float(np.sqrt(chosen.sigma_px**2 + doubt))


def _tolerance_px(disparity: float) -> float:
    return max(_LAYER_PX, _LAYER_SHARE * disparity)


def fit_slope(samples: Samples, weights: Floats, centre: Floats, focal_px: float) -> Slope:
    """Find the slope that gathers samples into the fewest, thinnest layers."""
    prior = np.eye(2) * (focal_px / _USUAL_TANGENT) ** 2
    if len(samples) < 2 * MIN_SAMPLES:
        return Slope(centre, np.zeros(2), np.diag(1 / prior.diagonal()))
    offsets, weights = samples.pixels - centre, weights * samples.merits
    tolerance_px, running = _tolerance_px(float(samples.disparity.mean())), np.cumsum(weights)
    triples = np.searchsorted(running, _TRIPLES * running[-1])
    slope = _best_trial(offsets, samples.disparity, weights, triples, tolerance_px, _MAX_TANGENT / focal_px)
    weights = weights * min(1, _INDEPENDENT_SAMPLES / running[-1]) / MATCH_SIGMA_PX**2
    for _ in range(_ROUNDS):
        information, pull = _within_layers(offsets, samples.disparity, weights, slope, tolerance_px)
        covariance = np.linalg.inv(information + prior)
        slope = slope + covariance @ (pull - prior @ slope)
    return Slope(centre, slope, np.asarray(covariance, np.float64))


def find_layers(samples: Samples, slope: Slope, weights: Floats) -> list[Layer]:
    """Peel samples into parallel planes, the best supported first."""
    if len(samples) < MIN_SAMPLES:
        return []
    levels, weights = slope.levels(samples), weights * samples.merits
    members, rows = _peel(levels, weights / weights.sum(), _tolerance_px(float(levels.mean())))
    return [Layer(samples[members == index], *row) for index, row in enumerate(rows.tolist()) if row[2] > 0]


@kernel
def _levels(offsets: Floats, disparity: Floats, by_x: float, by_y: float) -> Floats:
    # The bound keeps a sample beyond a plane's horizon finite.
    return np.asarray(disparity / np.maximum(1 + offsets[:, 0] * by_x + offsets[:, 1] * by_y, 0.05))


@inlined
def _closeness(gap: float, tolerance: float) -> float:
    return max(1 - (gap / tolerance) ** 2, 0.0)


@kernel
def _best_trial(
    offsets: Floats, disparity: Floats, weights: Floats, triples: NDArray[np.intp], tolerance: float, steepest: float
) -> Floats:
    """Try the planes through triples of samples, and keep the one whose histogram of levels is sharpest."""
    best, best_sharpness, counts = np.zeros(2), -1.0, np.zeros(_BINS)
    for trial, (a, b, c) in enumerate(triples):
        x1, y1, d1 = offsets[b, 0] - offsets[a, 0], offsets[b, 1] - offsets[a, 1], disparity[b] - disparity[a]
        x2, y2, d2 = offsets[c, 0] - offsets[a, 0], offsets[c, 1] - offsets[a, 1], disparity[c] - disparity[a]
        by_x, by_y = (d1 * y2 - d2 * y1) / (x1 * y2 - x2 * y1), (d2 * x1 - d1 * x2) / (x1 * y2 - x2 * y1)
        level = disparity[a] - by_x * offsets[a, 0] - by_y * offsets[a, 1]
        by_x, by_y, level = (by_x / level, by_y / level, level) if trial else (0.0, 0.0, disparity[a])
        if not (level > 0 and np.hypot(by_x, by_y) < steepest):
            continue
        counts[:] = 0
        for index, own in enumerate(_levels(offsets, disparity, by_x, by_y)):
            place = 2 * (own - level) / tolerance + _BINS / 2
            if 0 <= place < _BINS:
                counts[int(place)] += weights[index]
        sharpness = 0.0
        for place in range(1, _BINS):
            sharpness += (counts[place - 1] + counts[place]) ** 2
        if sharpness > best_sharpness:
            best[0], best[1], best_sharpness = by_x, by_y, sharpness
    return best


@kernel
def _within_layers(
    offsets: Floats, disparity: Floats, weights: Floats, slope: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Give the normal equations of a regression in which each sample is compared only with those of its own level."""
    levels = _levels(offsets, disparity, slope[0], slope[1])
    by_x, by_y = offsets[:, 0] * levels**2 / disparity, offsets[:, 1] * levels**2 / disparity
    information, pull, everything = np.zeros((2, 2)), np.zeros(2), weights.sum()
    for own in range(len(levels)):
        total = gap = x = y = 0.0
        for other in range(len(levels)):
            bond = weights[other] * _closeness(levels[own] - levels[other], tolerance)
            total, gap = total + bond, gap + bond * (levels[own] - levels[other])
            x, y = x + bond * (by_x[own] - by_x[other]), y + bond * (by_y[own] - by_y[other])
        # A few samples that happen to line up say less than a layer that holds most.
        weight = weights[own] * np.sqrt(total / everything) / total**2
        for row, lever in enumerate((x, y)):
            information[row, 0] += weight * lever * x
            information[row, 1] += weight * lever * y
            pull[row] += weight * lever * gap
    return information, pull


@kernel
def _peel(levels: Floats, weights: Floats, tolerance: float) -> tuple[NDArray[np.int64], Floats]:
    """Give each sample's layer, and each layer's level, scatter and weight. Too small a layer weighs nothing."""
    members, layers = np.full(len(levels), -1), np.zeros((_MAX_LAYERS, 3))
    for layer in range(_MAX_LAYERS):
        level, most = 0.0, 0.0
        for own in range(len(levels)):
            support = 0.0
            for other in range(len(levels) if members[own] < 0 else 0):
                support += (members[other] < 0) * weights[other] * _closeness(levels[own] - levels[other], tolerance)
            if support > most:
                level, most = levels[own], support
        total = spread = count = 0.0
        for last in (False, True):
            total = shift = spread = count = 0.0
            for index in range(len(levels)):
                gap = levels[index] - level
                if members[index] < 0 and abs(gap) < tolerance:
                    total, count = total + weights[index], count + 1
                    shift, spread = shift + weights[index] * gap, spread + weights[index] * gap**2
                    members[index] = layer if last else -1
            level += shift / total
        if count >= MIN_SAMPLES:
            layers[layer, 0], layers[layer, 1], layers[layer, 2] = level, np.sqrt(spread / total), total
    return members, layers

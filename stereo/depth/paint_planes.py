"""Inferring the plane of plain paint from the matches on it.

A plane's disparity is linear in the pixel's coordinates. Only the marks that a region surrounds can propose one:
its outline may belong to something in front, and a match in open paint may be the matcher's guess. Those can confirm
the plane, or refute it.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.paint import OPEN, Bytes, Labels, Paint, find_paint
from stereo.depth.reliability import merit
from stereo.geometry.arrays import Floats
from stereo.support.compiling import kernel

Floats32 = NDArray[np.float32]
Mask = NDArray[np.bool_]

# A match is on a plane within the first distance, and off it past the second. They grow with the cells.
_ON_CELLS, _OFF_CELLS = 0.45, 0.75
# A mark is one witness if it has this many samples.
_WITNESS_SAMPLES = 5
# Any three witnesses lie on some plane. The whole outline counts as one.
_LEAST_WITNESSES = 3.25
# Doubtful matches that agree are evidence for a plane, but to count in full against one takes this merit.
_VETO_MERIT = 0.2
# The samples that may refute a plane, for each that is on it.
_REFUTING_SHARE = 0.3
# A region takes its coat's plane only if this share of its own samples is on it. A meter's dial stands clear in front.
_TOUCHING_SHARE = 0.03
# With no mark on the plane it may be a hole, unless this share of its samples is on something that passes in front.
_MARKED_WITNESSES, _CROSSED_SHARE = 0.5, 0.2
# How far from its witnesses a plane holds, in standard deviations of their places. An even spread ends at about 2.
_REACH_SIGMAS = 5.0
_TRIALS, _TRIAL_SAMPLES = 150, 400
# Each sample of a mark has one vote for a trial plane. All others together have this share of those votes, or a long
# edge in front would tilt the plane.
_OUTLINE_VOTES = 0.1
# Votes lost for each sample that refutes it, so the farthest well-supported plane wins.
_REFUTING_VOTE = 1.0
# The paint this near to a sample that is off the plane, as in a dent, is left alone.
_SPARED_CELLS = 2


class _Samples(NamedTuple):
    """Matches in and around the regions."""

    places: Floats  # (N, 3) as (x, y, 1)
    disparity: Floats
    region: Labels
    trust: Floats  # from 0 to 1
    veto: Floats  # the same, for refuting a plane
    weight: Floats  # the share of one witness, or 0 away from a mark
    is_open: Mask

    def take(self, index: NDArray[np.intp]) -> "_Samples":
        return _Samples(*(values[index] for values in self))  # type: ignore[arg-type]


def infer_planes(rgb: Bytes, disparity_px: Floats32, confidence: Floats32, valid: Mask) -> Floats32:
    """Give the disparity of the paint's plane where a pixel has none, or has that of a nearer edge. NaN elsewhere."""
    paint = find_paint(rgb, valid)
    samples = _sample(paint, disparity_px, confidence)
    count, on_px, off_px = len(paint.coats), _ON_CELLS * paint.cell_px, _OFF_CELLS * paint.cell_px
    planes, reaches = np.full((count, 3), np.nan), np.zeros((count, 3, 3))
    spared = np.zeros(np.add(paint.regions.shape, 1), np.uint8)
    # What looks like one coat can be two surfaces, so regions that it leaves without a plane then try alone.
    for groups in (paint.coats, np.arange(count)):
        groups = np.where(np.isnan(planes[:, 0]), groups, count)
        sample_groups = groups[samples.region]
        for group in np.flatnonzero(np.bincount(sample_groups, samples.weight)[:count] + 1 >= _LEAST_WITNESSES):
            own = samples.take(np.flatnonzero(sample_groups == group))
            if (fitted := _fit(own, on_px, off_px)) is None:
                continue
            ahead_px = own.disparity - own.places @ fitted[0]
            is_on, refutes = np.abs(ahead_px) < on_px, (ahead_px < -off_px) | (own.is_open & (ahead_px > off_px))
            if own.veto @ refutes > _REFUTING_SHARE * (own.trust @ is_on):
                continue
            fits = _regions_on(own, is_on, ahead_px > off_px, refutes, count)
            planes[fits], reaches[fits] = fitted
            x, y, _ = own.places[refutes & fits[own.region]].T.astype(int) // paint.cell_px
            spared[y, x] = 1
    spared = np.asarray(cv2.dilate(spared, np.ones((2 * _SPARED_CELLS + 1,) * 2, np.uint8)), np.uint8)
    return np.asarray(_draw(paint.pixels, planes, reaches, spared, paint.cell_px, disparity_px, off_px))


def _sample(paint: Paint, disparity_px: Floats32, confidence: Floats32) -> _Samples:
    """Take the matches at every other cell."""
    regions, step = paint.regions[::2, ::2], 2 * paint.cell_px
    disparity, confidence = (
        each[::step, ::step][: len(regions), : regions.shape[1]] for each in (disparity_px, confidence)
    )
    taken = np.isfinite(disparity) & (regions > 0)
    (rows, columns), marks = np.nonzero(taken), paint.marks[::2, ::2][taken]
    trust = confidence[taken].astype(float)
    veto = np.minimum(merit(confidence[taken]) / _VETO_MERIT, 1).astype(float)
    witness = np.maximum(marks, 0)
    weight = trust * (witness > 0) / np.maximum(np.bincount(witness, trust)[witness], _WITNESS_SAMPLES)
    places = np.column_stack([columns * step, rows * step, np.ones(len(rows))]).astype(float)
    return _Samples(places, disparity[taken].astype(float), regions[taken], trust, veto, weight, marks == OPEN)


def _fit(samples: _Samples, on_px: float, off_px: float) -> tuple[Floats, Floats] | None:
    """Give a plane and the quadratic form that is under 1 where it holds, if it has enough witnesses."""
    shares = np.cumsum(samples.weight)
    trios = np.searchsorted(shares, np.random.default_rng(0).uniform(0, shares[-1], (_TRIALS, 3)))
    on_outline = samples.trust * (samples.weight == 0)
    on_marks = samples.trust - on_outline
    worth = on_marks + on_outline * (_OUTLINE_VOTES * on_marks.sum() / max(on_outline.sum(), 1))
    plane = _best_trial(samples, worth, trios, on_px, off_px)
    for _ in range(2):
        is_on = np.abs(samples.disparity - samples.places @ plane) < on_px
        if samples.weight @ is_on + min(on_outline @ is_on / _WITNESS_SAMPLES, 1) < _LEAST_WITNESSES:
            return None
        weight = is_on * samples.trust
        plane = (
            _inverse_moments(samples.places, weight) @ ((weight * samples.disparity) @ samples.places) / weight.sum()
        )
    return plane, (_inverse_moments(samples.places, is_on * samples.weight) - np.diag([0, 0, 1])) / _REACH_SIGMAS**2


def _inverse_moments(places: Floats, weight: Floats) -> Floats:
    # Each sample stands for a pixel, so that samples in one line still have a width.
    return np.linalg.inv((places.T * weight) @ places / weight.sum() + np.diag([1, 1, 0]) / 12)


def _regions_on(samples: _Samples, is_on: Mask, is_ahead: Mask, refutes: Mask, count: int) -> Mask:
    """Tell which of a coat's regions lie on its plane."""
    every, on, ahead = (
        np.bincount(samples.region, samples.trust * chosen, count) for chosen in (True, is_on, is_ahead)
    )
    refuting = np.bincount(samples.region, samples.veto * refutes, count)
    witnesses = np.bincount(samples.region, samples.weight * is_on, count)
    is_joined = (witnesses >= _MARKED_WITNESSES) | (ahead > _CROSSED_SHARE * every)
    return is_joined & (on > _TOUCHING_SHARE * every) & (refuting <= _REFUTING_SHARE * on)


@kernel
def _best_trial(samples: _Samples, worth: Floats, trios: NDArray[np.intp], on_px: float, off_px: float) -> Floats:
    """Of the planes through three samples, give that which the most are on and the fewest refute."""
    x, y, disparity = samples.places[:, 0], samples.places[:, 1], samples.disparity
    best, best_votes = np.full(3, np.nan), -np.inf
    for trial in range(len(trios)):
        i, j, k = trios[trial, 0], trios[trial, 1], trios[trial, 2]
        area = (x[j] - x[i]) * (y[k] - y[i]) - (x[k] - x[i]) * (y[j] - y[i])
        if area == 0:
            continue
        by_x = ((disparity[j] - disparity[i]) * (y[k] - y[i]) - (disparity[k] - disparity[i]) * (y[j] - y[i])) / area
        by_y = ((disparity[k] - disparity[i]) * (x[j] - x[i]) - (disparity[j] - disparity[i]) * (x[k] - x[i])) / area
        at_origin, votes = disparity[i] - by_x * x[i] - by_y * y[i], 0.0
        for index in range(0, len(x), len(x) // _TRIAL_SAMPLES + 1):
            ahead_px = disparity[index] - by_x * x[index] - by_y * y[index] - at_origin
            vote = worth[index] * (1 - (ahead_px / on_px) ** 2 / 2)
            refutes = (ahead_px < -off_px) | (samples.is_open[index] & (ahead_px > off_px))
            votes += vote * (abs(ahead_px) < on_px) - _REFUTING_VOTE * samples.veto[index] * refutes
        if votes > best_votes:
            best[0], best[1], best[2], best_votes = by_x, by_y, at_origin, votes
    return best


@kernel
def _draw(
    regions: Labels, planes: Floats, reaches: Floats, spared: Bytes, cell_px: int, disparity_px: Floats32, off_px: float
) -> Floats32:
    inferred = np.full(regions.shape, np.nan, np.float32)
    cells = np.arange(regions.shape[1]) // cell_px
    for y in range(len(regions)):
        spared_row = spared[y // cell_px]
        for x in range(regions.shape[1]):
            region = regions[y, x]
            on_plane = planes[region, 0] * x + planes[region, 1] * y + planes[region, 2]
            if np.isnan(on_plane) or disparity_px[y, x] <= on_plane + off_px or spared_row[cells[x]]:
                continue
            away = x * (reaches[region, 0, 0] * x + 2 * (reaches[region, 0, 1] * y + reaches[region, 0, 2]))
            away += y * (reaches[region, 1, 1] * y + 2 * reaches[region, 1, 2]) + reaches[region, 2, 2]
            if away < 1:
                inferred[y, x] = on_plane
    return inferred

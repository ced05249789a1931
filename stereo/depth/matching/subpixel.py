"""Fractions of a pixel, measured on the images themselves.

Fractions read from smoothed costs lean towards whole pixels. So the disparities are first evened out along each
surface, the right image is warped by them, and the shift that remains in each window is solved by least squares.
"""

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.aggregation import STEPS, Steps
from stereo.depth.matching.features import Bytes, Grey
from stereo.depth.matching.simd import LANES, Vector, cast, distance, full, inlined, kernel, load, store, where
from stereo.depth.matching.tiles import BORDER

_EVEN_RADIUS = 3
_SURFACE_STEPS = 2 * STEPS
_RADIUS = 3
_SIDE = 2 * _RADIUS + 1
# Dropping these bits of the images lets a window's sums be exact in 32 bits.
_DROPPED_BITS = 4
# The squared slope of noise, summed over a window, which damps the correction where there is little texture.
_DAMPING = _SIDE**2 * 16.0**2
_MAX_CORRECTION_PX = 0.75
_COUNT, _SLOPE, _MISS, _SLOPE_SQUARED, _SLOPE_MISS = range(5)


def refine(
    steps: Steps, left: Grey, right: Grey, right_valid: Bytes, first_column: int, first_disparity: int
) -> NDArray[np.float32]:
    """Give disparities, without a border, for the columns of a tile that start at `first_column`. NaN if unknown."""
    along_rows, evened = np.zeros_like(steps), np.zeros_like(steps)
    _even_out(steps, 1, 0, along_rows)
    _even_out(along_rows, 0, 1, evened)
    disparity = np.empty([side - 2 * BORDER for side in steps.shape], np.float32)
    samples, sums = np.zeros((_SIDE + 1, 3, steps.shape[1]), np.int32), np.zeros((5, steps.shape[1]), np.int32)
    _correct(evened, left, right, right_valid, first_column, first_disparity, samples, sums, disparity)
    return disparity


@kernel
def _even_out(steps: Steps, dx: int, dy: int, evened: Steps) -> None:
    """Average along one axis, over opposite neighbours that both lie on the pixel's surface, so a slope stays true."""
    for x in range(BORDER, len(steps) - BORDER):
        for y in range(BORDER, steps.shape[1] - BORDER, LANES):
            own, pull = load(steps, (x, y)), full(0, np.int16)
            for away in range(1, _EVEN_RADIUS + 1):
                before, after = load(steps, (x - away * dx, y - away * dy)), load(steps, (x + away * dx, y + away * dy))
                alike = (max(distance(own, before), distance(own, after)) <= _SURFACE_STEPS) & (min(before, after) > 0)
                bend = cast(before, np.int16) + cast(after, np.int16) - cast(own, np.int16) * 2
                pull = where(alike, pull + bend, pull)
            mean = cast(own, np.int16) + ((pull * (128 // (2 * _EVEN_RADIUS + 1)) + 64) >> 7)
            store(evened, (x, y), where(own > 0, cast(mean, np.uint16), 0))


@kernel
def _correct(
    steps: Steps, left: Grey, right: Grey, right_valid: Bytes, first_column: int, first_disparity: int,
    samples: NDArray[np.int32], sums: NDArray[np.int32], disparity: NDArray[np.float32],
) -> None:  # fmt: skip
    """Slide a window along the rows. `samples` holds its columns in turn, and `sums` their totals for each row."""
    rows = disparity.shape[1]
    for x in range(BORDER, BORDER + len(disparity) + _RADIUS):
        entering, leaving, column = x % (_SIDE + 1), (x + 1) % (_SIDE + 1), first_column + x
        origin = (column - first_disparity) * STEPS
        for y in range(np.uintp(BORDER), np.uintp(BORDER + rows)):
            place = min(max(origin - steps[x, y], 0), (len(right) - 2) * STEPS)
            before, share = np.uintp(place // STEPS), place % STEPS
            samples[entering, _MISS, y] = right[before, y] * (STEPS - share) + right[before + np.uintp(1), y] * share
            steps[x, y] *= right_valid[before, y] > 0

        for y in range(BORDER, BORDER + rows, LANES):
            known = load(steps, (x, y)) > 0
            after, earlier = load(left, (column + 1, y)) >> _DROPPED_BITS, load(left, (column - 1, y)) >> _DROPPED_BITS
            warped = load(samples, (entering, _MISS, y)) >> 5
            count = where(known, full(1, np.int32), 0)
            slope = where(known, cast(after, np.int32) - cast(earlier, np.int32), 0)
            miss = where(known, (warped - cast(load(left, (column, y)), np.int32)) >> _DROPPED_BITS, 0)
            old_count, old_slope = load(samples, (leaving, _COUNT, y)), load(samples, (leaving, _SLOPE, y))
            old_miss = load(samples, (leaving, _MISS, y))
            changes = (
                count - old_count, slope - old_slope, miss - old_miss,
                slope * slope - old_slope * old_slope, slope * miss - old_slope * old_miss,
            )  # fmt: skip
            for term in range(5):
                store(sums, (term, y), load(sums, (term, y)) + changes[term])
            store(samples, (entering, _COUNT, y), count)
            store(samples, (entering, _SLOPE, y), slope)
            store(samples, (entering, _MISS, y), miss)

        if x >= BORDER + _RADIUS:
            for y in range(BORDER, BORDER + rows, LANES):
                own = load(steps, (x - _RADIUS, y))
                refined = cast(own, np.float32) * (1 / STEPS) + first_disparity + _remaining_shift(sums, y)
                store(disparity, (x - _RADIUS - BORDER, y - BORDER), where(own > 0, refined, np.nan))


@inlined
def _window_sum(sums: NDArray[np.int32], term: int, y: int) -> Vector:
    total = load(sums, (term, y - _RADIUS))
    for dy in range(1 - _RADIUS, _RADIUS + 1):
        total += load(sums, (term, y + dy))
    return cast(total, np.float32)


@inlined
def _remaining_shift(sums: NDArray[np.int32], y: int) -> Vector:
    """Regress the misses on the slopes, with an intercept that absorbs a difference in brightness."""
    slope = _window_sum(sums, _SLOPE, y)
    mean_slope = slope / max(_window_sum(sums, _COUNT, y), 1)
    covariance = _window_sum(sums, _SLOPE_MISS, y) - mean_slope * _window_sum(sums, _MISS, y)
    variance = _window_sum(sums, _SLOPE_SQUARED, y) - mean_slope * slope
    # The slopes are differences over two pixels.
    return min(max(covariance * 2 / (variance + _DAMPING), -_MAX_CORRECTION_PX), _MAX_CORRECTION_PX)

"""Fractions of a pixel, measured on the images themselves, and how well the images agree there.

Fractions read from smoothed costs lean towards whole pixels. So the disparities are first evened out along each
surface, the right image is warped by them, and the shift that remains in each window is solved by least squares.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import GREY_LEVEL, Bytes, Grey
from stereo.depth.matching.search import STEP_BITS, STEPS, SURFACE_STEPS, Steps
from stereo.depth.matching.simd import LANES, Vector, cast, distance, full, load, store, where
from stereo.depth.matching.thin import find_overlooked
from stereo.depth.matching.tiles import BORDER
from stereo.support.compiling import inlined, kernel

_EVEN_RADIUS = 3
_RADIUS = 4
_SIDE = 2 * _RADIUS + 1
# Dropping these bits of the images lets a window's sums be exact in 32 bits.
_DROPPED_BITS = 4
# About the summed squared slope of faint noise. It damps the correction where there is little texture.
_DAMPING = _SIDE**2 * 8.0**2
_MAX_CORRECTION_PX = 0.75
_COUNT, _SLOPE, _MISS, _SLOPE_SQUARED, _SLOPE_MISS, _DISCORD_SQUARED, _SLOPE_SHORTFALL = range(7)
_TERMS = 7
_NOTABLE_CONTRAST_RATIO = 1.05
_NOTABLE_OFFSET = 8 * GREY_LEVEL


class Refined(NamedTuple):
    """A tile's matches, with no border."""

    disparity: NDArray[np.float32]  # NaN if unknown
    agreement: Bytes  # from 0 to 255, the correlation of the two images' slopes in a small window
    overlooked: Bytes  # 255 on thin things that took the depth around them


def refine(
    steps: Steps, left: Grey, right: Grey, right_valid: Bytes, first_column: int, first_disparity: int
) -> Refined:
    """Refine a tile whose columns start at `first_column` of `right`."""
    # Averaging down the columns calms noise, and costs no sharpness along the rows.
    left, right = (np.asarray(cv2.blur(grey, (3, 1)), np.uint16) for grey in (left, right))
    along_rows, evened, warped = (np.zeros(steps.shape, np.uint16) for _ in range(3))
    _even_out(steps, 1, 0, along_rows)
    _even_out(along_rows, 0, 1, evened)
    _warp(evened, right, right_valid, first_column - first_disparity, warped)
    _match_contrast(warped, left, evened)
    shape = [side - 2 * BORDER for side in steps.shape]
    disparity, agreement = np.empty(shape, np.float32), np.empty(shape, np.uint8)
    _correct(
        evened,
        left,
        warped,
        first_disparity,
        np.zeros((_TERMS, steps.shape[1]), np.int32),
        disparity,
        agreement,
    )
    return Refined(disparity, agreement, find_overlooked(evened, left, warped, agreement))


def _match_contrast(warped: Grey, left: Grey, steps: Steps) -> None:
    """Give the warped image the exposure of the left one, in place."""
    sample = np.s_[::7, ::7]
    known = (steps[sample] > 0).view(np.uint8)
    (mean, spread), (own_mean, own_spread) = (
        np.ravel(cv2.meanStdDev(grey[sample], mask=known)) for grey in (left, warped)
    )
    gain = (spread + GREY_LEVEL) / (own_spread + GREY_LEVEL)
    if max(gain, 1 / gain) > _NOTABLE_CONTRAST_RATIO or abs(mean - own_mean) > _NOTABLE_OFFSET:
        cv2.addWeighted(warped, float(gain), warped, 0, float(mean - gain * own_mean), warped)


@kernel
def _even_out(steps: Steps, dx: int, dy: int, evened: Steps) -> None:
    """Average along one axis, over opposite neighbours that both lie on the pixel's surface, so a slope stays true."""
    for x in range(BORDER, len(steps) - BORDER):
        for y in range(BORDER, steps.shape[1] - BORDER, LANES):
            own, pull = load(steps, (x, y)), full(0, np.int16)
            for away in range(1, _EVEN_RADIUS + 1):
                before, after = load(steps, (x - away * dx, y - away * dy)), load(steps, (x + away * dx, y + away * dy))
                alike = (max(distance(own, before), distance(own, after)) <= SURFACE_STEPS) & (min(before, after) > 0)
                bend = cast(before, np.int16) + cast(after, np.int16) - cast(own, np.int16) * 2
                pull = where(alike, pull + bend, pull)
            mean = cast(own, np.int16) + ((pull * (128 // (2 * _EVEN_RADIUS + 1)) + 64) >> 7)
            store(evened, (x, y), where(own > 0, cast(mean, np.uint16), 0))


@kernel
def _warp(steps: Steps, right: Grey, right_valid: Bytes, shift: int, warped: Grey) -> None:
    """Read the right image at each match, and forget a match that lands outside its valid part."""
    rows, last = np.uintp(steps.shape[1]), (len(right) - 2) * STEPS
    greys, valid = right.ravel(), right_valid.ravel()
    for x in range(BORDER, len(steps) - BORDER):
        own, out, origin = steps[x], warped[x], (x + shift) * STEPS
        for y in range(np.uintp(BORDER), rows - np.uintp(BORDER)):
            level = own[y]
            place = min(max(origin - level, 0), last)
            before, share = np.uintp(place >> STEP_BITS) * rows + y, place & (STEPS - 1)
            grey, seen = np.intp(greys[before]), valid[before] > 0
            out[y], own[y] = grey + ((greys[before + rows] - grey) * share >> STEP_BITS), level * seen


@inlined
def _column_terms(steps: Steps, left: Grey, warped: Grey, x: int, y: int) -> tuple[Vector, ...]:
    known = min(load(steps, (x, y)), min(load(steps, (x - 1, y)), load(steps, (x + 1, y)))) > 0
    left_slope, right_slope = (
        _sample(left, x + 1, y) - _sample(left, x - 1, y),
        _sample(warped, x + 1, y) - _sample(warped, x - 1, y),
    )
    count = cast(where(known, full(1, np.int16), 0), np.int32)
    slope = cast(where(known, (left_slope + right_slope) >> 1, 0), np.int32)
    discord = cast(where(known, (left_slope - right_slope) >> 1, 0), np.int32)
    miss = cast(where(known, _sample(warped, x, y) - _sample(left, x, y), 0), np.int32)
    # A difference over two pixels understates the slope of fine texture, by about a sixth of this.
    bend = left_slope * 2 - (_sample(left, x + 2, y) - _sample(left, x - 2, y))
    return count, slope, miss, slope * slope, slope * miss, discord * discord, slope * cast(bend >> 1, np.int32)


@inlined
def _sample(grey: Grey, x: int, y: int) -> Vector:
    return cast(load(grey, (x, y)) >> _DROPPED_BITS, np.int16)


@inlined
def _window_sum(sums: NDArray[np.int32], term: int, y: int) -> Vector:
    total = load(sums, (term, y - _RADIUS))
    for dy in range(1 - _RADIUS, _RADIUS + 1):
        total += load(sums, (term, y + dy))
    return cast(total, np.float32)


@kernel
def _correct(
    steps: Steps,
    left: Grey,
    warped: Grey,
    first_disparity: int,
    sums: NDArray[np.int32],
    disparity: NDArray[np.float32],
    agreement: Bytes,
) -> None:
    """Slide a window along the rows, keeping in `sums` the totals of its columns for each row."""
    groups = range(BORDER, BORDER + disparity.shape[1], LANES)
    for x in range(BORDER - _RADIUS, BORDER + len(disparity)):
        for y in groups:
            entering = _column_terms(steps, left, warped, x + _RADIUS, y)
            leaving = _column_terms(steps, left, warped, x - _RADIUS - 1, y)
            for term in range(_TERMS):
                store(sums, (term, y), load(sums, (term, y)) + entering[term] - leaving[term])
        if x < BORDER:
            continue
        for y in groups:
            # Regress the misses on the slopes, with an intercept that absorbs a difference in brightness.
            slope = _window_sum(sums, _SLOPE, y)
            mean_slope = slope / max(_window_sum(sums, _COUNT, y), 1)
            covariance = _window_sum(sums, _SLOPE_MISS, y) - mean_slope * _window_sum(sums, _MISS, y)
            variance = max(_window_sum(sums, _SLOPE_SQUARED, y) - mean_slope * slope, 0)
            # The slopes are differences over two pixels.
            true_variance = variance + max(_window_sum(sums, _SLOPE_SHORTFALL, y), 0) * (1 / 3)
            shift = min(max(covariance * 2 / (true_variance + _DAMPING), -_MAX_CORRECTION_PX), _MAX_CORRECTION_PX)
            own, at = load(steps, (x, y)), (x - BORDER, y - BORDER)
            store(disparity, at, where(own > 0, cast(own, np.float32) * (1 / STEPS) + first_disparity + shift, np.nan))
            discord = _window_sum(sums, _DISCORD_SQUARED, y)
            correlation = max(variance - discord, 0) / (variance + discord + _SIDE**2)
            store(agreement, at, where(own > 0, cast(correlation * 255, np.uint8), 0))

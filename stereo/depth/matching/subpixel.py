"""Fractions of a pixel, measured on the images themselves, and how well the images agree there.

Fractions read from smoothed costs lean towards whole pixels. So the disparities are first evened out along each
surface, the right image is warped by them, and the shift that remains in each window is solved by least squares.
Windows are far larger than a pixel, so there is one for each block of 2x2, and pairs of rows are averaged first.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import GREY_LEVEL, Bytes, Grey, near
from stereo.depth.matching.search import STEP_BITS, STEPS, SURFACE_STEPS, Steps
from stereo.depth.matching.simd import LANES, Vector, average, cast, distance, full, load, store, where
from stereo.depth.matching.tiles import BORDER, HALF_BORDER
from stereo.support.compiling import inlined, kernel

_EVEN_RADIUS = 2  # in blocks
_RADIUS = 2  # in blocks
_SIDE = 2 * _RADIUS + 1
_SAMPLES = 2 * _SIDE**2
# Dropping these bits of the images lets a window's sums be exact in 32 bits.
_DROPPED_BITS = 4
# About the summed squared slope of faint noise. It damps the correction where there is little texture.
_DAMPING = _SAMPLES * 8.0**2
_MAX_CORRECTION_PX = 0.75
_COUNT, _SLOPE, _MISS, _SLOPE_SQUARED, _SLOPE_MISS, _DISCORD_SQUARED, _SLOPE_SHORTFALL = range(7)
_TERMS = 7
# Exposures that differ by less than these are left as they are.
_NOTABLE_CONTRAST_RATIO = 1.05
_NOTABLE_OFFSET = 8 * GREY_LEVEL


class Refined(NamedTuple):
    """A tile's matches, with a border, for the first pixel of each block."""

    steps: Steps
    agreement: Bytes  # from 0 to 255, the correlation of the two images' slopes in the window
    offset: NDArray[np.int16]  # by how much the right image is brighter in the window, in 16ths of a grey level
    left: Grey  # for every column
    warped: Grey  # the right image on it


def refine(steps: Steps, mutual: Bytes, left: Grey, right: Grey, right_valid: Bytes, shift: int) -> Refined:
    """Refine the levels of a tile's blocks, by the images where they are `mutual`.

    Args:
        left: The tile's own columns, parted by `by_parity` as `right` is.
        right_valid: For the even rows.
        shift: The column of `right` that level 0 of the first column points at.
    """
    along_rows, evened = (np.zeros(steps.shape, np.uint16) for _ in range(2))
    _even_out(steps, 1, 0, along_rows)
    _even_out(along_rows, 0, 1, evened)
    left, right = _calm(left), _calm(right)
    warped = np.zeros(left.shape, np.uint16)
    _warp(evened, right, right_valid, shift, warped)
    usable = mutual & (evened > 0)
    _match_contrast(warped, left, usable)
    refined = Refined(evened, np.zeros(steps.shape, np.uint8), np.zeros(steps.shape, np.int16), left, warped)
    _correct(usable, np.zeros((_SIDE + 1, _TERMS, steps.shape[1]), np.int32), refined)
    return refined


@inlined
def miss_at(refined: Refined, x: int, y: int) -> Vector:
    """Give by how many 16ths of a grey level pixels differ from their matches, beyond what those around do."""
    miss = _sample(refined.warped, x, y) - _sample(refined.left, x, y) - load(refined.offset, (x // 2, y))
    return cast(max(miss, miss * -1), np.uint16)


def _calm(greys: Grey) -> Grey:
    """Average each even row with those beside it, which calms noise and costs no sharpness along the rows."""
    calmed = np.zeros(greys.shape[1:], np.uint16)
    _average_rows(greys, calmed)
    return calmed


@kernel
def _average_rows(greys: Grey, calmed: Grey) -> None:
    for x in range(len(calmed)):
        for y in range(HALF_BORDER, calmed.shape[1] - HALF_BORDER, LANES):
            store(calmed, (x, y), average(near(greys, x, y, 0), average(near(greys, x, y, -1), near(greys, x, y, 1))))


def _match_contrast(warped: Grey, left: Grey, usable: Bytes) -> None:
    """Give the warped image the exposure of the left one, in place."""
    samples = [grey[::14, ::4] for grey in (left, warped)]
    known = usable[::7, ::4][: len(samples[0])]
    (mean, spread), (own_mean, own_spread) = (np.ravel(cv2.meanStdDev(sample, mask=known)) for sample in samples)
    gain = (spread + GREY_LEVEL) / (own_spread + GREY_LEVEL)
    if max(gain, 1 / gain) > _NOTABLE_CONTRAST_RATIO or abs(mean - own_mean) > _NOTABLE_OFFSET:
        cv2.addWeighted(warped, float(gain), warped, 0, float(mean - gain * own_mean), warped)


@kernel
def _even_out(steps: Steps, dx: int, dy: int, evened: Steps) -> None:
    """Average along one axis, over opposite neighbours that both lie on the pixel's surface, so a slope stays true."""
    for x in range(HALF_BORDER, len(steps) - HALF_BORDER):
        for y in range(HALF_BORDER, steps.shape[1] - HALF_BORDER, LANES):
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
    greys, valid, levels = right.ravel(), right_valid.ravel(), np.empty(steps.shape[1], np.uint16)
    for x in range(BORDER, 2 * (len(steps) - HALF_BORDER)):
        for y in range(HALF_BORDER, steps.shape[1] - HALF_BORDER, LANES):
            own, beside = load(steps, (x // 2, y)), load(steps, ((x + 1) // 2, y))
            store(levels, (y,), where(distance(own, beside) <= SURFACE_STEPS, average(own, beside), own))
        block, out, origin = steps[x // 2], warped[x], (x + shift) * STEPS
        for y in range(np.uintp(HALF_BORDER), rows - np.uintp(HALF_BORDER)):
            place = min(max(origin - levels[y], 0), last)
            before, share = np.uintp(place >> STEP_BITS) * rows + y, place & (STEPS - 1)
            grey = np.intp(greys[before])
            out[y] = grey + ((greys[before + rows] - grey) * share >> STEP_BITS)
            if not valid[before] and x % 2 == 0:
                block[y] = 0


@inlined
def _column_terms(left: Grey, warped: Grey, known: Vector, x: int, y: int) -> tuple[Vector, ...]:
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
def _correct(usable: Bytes, ring: NDArray[np.int32], refined: Refined) -> None:
    """Slide a window along the rows. `ring` keeps the terms of its blocks' columns and, last, their totals."""
    steps, left, warped, sums = refined.steps, refined.left, refined.warped, ring[_SIDE]
    groups = range(HALF_BORDER, steps.shape[1] - HALF_BORDER, LANES)
    for entering in range(HALF_BORDER, len(steps) - HALF_BORDER + _RADIUS):
        slot, x = ring[entering % _SIDE], entering - _RADIUS
        for y in groups:
            here = load(usable, (entering, y))
            even = _column_terms(left, warped, min(here, load(usable, (entering - 1, y))) > 0, 2 * entering, y)
            odd = _column_terms(left, warped, min(here, load(usable, (entering + 1, y))) > 0, 2 * entering + 1, y)
            for term in range(_TERMS):
                both = even[term] + odd[term]
                store(sums, (term, y), load(sums, (term, y)) + both - load(slot, (term, y)))
                store(slot, (term, y), both)
        if x < HALF_BORDER:
            continue
        for y in groups:
            # Regress the misses on the slopes, with an intercept that absorbs a difference in brightness.
            slope, miss = _window_sum(sums, _SLOPE, y), _window_sum(sums, _MISS, y)
            each = full(1, np.float32) / max(_window_sum(sums, _COUNT, y), 1)
            covariance = _window_sum(sums, _SLOPE_MISS, y) - slope * miss * each
            variance = max(_window_sum(sums, _SLOPE_SQUARED, y) - slope * slope * each, 0)
            # The slopes are differences over two pixels.
            true_variance = variance + max(_window_sum(sums, _SLOPE_SHORTFALL, y), 0) * (1 / 3)
            shift = min(max(covariance * 2 / (true_variance + _DAMPING), -_MAX_CORRECTION_PX), _MAX_CORRECTION_PX)
            own = load(steps, (x, y))
            corrected = max(cast(own, np.float32) + shift * STEPS + 0.5, 1)
            store(steps, (x, y), where(own > 0, cast(corrected, np.uint16), 0))
            discord = _window_sum(sums, _DISCORD_SQUARED, y)
            correlation = max(variance - discord, 0) / (variance + discord + _SAMPLES)
            store(refined.agreement, (x, y), cast(correlation * 255, np.uint8))
            store(refined.offset, (x, y), cast(miss * each, np.int16))

"""Matching costs, their smoothing along six paths, and the choice of a disparity for each pixel.

A sweep along the row carries three paths: one level, one rising and one falling. Two opposite sweeps make six.
Levels count up from the first disparity searched. Left column x meets right column `x + reach - level`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import CENSUS_PLANES, GREY_LEVEL, SLOPE_PLANE, UNSEEN
from stereo.depth.matching.simd import (
    LANES,
    Vector,
    average,
    cast,
    count_bits,
    distance,
    full,
    inlined,
    kernel,
    load,
    store,
    where,
)  # fmt: skip
from stereo.depth.matching.tiles import BORDER, aligned_empty

Bytes = NDArray[np.uint8]

STEPS = 16
"""Disparities are whole numbers of these parts of a level, until their last refinement."""

_SLOPE_COST_LIMIT = 4
_UNSEEN_COST = 10
_SMALL_STEP_COST = 9
_JUMP_COST = 80
_JUMP_HALVING_CONTRAST = 14
_PATH_RISE = 2
_CONTRAST_LEVELS = 3

_SUPPORT_BYTES = 64 << 20
_RUN_UP_COLUMNS = 64


class Winners(NamedTuple):
    """The best level of each pixel, and how clearly it won. The arrays have the tile's border."""

    steps: NDArray[np.uint16]  # the level, in STEPS
    lead: Bytes  # over the best level that isn't next to it, after smoothing
    contrast: Bytes  # 128 + how much worse the pixel's own match is a few levels away
    right_cost: Bytes  # the least cost at which each right pixel was claimed
    right_level: Bytes  # and the low byte of the level that claimed it


def find_winners(left: Bytes, right: Bytes, grey: NDArray[np.uint16], levels: int, reach: int) -> Winners:
    """Match the features of a tile."""
    groups, columns = left.shape[:2]
    right_shape = (groups, right.shape[1], LANES)
    winners = Winners(
        np.zeros(grey.shape, np.uint16),
        np.zeros(grey.shape, np.uint8),
        np.full(grey.shape, 128, np.uint8),
        aligned_empty(right_shape),
        aligned_empty(right_shape),
    )
    winners.right_cost.fill(255)

    # The backward sweep's support waits for the forward sweep in blocks, which bounds memory at any range.
    blocks = -(-columns // max(_SUPPORT_BYTES // (groups * levels * LANES), _RUN_UP_COLUMNS))
    block = -(-columns // blocks)
    support = aligned_empty((block, groups, levels, LANES))
    scratch = aligned_empty((2, levels, LANES))
    forward = _fresh_paths(columns, groups, levels)
    for start in range(0, columns, block):
        stop = min(start + block, columns)
        run_up = min(stop + _RUN_UP_COLUMNS, columns)
        backward = _fresh_paths(run_up - start, groups, levels)
        _sweep(left, right, grey, reach, start, stop, run_up, backward, forward, support, scratch, winners)
    return winners


def _fresh_paths(columns: int, groups: int, levels: int) -> Bytes:
    """Make the running costs of a sweep: a row a level, one that no path may enter, and one for their minimum.

    The rising and the falling paths each keep one place as they cross the rows, so they update in place.
    """
    # An odd number of cache lines a row spreads the levels over the cache's sets.
    paths = aligned_empty((3, levels + 2, ((groups + columns * _PATH_RISE // LANES + 1) | 1) * LANES))
    paths.fill(0)
    paths[:, levels] = 255
    return paths


@kernel
def _sweep(
    left: Bytes, right: Bytes, grey: NDArray[np.uint16], reach: int, start: int, stop: int, run_up: int,
    backward: Bytes, forward: Bytes, support: Bytes, scratch: Bytes, winners: Winners,
) -> None:  # fmt: skip
    costs, totals = scratch[0], scratch[1]
    for turn in range(run_up + stop - 2 * start):
        returning = turn >= run_up - start
        x = turn - run_up + 2 * start if returning else run_up - 1 - turn
        for group in range(len(left)):
            _compare(left[group, x], right[group], x + reach, costs)
            waiting = support[x - start, group] if x < stop else totals
            if returning:
                paths, travelled, direction, before, after = forward, x, 1, waiting, totals
            else:
                paths, travelled, direction, before, after = backward, turn, -1, costs, waiting
            _advance(paths, travelled, grey, x, group * LANES, direction, costs, before, after)
            if returning:
                _choose(totals, costs, x, group, x + reach, winners)


@inlined
def _levels_in_view(columns: int, origin: int, levels: int) -> tuple[int, int]:
    first = min(max(origin - columns + 1, 0), levels)
    return first, max(min(origin + 1, levels), first)


@inlined
def _compare(left: Bytes, right: Bytes, origin: int, costs: Bytes) -> None:
    """Give each level the number of census bits that differ, plus a capped difference of slopes."""
    first, last = _levels_in_view(len(right), origin, len(costs))
    for level in range(first):
        store(costs, (level, 0), full(_UNSEEN_COST, np.uint8))
    for level in range(last, len(costs)):
        store(costs, (level, 0), full(_UNSEEN_COST, np.uint8))
    census = load(left, (0, 0)), load(left, (1, 0)), load(left, (2, 0))
    slope = load(left, (SLOPE_PLANE, 0))
    for level in range(first, last):
        other = load(right, (origin - level, SLOPE_PLANE, 0))
        cost = min(distance(slope, other), _SLOPE_COST_LIMIT)
        for plane in range(CENSUS_PLANES):
            cost += count_bits(census[plane] ^ load(right, (origin - level, plane, 0)))
        store(costs, (level, 0), where(min(slope, other) == UNSEEN, _UNSEEN_COST, cost))


@inlined
def _jump_cost(grey: NDArray[np.uint16], x: int, y: int, dx: int, dy: int) -> Vector:
    """Make a jump in depth cheaper where the path crosses an edge in the image."""
    edge = cast(
        distance(load(grey, (x + BORDER, y + BORDER)), load(grey, (x + BORDER - dx, y + BORDER - dy))), np.float32
    )
    scale = _JUMP_HALVING_CONTRAST * GREY_LEVEL
    return cast(max(full(_JUMP_COST * scale, np.float32) / (edge + scale), 2 * _SMALL_STEP_COST), np.uint8)


@inlined
def _begin_path(paths: Bytes, path: int, place: int, jump: Vector) -> tuple[Vector, ...]:
    worst = full(255, np.uint8)
    return worst, load(paths, (path, 0, place)), worst, load(paths, (path, paths.shape[1] - 1, place)), jump


@inlined
def _extend_path(
    paths: Bytes, path: int, place: int, level: int, cost: Vector, state: tuple[Vector, ...]
) -> tuple[Vector, tuple[Vector, ...]]:
    """Give the cheapest way into a level from the path's last pixel, and store it with the level's own cost."""
    below, here, least, last_least, jump = state
    above = load(paths, (path, level + 1, place))
    way_in = min(min(here, min(below, above) + _SMALL_STEP_COST) - last_least, jump)
    store(paths, (path, level, place), way_in + cost)
    return way_in, (here, above, min(least, way_in + cost), last_least, jump)


@inlined
def _advance(
    paths: Bytes, travelled: int, grey: NDArray[np.uint16], x: int, y: int, direction: int,
    costs: Bytes, before: Bytes, after: Bytes,
) -> None:  # fmt: skip
    """Move a sweep's three paths to column x, and add what they say of each level to `before`, giving `after`."""
    rising_at = y + _PATH_RISE * travelled
    falling_at = y + paths.shape[2] - (grey.shape[1] - 2 * BORDER) - _PATH_RISE * travelled
    flat = _begin_path(paths, 0, y, _jump_cost(grey, x, y, direction, 0))
    rising = _begin_path(paths, 1, rising_at, _jump_cost(grey, x, y, direction, -_PATH_RISE))
    falling = _begin_path(paths, 2, falling_at, _jump_cost(grey, x, y, direction, _PATH_RISE))
    for level in range(len(costs)):
        cost = load(costs, (level, 0))
        by_flat, flat = _extend_path(paths, 0, y, level, cost, flat)
        by_rising, rising = _extend_path(paths, 1, rising_at, level, cost, rising)
        by_falling, falling = _extend_path(paths, 2, falling_at, level, cost, falling)
        support = average(by_flat, full(0, np.uint8)) + average(by_rising, by_falling)
        store(after, (level, 0), load(before, (level, 0)) + support)
    store(paths, (0, len(costs) + 1, y), flat[2])
    store(paths, (1, len(costs) + 1, rising_at), rising[2])
    store(paths, (2, len(costs) + 1, falling_at), falling[2])


@inlined
def _choose(totals: Bytes, costs: Bytes, x: int, group: int, origin: int, winners: Winners) -> None:
    steps, lead, contrast, right_cost, right_level = winners
    levels, at = len(totals), (x + BORDER, group * LANES + BORDER)
    least = earlier = rival = previous = below = above = full(255, np.uint8)
    best = full(0, np.uint16)
    just_won = least < 0
    for level in range(levels):
        total = load(totals, (level, 0))
        wins = total < least
        rival = where(wins, earlier, where(just_won, rival, min(rival, total)))
        below, above = where(wins, previous, below), where(just_won, total, above)
        best = where(wins, level, best)
        earlier, least, previous, just_won = least, min(least, total), total, wins

    # Census costs rise in a V about the true disparity.
    down, up = cast(below - least, np.float32), cast(above - least, np.float32)
    fraction = (down - up) / max(max(down, up), 1) * (STEPS / 2 - 1)
    store(steps, at, cast(max(cast(best, np.float32) * STEPS + fraction + 0.5, 0), np.uint16))
    store(lead, at, rival - least)

    for lane in range(LANES):
        level = min((np.intp(steps[at[0], at[1] + lane]) + STEPS // 2) // STEPS, levels - 1)
        around = costs[max(level - _CONTRAST_LEVELS, 0), lane] + costs[min(level + _CONTRAST_LEVELS, levels - 1), lane]
        contrast[at[0], at[1] + lane] = 128 + around - 2 * costs[level, lane]

    first, last = _levels_in_view(right_cost.shape[1], origin, levels)
    for level in range(first, last):
        claim = (group, origin - level, 0)
        total, held = load(totals, (level, 0)), load(right_cost, claim)
        store(right_level, claim, where(total < held, level, load(right_level, claim)))
        store(right_cost, claim, min(total, held))

"""Matching costs, their smoothing along six paths, and the choice of a level for each pixel.

A sweep along the rows carries three paths: one flat, one rising and one falling. Two opposite sweeps make six.
Levels count up from the first disparity searched.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import CENSUS_PLANES, GREY_LEVEL, SLOPE_PLANE, UNSEEN, Bytes, Grey
from stereo.depth.matching.presets import Penalties
from stereo.depth.matching.simd import (
    LANES,
    Vector,
    average,
    cast,
    count_bits,
    distance,
    full,
    load,
    prefetch,
    store,
    where,
)
from stereo.depth.matching.tiles import BORDER, aligned_empty
from stereo.support.compiling import inlined, kernel

STEP_BITS = 5
STEPS = 1 << STEP_BITS
"""The parts of a level in which disparities are counted."""

SURFACE_STEPS = 2 * STEPS
"""The most by which neighbours on one surface differ."""

Steps = NDArray[np.uint16]
"""Levels, in STEPS. 0 is unknown: the search adds a level at each end, and a winner there may lie beyond it."""

_UNSEEN_COST = 10
_SUPPORT_BYTES = 64 << 20
_RUN_UP_COLUMNS = 48


class Search(NamedTuple):
    """Which columns of a tile to match, and where their matches may lie in the other image."""

    first_column: int
    columns: int
    stride: int
    first_disparity: int
    levels: int
    side: int  # 1 if the other camera is on the right, else -1


class Winners(NamedTuple):
    """The best level of each pixel searched, and how clearly it won."""

    steps: Steps
    lead: Bytes  # over the best level that isn't next to it, after smoothing


class _Block(NamedTuple):
    """Columns whose backward sweep is held in memory for the forward one. It starts at `run_up`, beyond them."""

    start: int
    stop: int
    run_up: int
    backward: Bytes
    forward: Bytes
    support: Bytes


def find_winners(own: Bytes, other: Bytes, grey: Grey, search: Search, penalties: Penalties) -> Winners:
    """Match features that hold every `search.stride`-th row of a tile. `grey` is the tile of the first."""
    groups, columns, levels = len(own), search.columns, search.levels
    shape = columns, groups * LANES
    winners = Winners(np.empty(shape, np.uint16), np.empty(shape, np.uint8))
    guide = np.ascontiguousarray(grey[search.first_column :: search.stride, :: search.stride])

    blocks = -(-columns // max(_SUPPORT_BYTES // (search.stride * groups * levels * LANES), 2 * _RUN_UP_COLUMNS))
    width = -(-columns // blocks)
    support, scratch = aligned_empty((width, groups, levels, LANES)), aligned_empty((2, levels, LANES))
    forward = _fresh_paths(columns, groups, levels, penalties)
    for start in range(0, columns, width):
        run_up = min(start + width + _RUN_UP_COLUMNS, columns)
        backward = _fresh_paths(run_up - start, groups, levels, penalties)
        block = _Block(start, min(start + width, columns), run_up, backward, forward, support)
        _sweep(own, other, guide, search, penalties, block, scratch, winners)
    return winners


def _fresh_paths(columns: int, groups: int, levels: int, penalties: Penalties) -> Bytes:
    """Make a sweep's running costs: a row for each level, one that no path may enter, and one for their minimum.

    A rising or falling path keeps one place in these rows as it crosses the image's, so it updates in place.
    """
    places = groups + columns * max(penalties.rise, penalties.fall) // LANES + 1
    # An odd number of cache lines a row spreads the levels over the cache's sets.
    paths = aligned_empty((3, levels + 2, (places | 1) * LANES))
    paths.fill(0)
    paths[:, levels] = 255
    return paths


@kernel
def _sweep(
    own: Bytes,
    other: Bytes,
    guide: Grey,
    search: Search,
    penalties: Penalties,
    block: _Block,
    scratch: Bytes,
    winners: Winners,
) -> None:
    costs, totals = scratch[0], scratch[1]
    outward = block.run_up - block.start
    for turn in range(outward + block.stop - block.start):
        returning = turn >= outward
        x = block.start + turn - outward if returning else block.run_up - 1 - turn
        column = search.first_column + x * search.stride
        paths, travelled, direction = (block.forward, x, 1) if returning else (block.backward, turn, -1)
        for group in range(len(own)):
            y = group * LANES
            held = block.support[x - block.start, group] if x < block.stop else totals
            _compare(own[group, column], other[group], column, search, penalties, costs, held)
            border = BORDER // search.stride
            jumps = _jump_costs(guide, x + border, y + border, direction, penalties)
            places = (
                y,
                y + penalties.rise * travelled,
                y + paths.shape[2] - len(own) * LANES - penalties.fall * travelled,
            )
            _advance(
                paths, places, jumps, penalties.step, costs, held if returning else costs, totals if returning else held
            )
            if returning:
                _choose(totals, load(own, (group, column, SLOPE_PLANE, 0)) > UNSEEN, x, y, winners)


@inlined
def _compare(
    own: Bytes, other: Bytes, column: int, search: Search, penalties: Penalties, costs: Bytes, needed_next: Bytes
) -> None:
    """Give each level the number of census bits that differ, plus a capped difference of slopes."""
    origin = column - search.side * search.first_disparity
    to_edge = origin if search.side > 0 else len(other) - 1 - origin
    first, last = min(max(to_edge - len(other) + 1, 0), len(costs)), max(min(to_edge + 1, len(costs)), 0)
    unseen = full(_UNSEEN_COST, np.uint8)
    for level in range(first):
        store(costs, (level, 0), unseen)
    for level in range(last, len(costs)):
        store(costs, (level, 0), unseen)
    census, slope = (load(own, (0, 0)), load(own, (1, 0)), load(own, (2, 0))), load(own, (SLOPE_PLANE, 0))
    for level in range(first, last):
        x = origin - search.side * level
        prefetch(needed_next, (level, 0))
        other_slope = load(other, (x, SLOPE_PLANE, 0))
        cost = min(distance(slope, other_slope), penalties.slope_limit)
        for plane in range(CENSUS_PLANES):
            cost += count_bits(census[plane] ^ load(other, (x, plane, 0)))
        store(costs, (level, 0), where(min(slope, other_slope) == UNSEEN, unseen, cost))


@inlined
def _jump_cost(guide: Grey, x: int, y: int, dx: int, dy: int, penalties: Penalties) -> Vector:
    """Make a jump in depth cheaper where a path crosses an edge in the image."""
    edge = cast(distance(load(guide, (x, y)), load(guide, (x - dx, y - dy))), np.float32)
    halving = penalties.halving_edge * GREY_LEVEL
    return max(cast(full(penalties.jump * halving, np.float32) / (edge + halving), np.uint8), penalties.edge_jump)


@inlined
def _jump_costs(guide: Grey, x: int, y: int, direction: int, penalties: Penalties) -> tuple[Vector, ...]:
    return (
        _jump_cost(guide, x, y, direction, 0, penalties),
        _jump_cost(guide, x, y, direction, -penalties.rise, penalties),
        _jump_cost(guide, x, y, direction, penalties.fall, penalties),
    )


@inlined
def _begin_path(paths: Bytes, path: int, place: int, jump: Vector) -> tuple[Vector, ...]:
    worst = full(255, np.uint8)
    return worst, load(paths, (path, 0, place)), worst, load(paths, (path, paths.shape[1] - 1, place)), jump


@inlined
def _extend_path(
    paths: Bytes, path: int, place: int, level: int, cost: Vector, step: int, state: tuple[Vector, ...]
) -> tuple[Vector, tuple[Vector, ...]]:
    """Give the cheapest way into a level from the path's last pixel, and store it with the level's own cost."""
    below, here, least, last_least, jump = state
    above = load(paths, (path, level + 1, place))
    way_in = min(min(here, min(below, above) + step) - last_least, jump)
    store(paths, (path, level, place), way_in + cost)
    return way_in, (here, above, min(least, way_in + cost), last_least, jump)


@inlined
def _advance(
    paths: Bytes,
    places: tuple[int, ...],
    jumps: tuple[Vector, ...],
    step: int,
    costs: Bytes,
    before: Bytes,
    after: Bytes,
) -> None:
    """Move a sweep's paths on by a column, and add what they say of each level to `before`, giving `after`."""
    flat = _begin_path(paths, 0, places[0], jumps[0])
    rising = _begin_path(paths, 1, places[1], jumps[1])
    falling = _begin_path(paths, 2, places[2], jumps[2])
    for level in range(len(costs)):
        cost = load(costs, (level, 0))
        by_flat, flat = _extend_path(paths, 0, places[0], level, cost, step, flat)
        by_rising, rising = _extend_path(paths, 1, places[1], level, cost, step, rising)
        by_falling, falling = _extend_path(paths, 2, places[2], level, cost, step, falling)
        store(after, (level, 0), load(before, (level, 0)) + average(by_flat, average(by_rising, by_falling)))
    store(paths, (0, len(costs) + 1, places[0]), flat[2])
    store(paths, (1, len(costs) + 1, places[1]), rising[2])
    store(paths, (2, len(costs) + 1, places[2]), falling[2])


@inlined
def _choose(totals: Bytes, seen: Vector, x: int, y: int, winners: Winners) -> None:
    last = len(totals) - 1
    least = earlier = rival = previous = below = above = full(255, np.uint8)
    best = full(0, np.uint16)
    just_won = least < 0
    for level in range(last + 1):
        total = load(totals, (level, 0))
        wins = total < least
        rival = where(wins, earlier, where(just_won, rival, min(rival, total)))
        below, above = where(wins, previous, below), where(just_won, total, above)
        best = where(wins, level, best)
        earlier, least, previous, just_won = least, min(least, total), total, wins

    # Census costs rise in a V about the true disparity.
    down, up = cast(below - least, np.float32), cast(above - least, np.float32)
    steps = (cast(best, np.float32) + (down - up) / max(max(down, up) * 2, 1)) * STEPS + 0.5
    store(winners.steps, (x, y), where(seen & (best > 0) & (best < last), cast(max(steps, 0), np.uint16), 0))
    store(winners.lead, (x, y), rival - least)

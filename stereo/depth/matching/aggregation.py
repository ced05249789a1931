"""Matching costs, their smoothing along six paths, and the choice of a level for each pixel.

A sweep along the rows carries three paths: one flat, one rising and one falling. Two opposite sweeps make six.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import GREY_LEVEL, SLOPE_PLANE, UNSEEN, Bytes, Grey
from stereo.depth.matching.presets import Penalties
from stereo.depth.matching.search import STEPS, Search, Winners
from stereo.depth.matching.shortlist import CELL_COLUMNS, CELL_ROWS, Shortlist
from stereo.depth.matching.simd import (
    LANES,
    MAX_LANES,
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
from stereo.support.compiling import inlined, uncounted_kernel

_UNSEEN_COST = 10
_SUPPORT_BYTES = 64 << 20
_RUN_UP_COLUMNS = 48

Levels = NDArray[np.uint16]


class _Block(NamedTuple):
    """Columns whose backward sweep is held in memory for the forward one. It starts at `run_up`, beyond them."""

    start: int
    stop: int
    run_up: int
    backward: Bytes
    forward: Bytes
    support: Bytes


def find_winners(
    own: Bytes, other: Bytes, guide: Grey, search: Search, shortlist: Shortlist, penalties: Penalties
) -> Winners:
    """Match features that hold every `search.stride`-th row of a tile. `guide` has those of the first's image."""
    groups, columns, levels = len(own), search.columns, search.levels
    shape = columns, groups * LANES
    winners = Winners(np.empty(shape, np.uint16), np.empty(shape, np.uint8), np.empty(shape, np.uint8))

    blocks = -(-columns // max(_SUPPORT_BYTES // (search.stride * groups * levels * LANES), 2 * _RUN_UP_COLUMNS))
    width = -(-columns // blocks)
    longest = max(int(shortlist.counts.max()), 1)
    support, scratch = aligned_empty((width, groups, longest, LANES)), aligned_empty((2, longest, LANES))
    forward = _fresh_paths(columns, groups, levels, penalties)
    for start in range(0, columns, width):
        run_up = min(start + width + _RUN_UP_COLUMNS, columns)
        backward = _fresh_paths(run_up - start, groups, levels, penalties)
        block = _Block(start, min(start + width, columns), run_up, backward, forward, support)
        _sweep(own, other, guide, search, shortlist, penalties, block, scratch, winners)
    return winners


def _fresh_paths(columns: int, groups: int, levels: int, penalties: Penalties) -> Bytes:
    """Make a sweep's running costs: a row for each level, one that no path may enter, and one for their minimum.

    A rising or falling path keeps one place in these rows as it crosses the image's, so it updates in place.
    """
    lines = (groups * LANES + columns * max(penalties.rise, penalties.fall)) // MAX_LANES + 1
    # An odd number of cache lines a row spreads the levels over the cache's sets.
    paths = aligned_empty((3, levels + 2, (lines | 1) * MAX_LANES))
    paths.fill(255)
    return paths


@uncounted_kernel
def _sweep(
    own: Bytes,
    other: Bytes,
    guide: Grey,
    search: Search,
    shortlist: Shortlist,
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
        cell, last_cell = x // CELL_COLUMNS, (x - direction) // CELL_COLUMNS if travelled else x // CELL_COLUMNS
        for group in range(len(own)):
            y = group * LANES
            levels, count = shortlist.levels[cell, y // CELL_ROWS], np.intp(shortlist.counts[cell, y // CELL_ROWS])
            places = (
                y,
                y + penalties.rise * travelled,
                y + paths.shape[2] - len(own) * LANES - penalties.fall * travelled,
            )
            if cell != last_cell:
                _forget_others(paths, places, shortlist.levels[last_cell, y // CELL_ROWS], levels, count)
            held = block.support[x - block.start, group] if x < block.stop else totals
            if count:
                _compare(own[group, column], other[group], column, search, levels, count, penalties, costs, held)
                top = y + BORDER // search.stride
                jumps = _jump_costs(guide, column + BORDER, top, direction * search.stride, penalties)
                before, after = (held, totals) if returning else (costs, held)
                _advance(paths, places, jumps, penalties.step, levels, count, costs, before, after)
            if returning:
                seen = load(own, (group, column, SLOPE_PLANE, 0)) > UNSEEN
                _choose(totals, levels, count, search.levels, seen, x, y, winners)


@inlined
def _forget_others(paths: Bytes, places: tuple[int, ...], last_levels: Levels, levels: Levels, count: int) -> None:
    """On entering a cell, close the levels that the last one didn't search, whose costs are out of date."""
    at = 0
    for index in range(count):
        while last_levels[at] < levels[index]:
            at += 1
        if last_levels[at] != levels[index]:
            for path in range(3):
                store(paths, (path, levels[index], places[path]), full(255, np.uint8))


@inlined
def _compare(
    own: Bytes,
    other: Bytes,
    column: int,
    search: Search,
    levels: Levels,
    count: int,
    penalties: Penalties,
    costs: Bytes,
    needed_next: Bytes,
) -> None:
    """Give each level the number of census bits that differ, plus a capped difference of slopes."""
    origin, unseen = column - search.side * search.first_disparity, full(_UNSEEN_COST, np.uint8)
    census, slope = (load(own, (0, 0)), load(own, (1, 0)), load(own, (2, 0))), load(own, (SLOPE_PLANE, 0))
    for index in range(count):
        x = origin - search.side * levels[index]
        if np.uintp(x) >= np.uintp(len(other)):
            store(costs, (index, 0), unseen)
            continue
        prefetch(needed_next, (index, 0))
        other_slope = load(other, (x, SLOPE_PLANE, 0))
        cost = min(distance(slope, other_slope), penalties.slope_limit)
        first, second = census[0] ^ load(other, (x, 0, 0)), census[1] ^ load(other, (x, 1, 0))
        third, either = census[2] ^ load(other, (x, 2, 0)), first ^ second
        # Adding the planes bit by bit first leaves two to count, which is slow without AVX-512.
        twos = count_bits((first & second) | (either & third))
        cost += count_bits(either ^ third) + twos + twos
        store(costs, (index, 0), where(min(slope, other_slope) == UNSEEN, unseen, cost))


@inlined
def _jump_cost(guide: Grey, x: int, y: int, dx: int, dy: int, penalties: Penalties) -> Vector:
    """Make a jump in depth cheaper where a path crosses an edge in the image."""
    edge = cast(distance(load(guide, (x, y)), load(guide, (x - dx, y - dy))), np.float32)
    halving = penalties.halving_edge * GREY_LEVEL
    return max(cast(full(penalties.jump * halving, np.float32) / (edge + halving), np.uint8), penalties.edge_jump)


@inlined
def _jump_costs(guide: Grey, x: int, y: int, dx: int, penalties: Penalties) -> tuple[Vector, ...]:
    return (
        _jump_cost(guide, x, y, dx, 0, penalties),
        _jump_cost(guide, x, y, dx, -penalties.rise, penalties),
        _jump_cost(guide, x, y, dx, penalties.fall, penalties),
    )


@inlined
def _begin_path(paths: Bytes, path: int, place: int, level: int, jump: Vector) -> tuple[Vector, ...]:
    worst = full(255, np.uint8)
    return worst, load(paths, (path, level, place)), worst, load(paths, (path, paths.shape[1] - 1, place)), jump


@inlined
def _extend_path(
    paths: Bytes, path: int, place: int, level: int, next_level: int, cost: Vector, step: int, state: tuple[Vector, ...]
) -> tuple[Vector, tuple[Vector, ...]]:
    """Give the cheapest way into a level from the path's last pixel, and store it with the level's own cost."""
    below, here, least, last_least, jump = state
    above = load(paths, (path, next_level, place))
    way_in = min(min(here, min(below, above) + step) - last_least, jump)
    store(paths, (path, level, place), way_in + cost)
    return way_in, (here, above, min(least, way_in + cost), last_least, jump)


@inlined
def _advance(
    paths: Bytes,
    places: tuple[int, ...],
    jumps: tuple[Vector, ...],
    step: int,
    levels: Levels,
    count: int,
    costs: Bytes,
    before: Bytes,
    after: Bytes,
) -> None:
    """Move a sweep's paths on by a column, and add what they say of each level to `before`, giving `after`."""
    flat = _begin_path(paths, 0, places[0], levels[0], jumps[0])
    rising = _begin_path(paths, 1, places[1], levels[0], jumps[1])
    falling = _begin_path(paths, 2, places[2], levels[0], jumps[2])
    level = levels[0]
    for index in range(count):
        cost, next_level = load(costs, (index, 0)), levels[np.uintp(index + 1)]
        by_flat, flat = _extend_path(paths, 0, places[0], level, next_level, cost, step, flat)
        by_rising, rising = _extend_path(paths, 1, places[1], level, next_level, cost, step, rising)
        by_falling, falling = _extend_path(paths, 2, places[2], level, next_level, cost, step, falling)
        store(after, (index, 0), load(before, (index, 0)) + average(by_flat, average(by_rising, by_falling)))
        level = next_level
    store(paths, (0, paths.shape[1] - 1, places[0]), flat[2])
    store(paths, (1, paths.shape[1] - 1, places[1]), rising[2])
    store(paths, (2, paths.shape[1] - 1, places[2]), falling[2])


@inlined
def _choose(
    totals: Bytes, levels: Levels, count: int, all_levels: int, seen: Vector, x: int, y: int, winners: Winners
) -> None:
    least = earlier = rival = previous = below = above = full(255, np.uint8)
    low_byte = high_byte = full(0, np.uint8)
    last_lost = least > 0
    for index in range(count):
        total = load(totals, (index, 0))
        loses = least <= total
        rival = where(loses, where(last_lost, min(rival, total), rival), earlier)
        below, above = where(loses, below, previous), where(last_lost, above, total)
        low_byte = where(loses, low_byte, levels[index] & 255)
        if levels[index] > 255:
            high_byte = where(loses, high_byte, levels[index] >> 8)
        earlier, least, previous, last_lost = least, min(least, total), total, loses
    best, last = cast(high_byte, np.uint16) * 256 + cast(low_byte, np.uint16), all_levels - 1

    # Census costs rise in a V about the true disparity.
    down, up = cast(below - least, np.float32), cast(above - least, np.float32)
    steps = (cast(best, np.float32) + (down - up) / max(max(down, up) * 2, 1)) * STEPS + 0.5
    store(winners.steps, (x, y), where(seen & (best > 0) & (best < last), cast(max(steps, 0), np.uint16), 0))
    store(winners.lead, (x, y), rival - least)
    store(winners.cost, (x, y), least)

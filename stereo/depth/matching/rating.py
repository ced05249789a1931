"""From the levels that a search chose to refined ones, each with the odds that it is within a pixel of the truth."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching import edges
from stereo.depth.matching.clues import gather_clues
from stereo.depth.matching.features import Bytes
from stereo.depth.matching.network import CEILING, MARGIN, ONE, Network, Values, run
from stereo.depth.matching.search import STEP_BITS, STEPS, Search, Steps, Winners
from stereo.depth.matching.simd import LANES, cast, distance, full, load, store, where
from stereo.depth.matching.subpixel import Refined, refine
from stereo.depth.matching.tiles import BORDER, HALF_BORDER
from stereo.depth.matching.views import View
from stereo.support.compiling import kernel

LOG_ODDS = (-4, 12)
"""What a network's least and greatest outputs mean. A grade is a 256th of that span."""
PROBABILITIES = (1 / (1 + np.exp(-np.linspace(*LOG_ODDS, 513)[1::2]))).astype(np.float32)
"""Of each grade."""

_GRADE_BITS = (CEILING * ONE).bit_length() - 9
_MUTUAL_STEPS = 9 * STEPS // 4


class Evidence(NamedTuple):
    """What the searches of a tile found, for the first pixel of each block."""

    left: View
    right: View
    search: Search
    winners: Winners
    back: tuple[Search, Steps] | None  # a search of the right view


class Rated(NamedTuple):
    """A tile's pixels, with a border and parted by parity."""

    steps: Steps
    grades: Bytes
    refined: Refined
    clues: Values


def rate(network: Network, evidence: Evidence, blocks: Steps, steps: Steps | None, hints: Bytes | None = None) -> Rated:
    """Refine and rate the levels of blocks and, in place, those of pixels. Without the latter, blocks give them."""
    left, right, search, winners, back = evidence
    greys = left.own_greys
    others = np.zeros((1 if back is None else 2, *blocks.shape), np.uint16)
    _find_rivals(blocks, winners.cost, search.levels, others[0])
    if back is not None:
        _look_back(blocks, search, *back, others[1])
    mutual = np.zeros(blocks.shape, np.uint8)
    _find_mutual(blocks, others[-1], mutual)
    refined = refine(blocks, mutual, greys, right.greys, right.valid[0], search.first_column - search.first_disparity)
    if steps is None:
        steps = np.zeros(greys.shape, np.uint16)
        edges.take_nearest_alike(refined.steps, greys, steps)
    edges.interpolate(refined.steps, steps)
    clues = gather_clues(
        steps, greys, refined, winners, others, np.empty((0, 0, 0, 0), np.uint8) if hints is None else hints
    )
    grades = np.zeros(steps.shape, np.uint8)
    _grade(run(network, clues, winners.lead.shape[1]), steps, grades)
    return Rated(steps, grades, refined, clues)


@kernel
def _find_rivals(blocks: Steps, costs: Bytes, levels: int, rivals: Steps) -> None:
    """Give each block the level of the cheapest of the matches that point where its own does."""
    columns, rows = costs.shape
    claims: NDArray[np.uint32] = np.full((columns + levels // 2 + 2) * rows, 1 << 24, np.uint32)
    for x in range(columns):
        own, origin = blocks[x + HALF_BORDER, HALF_BORDER:], x + levels // 2 + 1
        for y in range(np.uintp(rows)):
            place = np.uintp((origin - (own[y] + STEPS >> STEP_BITS + 1)) * rows) + y
            claims[place] = min(claims[place], np.uint32((costs[x, y] if own[y] else 255) << 16 | own[y]))
    for x in range(columns):
        own, out = blocks[x + HALF_BORDER, HALF_BORDER:], rivals[x + HALF_BORDER, HALF_BORDER:]
        for y in range(np.uintp(rows)):
            out[y] = claims[np.uintp((x + levels // 2 + 1 - (own[y] + STEPS >> STEP_BITS + 1)) * rows) + y] & 65535


@kernel
def _look_back(blocks: Steps, search: Search, other_search: Search, other_steps: Steps, chosen: Steps) -> None:
    """Give each block the level that the pixel that it points at chose."""
    for x in range(search.columns):
        origin = search.first_column + 2 * x - search.first_disparity - other_search.first_column
        own, out = blocks[x + HALF_BORDER, HALF_BORDER:], chosen[x + HALF_BORDER, HALF_BORDER:]
        for y in range(np.uintp(other_steps.shape[1])):
            place = (origin * STEPS - own[y] + STEPS) >> STEP_BITS + 1
            inside: Any = min(max(place, 0), len(other_steps) - 1)
            out[y] = other_steps[np.uintp(inside), y] * (place == inside)


@kernel
def _find_mutual(blocks: Steps, others: Steps, mutual: Bytes) -> None:
    for x in range(HALF_BORDER, len(blocks) - HALF_BORDER):
        for y in range(HALF_BORDER, blocks.shape[1] - HALF_BORDER, LANES):
            agree = distance(load(blocks, (x, y)), load(others, (x, y))) <= _MUTUAL_STEPS
            store(mutual, (x, y), where(agree, full(1, np.uint8), 0))


@kernel
def _grade(outputs: Values, steps: Steps, grades: Bytes) -> None:
    for column in range(len(outputs) - 2):
        for row in range(0, steps.shape[2] - BORDER, LANES):
            for pixel in range(4):
                at = pixel // 2, BORDER + 2 * column + pixel % 2, HALF_BORDER + row
                grade = load(outputs, (column + 1, pixel, row + MARGIN)) >> _GRADE_BITS
                store(grades, at, cast(where(load(steps, at) > 0, grade, 0), np.uint8))

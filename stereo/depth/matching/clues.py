"""What a network is told of each block of 2x2 pixels. No clue depends on how far away the block is."""

import numpy as np

from stereo.depth.matching.features import Bytes, Grey, near
from stereo.depth.matching.network import MARGIN, ONE, Values, new_values
from stereo.depth.matching.search import Steps, Winners
from stereo.depth.matching.simd import LANES, Vector, cast, distance, full, load, store, where
from stereo.depth.matching.subpixel import Refined, miss_at
from stereo.depth.matching.tiles import HALF_BORDER
from stereo.support.compiling import inlined, kernel

UNIT = ONE // 128
"""Each clue is a whole number of these, from -255 to 255."""

_ALWAYS_GIVEN = 19


def gather_clues(steps: Steps, greys: Grey, refined: Refined, winners: Winners, others: Steps, hints: Bytes) -> Values:
    """Describe a tile's blocks.

    Args:
        steps: Every pixel's level, parted by parity as `greys` is.
        winners: For the blocks.
        others: Any number of second opinions on each block's level.
        hints: Any number of maps with a byte for every pixel, parted likewise.
    """
    columns, rows = winners.lead.shape
    clues = new_values(columns, _ALWAYS_GIVEN + len(others) + 4 * len(hints), rows)
    _gather(steps, greys, refined, winners, others, hints, clues)
    return clues


@kernel
def _gather(
    steps: Steps, greys: Grey, refined: Refined, winners: Winners, others: Steps, hints: Bytes, clues: Values
) -> None:
    blocks = refined.steps
    for column in range(len(winners.lead)):
        for row in range(0, winners.lead.shape[1], LANES):
            x, y, at = column + HALF_BORDER, row + HALF_BORDER, (column + 1, row + MARGIN)
            own = load(blocks, (x, y))
            # A depth edge that lies on no edge of the image is misplaced.
            for pixel in range(4):
                across, down = 2 * x + pixel % 2, pixel // 2
                grey = near(greys, across, y, down) >> 4
                _put(clues, at, pixel, _squash(distance(grey, near(greys, across + 1, y, down) >> 4)))
                _put(clues, at, 4 + pixel, _difference(grey, near(greys, across, y, down + 1) >> 4))
                if pixel:
                    _put(clues, at, 7 + pixel, _difference(load(steps, (down, across, y)), own))
                for hint in range(len(hints)):
                    _put(clues, at, clues.shape[1] - 1 - 4 * hint - pixel, load(hints, (hint, down, across, y)))
            _put(clues, at, 11, _difference(load(blocks, (x + 1, y)), own))
            _put(clues, at, 12, _difference(load(blocks, (x, y + 1)), own))
            for side in range(2):
                _put(clues, at, 13 + side, _squash(miss_at(refined, 2 * x + side, y)))
            _put(clues, at, 15, load(refined.agreement, (x, y)))
            _put(clues, at, 16, _squash(cast(load(winners.lead, (column, row)), np.uint16) * 8))
            _put(clues, at, 17, _squash(cast(load(winners.cost, (column, row)), np.uint16) * 8))
            _put(clues, at, 18, where(own > 0, full(0, np.int16), 128))
            for other in range(len(others)):
                _put(clues, at, _ALWAYS_GIVEN + other, _difference(load(others, (other, x, y)), own))


@inlined
def _put(clues: Values, at: tuple[int, int], clue: int, value: Vector) -> None:
    store(clues, (at[0], clue, at[1]), cast(value, np.int16) * UNIT)


@inlined
def _squash(size: Vector) -> Vector:
    """Follow a logarithm with four straight lines, from 0 to 255."""
    return cast(min(min(size, (size >> 2) + 48), min((size >> 4) + 96, min((size >> 6) + 144, 255))), np.int16)


@inlined
def _difference(first: Vector, second: Vector) -> Vector:
    size = _squash(distance(first, second))
    return where(first > second, size, size * -1)

"""Giving every pixel of a surface its level, with the surface's edges on those of the image."""

import numpy as np

from stereo.depth.matching.features import Bytes, Grey
from stereo.depth.matching.search import STEPS, SURFACE_STEPS, Steps
from stereo.depth.matching.simd import LANES, Vector, average, cast, distance, full, high_product, load, store, where
from stereo.depth.matching.tiles import BORDER, HALF_BORDER, aligned_empty
from stereo.support.compiling import inlined, kernel

# Every sixth pixel, in rows of one parity.
_VOTERS = np.array([(dx, dy // 2) for dx in range(-12, 13, 6) for dy in range(-12, 13, 6)])
_SURE_SAY = 160  # of 255. A pixel with this much say keeps its level.
_UNLIKE_COLOUR = 40  # A voter that differs by this much in any colour has no vote.


@kernel
def take_nearest_alike(blocks: Steps, greys: Grey, steps: Steps) -> None:
    """Give each pixel the level of the most alike of the matched pixels beside it. Its rows are parted by parity."""
    for x in range(BORDER, 2 * (len(blocks) - HALF_BORDER)):
        for y in range(HALF_BORDER, blocks.shape[1] - HALF_BORDER, LANES):
            for row in range(2):
                own, chosen, least = load(greys, (row, x, y)), full(0, np.uint16), full(65535, np.uint16)
                for block in range(x // 2, (x + 1) // 2 + 1):
                    for below in range(row + 1):
                        level = load(blocks, (block, y + below))
                        unlike = where(level == 0, 65535, distance(own, load(greys, (0, 2 * block, y + below))))
                        chosen, least = where(unlike < least, level, chosen), min(unlike, least)
                store(steps, (row, x, y), chosen)


@kernel
def interpolate(blocks: Steps, steps: Steps) -> None:
    """Replace each pixel's level by the mean of the refined ones beside it that lie on its surface."""
    for x in range(BORDER, 2 * (len(blocks) - HALF_BORDER)):
        for y in range(HALF_BORDER, blocks.shape[1] - HALF_BORDER, LANES):
            before, after = load(blocks, (x // 2, y)), load(blocks, ((x + 1) // 2, y))
            # Refining has forgotten the blocks that point out of the other image, and their pixels go with them.
            seen = max(before, after) > 0
            even, odd = where(seen, load(steps, (0, x, y)), 0), where(seen, load(steps, (1, x, y)), 0)
            store(steps, (0, x, y), _between(even, before, after))
            rising = _between(odd, load(blocks, (x // 2, y + 1)), after)
            store(steps, (1, x, y), average(rising, _between(odd, before, load(blocks, ((x + 1) // 2, y + 1)))))


@inlined
def _between(own: Vector, first: Vector, second: Vector) -> Vector:
    on_first = (distance(own, first) <= SURFACE_STEPS) & (min(own, first) > 0)
    on_second = (distance(own, second) <= SURFACE_STEPS) & (min(own, second) > 0)
    return where(on_first, where(on_second, average(first, second), first), where(on_second, second, own))


def vote(steps: Steps, say: Bytes, colours: Bytes, levels: int) -> tuple[Steps, Bytes]:
    """Give a doubtful pixel the median level of its neighbours, weighted by their `say` and their like colour.

    Returns:
        The levels, and two hints for each: the share of the vote that it had, and its own say if it stayed.
    """
    voted, hints = np.zeros(steps.shape, np.uint16), np.zeros((2, *steps.shape), np.uint8)
    ballots = aligned_empty((2, len(_VOTERS), LANES), np.uint16)
    for parity in range(2):
        arrays = steps[parity], say[parity], np.ascontiguousarray(colours[:, parity])
        _vote(*arrays, levels.bit_length(), ballots[0], ballots[1], voted[parity], hints[0, parity], hints[1, parity])
    return voted, hints


@kernel
def _vote(
    steps: Steps,
    say: Bytes,
    colours: Bytes,
    halvings: int,
    levels: Steps,
    weights: Steps,
    voted: Steps,
    shares: Bytes,
    stayed: Bytes,
) -> None:
    for x in range(BORDER, len(steps) - BORDER):
        for y in range(HALF_BORDER, steps.shape[1] - HALF_BORDER, LANES):
            total, most = full(0, np.uint16), full(0, np.uint16)
            low, high = full(65535, np.uint16), full(0, np.uint16)
            for voter in range(len(_VOTERS)):
                at_x, at_y = x + _VOTERS[voter, 0], y + _VOTERS[voter, 1]
                unlike = full(0, np.uint8)
                for colour in range(len(colours)):
                    unlike = max(unlike, distance(load(colours, (colour, x, y)), load(colours, (colour, at_x, at_y))))
                level, alike = load(steps, (at_x, at_y)), cast(full(_UNLIKE_COLOUR, np.uint8) - unlike, np.uint16)
                alike = cast((alike * alike * alike) >> 1, np.int16)
                weight = cast(high_product(alike, cast(load(say, (at_x, at_y)), np.int16) * 16), np.uint16)
                total, most = total + weight, most + cast(alike >> 4, np.uint16)
                low, high = min(low, where(level > 0, level, 65535)), max(high, level)
                store(levels, (voter, 0), level)
                store(weights, (voter, 0), weight)
            # Halving the span of levels finds the median with no sorting.
            for _ in range(halvings):
                middle, below = average(low, high), full(0, np.uint16)
                for voter in range(len(_VOTERS)):
                    below += where(load(levels, (voter, 0)) < middle, load(weights, (voter, 0)), 0)
                higher = below <= total >> 1
                low, high = where(higher, middle, low), where(higher, high, middle)
            own, own_say, median = load(steps, (x, y)), load(say, (x, y)), average(low, high)
            moves = (min(own, total) > 0) & (distance(own, median) > STEPS) & (own_say < _SURE_SAY)
            chosen, support = where(moves, median, own), full(0, np.uint16)
            for voter in range(len(_VOTERS)):
                support += where(
                    distance(load(levels, (voter, 0)), chosen) < SURFACE_STEPS, load(weights, (voter, 0)), 0
                )
            store(voted, (x, y), chosen)
            store(shares, (x, y), cast(cast(support, np.float32) * 255 / cast(most, np.float32), np.uint8))
            store(stayed, (x, y), where(moves, 0, own_say))

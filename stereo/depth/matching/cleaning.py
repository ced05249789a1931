"""Dropping matches that can't be trusted, and moving the edges of the rest onto those of the image."""

import numpy as np

from stereo.depth.compiling import kernel
from stereo.depth.matching.aggregation import STEPS, Search, Steps
from stereo.depth.matching.features import GREY_LEVEL, Bytes, Grey
from stereo.depth.matching.simd import LANES, average, cast, distance, full, load, store, where
from stereo.depth.matching.tiles import BORDER

_UNKNOWN_HANDICAP = 10 * GREY_LEVEL
_VOTE_RADIUS = 2
_VOTE_SPACING = 3
_VOTERS = (2 * _VOTE_RADIUS + 1) ** 2


@kernel
def keep_mutual(steps: Steps, search: Search, other_steps: Steps, other_search: Search, tolerance: int) -> None:
    """Keep a match only if the pixel that it points at chose about the same level."""
    halving = search.stride // 2
    for x in range(len(steps)):
        origin = search.first_column + x * search.stride - search.first_disparity - other_search.first_column
        for y in range(steps.shape[1]):
            own = np.intp(steps[x, y])
            place = ((origin * STEPS - own + search.stride * STEPS // 2) // STEPS) >> halving
            inside = min(max(place, 0), len(other_steps) - 1)
            other = np.intp(other_steps[np.uintp(inside), y])
            steps[x, y] = own * ((abs(own - other) <= tolerance) & (other > 0) & (place == inside))


@kernel
def fill_between(doubled: Steps, doubled_grey: Grey, grey: Grey, steps: Steps) -> None:
    """Give each pixel the level of the most alike of the nearest matched pixels, which `doubled` repeats 2x2."""
    for x in range(BORDER, len(steps) - BORDER):
        for y in range(BORDER, steps.shape[1] - BORDER, LANES):
            chosen, least = full(0, np.uint16), full(65535, np.uint16)
            for dx, dy in ((0, 0), (0, 1), (1, 0), (1, 1)):
                level = load(doubled, (x + dx, y + dy))
                unlike = distance(load(grey, (x, y)), load(doubled_grey, (x + dx, y + dy)))
                unlike = where(level == 0, unlike + _UNKNOWN_HANDICAP, unlike)
                chosen, least = where(unlike < least, level, chosen), min(unlike, least)
            store(steps, (x, y), chosen)


@kernel
def close_pinholes(steps: Steps, dx: int, dy: int, reach: int, closed: Steps) -> None:
    """Try a small gap at the level of its two ends, if they lie on one surface. The images still have to agree."""
    for x in range(BORDER, len(steps) - BORDER):
        for y in range(BORDER, steps.shape[1] - BORDER, LANES):
            before = after = load(steps, (x, y))
            for away in range(1, reach + 1):
                before = where(before > 0, before, load(steps, (x - away * dx, y - away * dy)))
                after = where(after > 0, after, load(steps, (x + away * dx, y + away * dy)))
            level = (distance(before, after) <= 2 * STEPS) & (min(before, after) > 0)
            store(closed, (x, y), where(level, average(before, after), 0))


@kernel
def vote(steps: Steps, colours: Bytes, halvings: int, reach: int, voted: Steps) -> None:
    """Replace a level that is far from the median of its neighbours', weighted by how alike their colours are."""
    levels, weights = np.empty((_VOTERS, LANES), np.uint16), np.empty((_VOTERS, LANES), np.uint16)
    for x in range(BORDER, len(steps) - BORDER):
        for y in range(BORDER, steps.shape[1] - BORDER, LANES):
            total, low, high = full(0, np.uint16), full(65535, np.uint16), full(0, np.uint16)
            voter = 0
            for at_x in range(x - _VOTE_RADIUS * _VOTE_SPACING, x + _VOTE_RADIUS * _VOTE_SPACING + 1, _VOTE_SPACING):
                for at_y in range(
                    y - _VOTE_RADIUS * _VOTE_SPACING, y + _VOTE_RADIUS * _VOTE_SPACING + 1, _VOTE_SPACING
                ):
                    unlike = full(0, np.uint8)
                    for channel in range(len(colours)):
                        unlike = max(
                            unlike, distance(load(colours, (channel, x, y)), load(colours, (channel, at_x, at_y)))
                        )
                    level, alike = load(steps, (at_x, at_y)), cast(full(reach, np.uint8) - unlike, np.uint16)
                    weight = where(level > 0, (alike * alike * alike) >> 6, 0)
                    total, low, high = total + weight, where(level > 0, min(low, level), low), max(high, level)
                    store(levels, (voter, 0), level)
                    store(weights, (voter, 0), weight)
                    voter += 1
            for _ in range(halvings):
                middle, below = average(low, high), full(0, np.uint16)
                for voter in range(_VOTERS):
                    below = where(load(levels, (voter, 0)) < middle, below + load(weights, (voter, 0)), below)
                higher = below <= total >> 1
                low, high = where(higher, middle, low), where(higher, high, middle)
            own = load(steps, (x, y))
            store(voted, (x, y), where((own > 0) & (distance(own, low) > STEPS), low, own))

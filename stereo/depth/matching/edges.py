"""Giving every pixel of a surface its level, with the surface's edges on those of the image."""

import cv2
import numpy as np

from stereo.depth.matching.features import GREY_LEVEL, Bytes, Grey
from stereo.depth.matching.search import STEPS, SURFACE_STEPS, Steps
from stereo.depth.matching.simd import LANES, average, cast, distance, full, load, store, where
from stereo.depth.matching.tiles import BORDER, enlarge, even_rows
from stereo.support.compiling import kernel

_UNKNOWN_HANDICAP = 10 * GREY_LEVEL
_PINHOLE_RADIUS = 6
_VOTERS = np.array([(dx, dy) for dx in range(-6, 7, 3) for dy in range(-6, 7, 3)])
_UNLIKE_COLOUR = 40


def at_every_pixel(steps: Steps, grey: Grey, stride: int) -> Steps:
    """Spread the levels of every `stride`-th row and column over a tile with its border."""
    bordered = np.asarray(cv2.copyMakeBorder(steps, *(BORDER // stride,) * 4, cv2.BORDER_CONSTANT), np.uint16)
    if stride == 1:
        return bordered
    spread = np.zeros(grey.shape, np.uint16)
    _fill_between(enlarge(bordered, 2), enlarge(even_rows(grey[::2]), 2), grey, spread)
    return spread


def close_pinholes(steps: Steps) -> Steps:
    """Try each small gap at the level of its two ends, if they lie on one surface. The images still have to agree."""
    along_rows, closed = np.zeros(steps.shape, np.uint16), np.zeros(steps.shape, np.uint16)
    _bridge(steps, 1, 0, along_rows)
    _bridge(along_rows, 0, 1, closed)
    return closed


def vote(steps: Steps, colours: Bytes, levels: int) -> Steps:
    """Replace a level that is far from the median of its neighbours', weighted by how alike their colours are."""
    voted = np.zeros(steps.shape, np.uint16)
    ballots = np.empty((2, len(_VOTERS), LANES), np.uint16)
    _vote(steps, np.array(cv2.split(colours)), levels.bit_length() + 1, ballots[0], ballots[1], voted)
    return voted


@kernel
def _fill_between(doubled: Steps, doubled_grey: Grey, grey: Grey, steps: Steps) -> None:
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
def _bridge(steps: Steps, dx: int, dy: int, closed: Steps) -> None:
    for x in range(BORDER, len(steps) - BORDER):
        for y in range(BORDER, steps.shape[1] - BORDER, LANES):
            before = after = load(steps, (x, y))
            for away in range(1, _PINHOLE_RADIUS + 1):
                before = where(before > 0, before, load(steps, (x - away * dx, y - away * dy)))
                after = where(after > 0, after, load(steps, (x + away * dx, y + away * dy)))
            one_surface = (distance(before, after) <= SURFACE_STEPS) & (min(before, after) > 0)
            store(closed, (x, y), where(one_surface, average(before, after), 0))


@kernel
def _vote(steps: Steps, colours: Bytes, halvings: int, levels: Steps, weights: Steps, voted: Steps) -> None:
    for x in range(BORDER, len(steps) - BORDER):
        for y in range(BORDER, steps.shape[1] - BORDER, LANES):
            total, low, high = full(0, np.uint16), full(65535, np.uint16), full(0, np.uint16)
            for voter in range(len(_VOTERS)):
                at_x, at_y = x + _VOTERS[voter, 0], y + _VOTERS[voter, 1]
                unlike = full(0, np.uint8)
                for colour in range(len(colours)):
                    unlike = max(unlike, distance(load(colours, (colour, x, y)), load(colours, (colour, at_x, at_y))))
                level, alike = load(steps, (at_x, at_y)), cast(full(_UNLIKE_COLOUR, np.uint8) - unlike, np.uint16)
                weight = where(level > 0, (alike * alike * alike) >> 6, 0)
                total, low, high = total + weight, where(level > 0, min(low, level), low), max(high, level)
                store(levels, (voter, 0), level)
                store(weights, (voter, 0), weight)
            # Halving the span of levels finds the median with no sorting.
            for _ in range(halvings):
                middle, below = average(low, high), full(0, np.uint16)
                for voter in range(len(_VOTERS)):
                    below = where(load(levels, (voter, 0)) < middle, below + load(weights, (voter, 0)), below)
                higher = below <= total >> 1
                low, high = where(higher, middle, low), where(higher, high, middle)
            own = load(steps, (x, y))
            store(voted, (x, y), where((own > 0) & (distance(own, low) > STEPS), low, own))

"""Keeping only the matches that can be trusted, and writing them out."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import GREY_LEVEL, Bytes, Grey, near
from stereo.depth.matching.rating import PROBABILITIES, Rated
from stereo.depth.matching.search import STEPS, SURFACE_STEPS, Steps
from stereo.depth.matching.simd import LANES, Vector, distance, full, load, store, where
from stereo.depth.matching.thin import ON_LINE, find_thin
from stereo.depth.matching.tiles import BORDER, HALF_BORDER
from stereo.support.compiling import inlined, kernel

_MIN_PATCH_BLOCKS = 30
_BURNT_OUT = 254 * GREY_LEVEL
_GLARE_PX = 3

# Of being within a pixel. Even among the least likely that stay, 60 to 70% are within two.
_MIN_PROBABILITY = 0.3
# A wall that shows through a cable is worse than a misplaced edge, so there a match has to be likelier.
_MIN_PROBABILITY_IF_THIN = 0.75
# A doubtful match that passes the other checks here is likelier than the network knew. Fitted on the tuning scenes.
_CONFIDENCES = PROBABILITIES + np.float32(0.28) * (1 - PROBABILITIES) ** 2

# Noise agrees a little by chance, so faint agreement has to hold over a wide window. The cap keeps one strong edge
# from vouching for the plain paint beside it.
_AGREEMENT_BLOCKS = 15
_AGREEMENT_CAP = 96
_MIN_MEAN_AGREEMENT = 48
_SURE_AGREEMENT = 190


def keep_trusted(rated: Rated, greys: Grey, repeating: NDArray[np.bool_]) -> None:
    """Make the levels 0, in place, where they are unlikely, burnt out, repeating, isolated or on plain paint.

    Smoothing often guesses plain paint rightly, and the network knows it. But a guess would hide a dent.
    """
    agreement = rated.refined.agreement[HALF_BORDER:-HALF_BORDER, HALF_BORDER:-HALF_BORDER]
    capped: Any = cv2.threshold(agreement, _AGREEMENT_CAP, 0, cv2.THRESH_TRUNC)[1]
    blank = (cv2.blur(capped, (_AGREEMENT_BLOCKS,) * 2) < _MIN_MEAN_AGREEMENT) & (agreement < _SURE_AGREEMENT)
    marks = find_thin(greys, rated.refined)
    least, least_if_thin = np.searchsorted(PROBABILITIES, [_MIN_PROBABILITY, _MIN_PROBABILITY_IF_THIN]).astype(np.uint8)
    refused = (blank | repeating | (marks == ON_LINE)).view(np.uint8) * np.uint8(255)
    blocks = np.zeros(np.add(marks.shape, 2), np.uint16)
    _keep_likely(rated.steps, rated.grades, np.maximum(refused, marks * (least_if_thin - least) + least), greys, blocks)
    cv2.filterSpeckles(blocks.view(np.int16), 0, _MIN_PATCH_BLOCKS, SURFACE_STEPS)
    _keep_on_patches(rated.steps, blocks)


@kernel
def _keep_likely(steps: Steps, grades: Bytes, to_beat: Bytes, greys: Grey, blocks: Steps) -> None:
    """Also give each block the level of its likeliest pixel. `blocks` has a border of one."""
    for column in range(len(to_beat)):
        for row in range(0, to_beat.shape[1], LANES):
            level, best = full(0, np.uint16), full(0, np.uint8)
            for pixel in range(4):
                down, x, y = pixel // 2, BORDER + 2 * column + pixel % 2, HALF_BORDER + row
                grade = where(_glares(greys, x, y, down), 0, load(grades, (down, x, y)))
                kept = where(grade > load(to_beat, (column, row)), load(steps, (down, x, y)), 0)
                store(steps, (down, x, y), kept)
                level, best = where(grade > best, kept, level), max(grade, best)
            store(blocks, (column + 1, row + 1), level)


@inlined
def _glares(greys: Grey, x: int, y: int, down: int) -> Vector:
    """A lone burnt-out spark is texture."""
    across = max(near(greys, x - _GLARE_PX, y, down), near(greys, x + _GLARE_PX, y, down))
    upright = max(near(greys, x, y, down - _GLARE_PX), near(greys, x, y, down + _GLARE_PX))
    return min(near(greys, x, y, down), min(across, upright)) > _BURNT_OUT - 1


@kernel
def _keep_on_patches(steps: Steps, blocks: Steps) -> None:
    """Keep a pixel if it is on the surface of one of the four blocks nearest to it."""
    for column in range(len(blocks) - 2):
        for row in range(0, blocks.shape[1] - 2, LANES):
            for pixel in range(4):
                at = pixel // 2, BORDER + 2 * column + pixel % 2, HALF_BORDER + row
                own, kept = load(steps, at), full(0, np.uint16)
                for block in range(4):
                    level = load(blocks, (column + pixel % 2 + block % 2, row + pixel // 2 + block // 2))
                    kept = where((level > 0) & (distance(own, level) <= SURFACE_STEPS), own, kept)
                store(steps, at, kept)


@kernel
def write_rows(
    steps: Steps,
    grades: Bytes,
    first_disparity: int,
    at: tuple[int, int],
    disparity: NDArray[np.float32],
    confidence: NDArray[np.float32],
) -> None:
    """Convert rows in the image's order into every other row of the results, from `at` on."""
    for row in range(len(steps)):
        levels, odds = steps[row], grades[row]
        out, sure = disparity[at[1] + 2 * row, at[0] :], confidence[at[1] + 2 * row, at[0] :]
        for x in range(np.uintp(len(levels))):
            out[x] = (
                np.float32(levels[x]) * np.float32(1 / STEPS) + np.float32(first_disparity)
                if levels[x]
                else np.float32(np.nan)
            )
        for x in range(np.uintp(len(levels))):
            sure[x] = _CONFIDENCES[odds[x]] * np.float32(levels[x] > 0)

"""The steps that match one tile."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching import edges
from stereo.depth.matching.aggregation import find_winners
from stereo.depth.matching.alignment import align_rows
from stereo.depth.matching.features import Bytes, describe
from stereo.depth.matching.network import Network
from stereo.depth.matching.presets import EVERY_OTHER_PIXEL, EVERY_PIXEL
from stereo.depth.matching.rating import PROBABILITIES, Evidence, Rated, rate
from stereo.depth.matching.repeats import find_repeats
from stereo.depth.matching.search import Search, Steps, Winners
from stereo.depth.matching.shortlist import every_level, levels_found
from stereo.depth.matching.tiles import BORDER, HALF_BORDER, Tile, by_parity, even_rows, interleave
from stereo.depth.matching.views import Pair, View, cut_colours, cut_views

# A later search tries the levels that the first found nearby, and this many on each side.
_MARGIN_LEVELS = 4
_SAY = np.rint(255 * PROBABILITIES**2).astype(np.uint8)
"""How much a match of each grade counts in a vote."""


def match_tile(
    pair: Pair, tile: Tile, every_pixel: bool, networks: Sequence[Network]
) -> tuple[Rated, View, NDArray[np.bool_]] | None:
    """Give a tile's matches, its left view, and which blocks repeat. None if it can have no match.

    Args:
        networks: The first rates what the search found. Each later one rates that after a vote among neighbours.
    """
    if (views := cut_views(pair, tile)) is None:
        return None
    left, right = views
    search = left.search(1, pair.disparities, 2)
    own, other = (describe(view.greys, view.valid[0], EVERY_OTHER_PIXEL) for view in views)
    shortlist = every_level(search, len(tile.rows) // 2)
    winners = find_winners(own, other, left.greys[0], search, shortlist, EVERY_OTHER_PIXEL.penalties)
    evidence = Evidence(left, right, search, winners, None)
    if every_pixel:
        evidence, steps = _search_every_pixel(evidence, own, pair.disparities)
        rated = rate(networks[0], evidence, steps[0, ::2].copy(), steps)
    else:
        blocks = _tidied(winners.steps, HALF_BORDER)
        blocks *= left.valid[0, left.searched.start :: 2][: len(blocks)]
        rated = rate(networks[0], evidence, blocks, None)
    for network in networks[1:]:
        say = np.array([cv2.LUT(grades, _SAY) for grades in rated.grades], np.uint8)
        steps, hints = edges.vote(rated.steps, say, cut_colours(pair, tile), search.levels)
        rated = rate(network, evidence, steps[0, ::2].copy(), steps, hints)
    return rated, left, find_repeats(own, search)


def count_repeating(pair: Pair, tile: Tile) -> int:
    """Count the pixels of a tile's kept part that lie in a repeating pattern."""
    if (views := cut_views(pair, tile)) is None:
        return 0
    left = views[0]
    repeating = find_repeats(
        describe(left.greys, left.valid[0], EVERY_OTHER_PIXEL), left.search(1, pair.disparities, 2)
    )
    start, stop = (row - tile.rows.start for row in (tile.kept_rows.start, tile.kept_rows.stop))
    return 4 * int(np.count_nonzero(repeating[:, start // 2 : stop // 2]))


def _tidied(steps: Steps, border: int) -> Steps:
    return np.asarray(cv2.copyMakeBorder(cv2.medianBlur(steps, 3), *(border,) * 4, cv2.BORDER_CONSTANT), np.uint16)


def _search_every_pixel(first: Evidence, own: Bytes, disparities: range) -> tuple[Evidence, Steps]:
    """Line the rows up, then search the right view's blocks and the left one's pixels, among the levels found."""
    left, right, search, winners, _ = first
    left_grey = interleave(left.greys)
    right_grey = align_rows(left_grey, interleave(right.greys), winners, search)
    right = right._replace(greys=by_parity(right_grey))

    def again(features: Sequence[Bytes], guide: NDArray[np.uint16], later: Search) -> Winners:
        penalties = (EVERY_PIXEL if later.stride == 1 else EVERY_OTHER_PIXEL).penalties
        shortlist = levels_found(winners.steps, search, later, _MARGIN_LEVELS)
        return find_winners(features[0], features[1], guide, later, shortlist, penalties)

    back = right.search(-1, disparities, 2)
    returned = again((describe(right.greys, right.valid[0], EVERY_OTHER_PIXEL), own), right.greys[0], back)
    valid = interleave(left.valid), interleave(right.valid)
    features = [
        describe(grey[None], mask, EVERY_PIXEL) for grey, mask in zip((left_grey, right_grey), valid, strict=True)
    ]
    fine = again(
        features, np.asarray(cv2.GaussianBlur(left_grey, (3, 3), 0), np.uint16), left.search(1, disparities, 1)
    )
    steps = _tidied(fine.steps, BORDER)
    steps *= valid[0][left.searched.start :][: len(steps)]
    of_blocks = Winners(winners.steps, even_rows(fine.lead[::2]), even_rows(fine.cost[::2]))
    return Evidence(left, right, search, of_blocks, (back, _tidied(returned.steps, 0))), by_parity(steps)

"""The steps that match one tile."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching import edges, trust
from stereo.depth.matching.aggregation import find_winners
from stereo.depth.matching.alignment import align_rows
from stereo.depth.matching.features import CENSUS_RADIUS, GREY_LEVEL, Bytes, Grey, describe
from stereo.depth.matching.presets import PRESETS, Preset
from stereo.depth.matching.repeats import find_repeats
from stereo.depth.matching.search import STEPS, Search, Winners
from stereo.depth.matching.shortlist import every_level, levels_found
from stereo.depth.matching.subpixel import refine
from stereo.depth.matching.tiles import BORDER, Tile, cut_out, enlarge
from stereo.formats.images import Image, to_grey

_FIRST_PASS = PRESETS["fast"]
_CENSUS_WINDOW = np.ones((2 * CENSUS_RADIUS + 1,) * 2, np.uint8)


@dataclass(frozen=True)
class Job:
    """A checked pair, and what to search in it."""

    images: tuple[Image, Image]
    gains: tuple[int, ...]  # to fill 16 bits
    valid: tuple[Bytes, Bytes]
    disparities: range  # with the extra level at each end
    preset: Preset


class _View(NamedTuple):
    """One image's part of a tile. Both images are cut at the same columns."""

    grey: Grey
    valid: Bytes
    searched: range  # the columns to find matches for, counted from the cut


class _Pass(NamedTuple):
    """A search of the left view, with the features of both."""

    search: Search
    features: tuple[Bytes, Bytes]
    winners: Winners


def match_tile(job: Job, tile: Tile) -> tuple[NDArray[np.float32], Bytes] | None:
    """Give the disparity and the confidence of a tile's kept part, in `[x, y]` order. None if it can have no match."""
    if (views := _cut_views(job, tile)) is None:
        return None
    (left, right), preset = views, job.preset
    first = _search_every_level(left, right, job.disparities)
    if preset.align_rows:
        right = right._replace(grey=align_rows(left.grey, right.grey, first.winners, first.search))
    steps, lead = _match_both_ways(left, right, first, preset)

    own = slice(left.searched.start, left.searched.stop + 2 * BORDER)
    steps = edges.at_every_pixel(steps, left.grey[own], preset.stride)
    if preset.vote:
        steps = edges.vote(steps, _cut_colours(job, tile), len(job.disparities))
    steps = edges.close_pinholes(steps)
    steps *= left.valid[own]
    trust.drop_glare(steps, left.grey[own])
    disparity, agreement, overlooked = refine(
        steps, left.grey[own], right.grey, right.valid, own.start, job.disparities.start
    )
    trust.drop_unconfirmed(disparity, agreement, overlooked)

    clarity = enlarge(cv2.convertScaleAbs(cv2.blur(lead, (5, 5)), alpha=510 / preset.penalties.jump), preset.stride)
    confidence = np.asarray(cv2.multiply(agreement, clarity[: len(agreement)], scale=1 / 255), np.uint8)
    kept = _within(tile.kept_columns, tile.columns), _within(tile.kept_rows, tile.rows)
    return disparity[kept], confidence[kept]


def count_repeating(job: Job, tile: Tile) -> int:
    """Count the pixels of a tile's kept part that lie in a repeating pattern."""
    if (views := _cut_views(job, tile)) is None:
        return 0
    left, stride = views[0], _FIRST_PASS.stride
    repeating = find_repeats(describe(left.grey, left.valid, _FIRST_PASS), _search(left, 1, job.disparities, stride))
    kept = _within(tile.kept_rows, tile.rows)
    return int(np.count_nonzero(repeating[:, kept.start // stride : kept.stop // stride])) * stride**2


def _within(part: range, whole: range) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def _cut_views(job: Job, tile: Tile) -> tuple[_View, _View] | None:
    width, least, greatest = job.images[0].shape[1], job.disparities[0], job.disparities[-1]
    reached = range(max(tile.columns.start - greatest, 0), min(tile.columns.stop - least, width))
    if not reached:
        return None
    # To choose freely, the right pixels that the tile can reach need all the left ones that they can reach.
    span = range(max(reached.start + min(least, 0), 0), min(reached.stop + max(greatest, 0), width))
    span = range(min(span.start, tile.columns.start), max(span.stop, tile.columns.stop))

    def view(index: int, searched: range) -> _View:
        image, gain = job.images[index], job.gains[index]
        grey = cut_out(image, span, tile.rows, lambda part: _deep_grey(part, gain))
        # A census near the edge of a mask would see the black beyond it.
        valid = cut_out(
            job.valid[index], span, tile.rows, lambda part: cv2.erode(part, _CENSUS_WINDOW), cv2.BORDER_CONSTANT
        )
        return _View(grey, valid, range(searched.start - span.start, searched.stop - span.start))

    return view(0, tile.columns), view(1, reached)


def _deep_grey(image: Image, gain: int) -> Image:
    deep = image.astype(np.uint16)
    deep *= np.uint16(gain)
    return to_grey(deep)


def _cut_colours(job: Job, tile: Tile) -> Bytes:
    scale = job.gains[0] / GREY_LEVEL
    return cut_out(job.images[0], tile.columns, tile.rows, lambda part: cv2.convertScaleAbs(part, alpha=scale))


def _search(view: _View, side: int, disparities: range, stride: int) -> Search:
    return Search(view.searched.start, len(view.searched[::stride]), stride, disparities.start, len(disparities), side)


def _search_every_level(left: _View, right: _View, disparities: range) -> _Pass:
    search = _search(left, 1, disparities, _FIRST_PASS.stride)
    own, other = (describe(view.grey, view.valid, _FIRST_PASS) for view in (left, right))
    shortlist = every_level(search, len(own) * own.shape[-1])
    return _Pass(search, (own, other), find_winners(own, other, left.grey, search, shortlist, _FIRST_PASS.penalties))


def _match_both_ways(left: _View, right: _View, first: _Pass, preset: Preset) -> Winners:
    """Keep the matches that both views agree on, outside repeating patterns and in patches of some size."""
    forth, features, winners = first
    disparities = range(forth.first_disparity, forth.first_disparity + forth.levels)

    def search_again(view: _View, side: int) -> tuple[Search, Winners]:
        search = _search(view, side, disparities, preset.stride)
        guide = np.asarray(cv2.GaussianBlur(view.grey, (3, 3), 0), np.uint16) if preset.smooth_edges else view.grey
        shortlist = levels_found(first.winners.steps, first.search, search, preset.margin_levels)
        own, other = features[::side]
        return search, find_winners(own, other, guide, search, shortlist, preset.penalties)

    if preset != _FIRST_PASS:
        features = describe(left.grey, left.valid, preset), describe(right.grey, right.valid, preset)
        forth, winners = search_again(left, 1)
    back, returned = search_again(right, -1)
    steps, other_steps = (np.asarray(cv2.medianBlur(each.steps, 3), np.uint16) for each in (winners, returned))
    trust.keep_mutual(steps, forth, other_steps, back, round(preset.mutual_levels * STEPS))
    repeating = find_repeats(first.features[0], first.search)
    if repeating.any():
        steps *= enlarge((~repeating).view(np.uint8), _FIRST_PASS.stride // preset.stride)[: len(steps)]
    trust.drop_speckles(steps, preset.stride)
    return winners._replace(steps=steps)

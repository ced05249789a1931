"""Disparity from a rectified pair."""

import math
import numbers
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.depth.checks import check_boxes, check_matchable
from stereo.depth.matching import trust
from stereo.depth.matching.features import GREY_LEVEL, Bytes
from stereo.depth.matching.network import load_network
from stereo.depth.matching.pipeline import count_repeating, match_tile
from stereo.depth.matching.presets import find_preset
from stereo.depth.matching.rating import Rated
from stereo.depth.matching.tiles import BORDER, Tile, plan_tiles, whole_pixels
from stereo.depth.matching.views import Pair
from stereo.formats.images import Image
from stereo.support.errors import InputError
from stereo.support.threads import DEFAULT_THREADS

MAX_LEVELS = 2000

_SURVEY_WIDTH = 400
_MIN_OVERLAP = 0.25  # of the width, for the nearest surface that a survey looks for
_SURVEY_MARGIN = 0.2
_SURVEY_SURE = 0.6
# A survey gets no depth from a repeating pattern. Were the pattern nearer than the range, one of its ghosts would be
# the only answer left. So where patterns cover this share of the view, the range reaches to half the distance.
_NOTABLE_REPEATS = 0.02


@dataclass(frozen=True, eq=False)
class Matches:
    """The result of matching, for each pixel of the left image.

    Attributes:
        disparity_px: Its x less that of its match in the right image; NaN where unknown.
        confidence: The probability that the disparity is within a pixel of the truth; 0 where unknown.
        searched: The least and the greatest disparity searched.
    """

    disparity_px: NDArray[np.float32]
    confidence: NDArray[np.float32]
    searched: tuple[int, int]


def match(
    left: Image,
    right: Image,
    min_disparity: int = 0,
    max_disparity: int | None = None,
    preset: str = "fast",
    *,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """Find how far to the left each pixel of `left` lies in `right`, to a fraction of a pixel.

    Args:
        left: A rectified image, grey or RGB, of 8 to 16 bits.
        right: Its partner, of the same size, from a camera to its right.
        min_disparity: The least disparity to search. It may be negative.
        max_disparity: The greatest. By default a small copy of the pair is surveyed for the range that it holds.
        preset: "fast" or "accurate".
        threads: By default, up to four. The result doesn't depend on it.

    Returns:
        (height, width) disparities. NaN where the surface is blank, glaring, repeating, hidden or out of range.
    """
    return match_with_confidence(left, right, min_disparity, max_disparity, preset, threads=threads).disparity_px


def match_with_confidence(
    left: Image,
    right: Image,
    min_disparity: int = 0,
    max_disparity: int | None = None,
    preset: str = "fast",
    *,
    valid: tuple[NDArray[Any], NDArray[Any]] | None = None,
    boxes: ArrayLike | None = None,
    threads: int | None = None,
) -> Matches:
    """Do as `match` does, and rate each match.

    Args:
        valid: For each image, which of its pixels show the scene.
        boxes: (N, 4) edge coordinates in `left`. Only these are matched; the rest is NaN.
    """
    _check_pair(left, right)
    height, width = left.shape[:2]
    masks, settings = _checked_masks(valid, (height, width)), find_preset(preset)
    regions = None if boxes is None else check_boxes(boxes)
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}.")
    if not all(isinstance(bound, numbers.Integral) for bound in (min_disparity, max_disparity or 0)):
        raise InputError(f"Disparities are searched in whole pixels, not from {min_disparity} to {max_disparity}.")
    if max_disparity is None:
        min_disparity, max_disparity = _survey(left, right, int(min_disparity), masks)
    if min_disparity > max_disparity:
        raise InputError(f"min_disparity ({min_disparity}) must not exceed max_disparity ({max_disparity}).")
    least, greatest = max(int(min_disparity), -width), min(int(max_disparity), width)
    if greatest - least >= MAX_LEVELS:
        raise InputError(
            f"Disparities from {least} to {greatest} pixels are more than the {MAX_LEVELS} that can be searched. "
            "Narrow the range, or use smaller images."
        )

    tiles = plan_tiles((width, height), regions) if least <= greatest else []
    result = Matches(np.empty((height, width), np.float32), np.zeros((height, width), np.float32), (least, greatest))
    if regions is not None or not tiles:
        result.disparity_px.fill(np.nan)
    pair = Pair((left, right), _gains(left, right), masks, range(least - 1, greatest + 2))
    networks = [load_network(name) for name in settings.networks]

    def fill_in(tile: Tile) -> None:
        kept = np.s_[tile.kept_rows.start : tile.kept_rows.stop, tile.kept_columns.start : tile.kept_columns.stop]
        if (found := match_tile(pair, tile, settings.every_pixel, networks)) is None:
            result.disparity_px[kept] = np.nan
            return
        rated, view, repeating = found
        trust.keep_trusted(rated, view.own_greys, repeating)
        _write(rated, tile, pair.disparities.start, result)
        if regions is not None:
            corner = [tile.kept_columns.start, tile.kept_rows.start]
            keep_boxes(regions - np.tile(corner, 2), result.disparity_px[kept], result.confidence[kept])

    workers = threads or DEFAULT_THREADS
    list((_pool(workers, os.getpid()).map if min(workers, len(tiles)) > 1 else map)(fill_in, tiles))
    return result


def _write(rated: Rated, tile: Tile, first_disparity: int, result: Matches) -> None:
    left = tile.kept_columns.start - tile.columns.start + BORDER
    for rows in (tile.kept_rows[::2], tile.kept_rows[1::2]):
        top, parity = divmod(rows.start - tile.rows.start + BORDER, 2)
        kept = np.s_[parity, left : left + len(tile.kept_columns), top : top + len(rows)]
        if rows:
            parts = cv2.transpose(rated.steps[kept]), cv2.transpose(rated.grades[kept])
            at = tile.kept_columns.start, rows.start
            trust.write_rows(*parts, first_disparity, at, result.disparity_px, result.confidence)


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """Keep threads, and their warm memory, between calls. A forked process inherits none, so it needs its own."""
    return ThreadPoolExecutor(workers, thread_name_prefix=f"match-{process}")


def _check_pair(left: Image, right: Image) -> None:
    check_matchable(left, "The left image")
    check_matchable(right, "The right image")
    if left.shape[:2] != right.shape[:2]:
        raise InputError(
            f"The images must be of one size, not {left.shape[:2]} and {right.shape[:2]}. Rectify them first."
        )


def _checked_masks(
    valid: tuple[NDArray[Any], NDArray[Any]] | None, shape: tuple[int, int]
) -> tuple[Bytes, Bytes] | None:
    if valid is None:
        return None
    if [np.shape(mask) for mask in valid] != [shape] * 2:
        raise InputError(f"valid must be two masks of shape {shape}.")
    return np.asarray(valid[0], bool).view(np.uint8), np.asarray(valid[1], bool).view(np.uint8)


def _gains(*images: Image) -> tuple[int, ...]:
    """Give the factors that spread the images over 16 bits, however many of them the sensor fills."""
    brightest = max((int(image.max()) for image in images if image.dtype == np.uint16), default=0)
    return tuple(GREY_LEVEL if image.dtype == np.uint8 else 65535 // max(brightest, 255) for image in images)


def _survey(left: Image, right: Image, least: int, masks: tuple[Bytes, Bytes] | None) -> tuple[int, int]:
    """Match a small copy of the pair at every disparity from `least` up, and give the range found, with a margin."""
    height, width = left.shape[:2]
    shrink = min(math.ceil(width / _SURVEY_WIDTH), height)
    size = width // shrink, height // shrink
    small = [
        cv2.resize(image[: size[1] * shrink, : size[0] * shrink], size, interpolation=cv2.INTER_AREA)
        for image in (left, right)
    ]
    valid: Any = masks and tuple(cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST) for mask in masks)
    greatest = max(min(int((1 - _MIN_OVERLAP) * width), max(least, -width) + (MAX_LEVELS - 2) * shrink), least)
    found = match_with_confidence(small[0], small[1], least // shrink, greatest // shrink, valid=valid, threads=1)
    sure = found.disparity_px[found.confidence > _SURVEY_SURE] * shrink - least
    if not sure.size:
        return least, min(greatest, least + MAX_LEVELS - 1)
    low = least + max(math.floor((1 - _SURVEY_MARGIN) * sure.min()) - 4 * shrink, 0)
    span = math.ceil((1 + _SURVEY_MARGIN) * sure.max()) + 4 * shrink
    pair = Pair((small[0], small[1]), _gains(*small), valid, range(found.searched[0] - 1, found.searched[1] + 2))
    if sum(count_repeating(pair, tile) for tile in plan_tiles(size, None)) > _NOTABLE_REPEATS * math.prod(size):
        span *= 2
    return low, min(least + span, low + MAX_LEVELS - 1)


def keep_boxes(boxes: NDArray[np.float64], values: NDArray[np.float32], confidence: NDArray[np.float32]) -> None:
    """Make everything outside the boxes unknown, in place."""
    outside = np.ones(values.shape, bool)
    for left, top, right, bottom in whole_pixels(boxes, outside.shape[::-1]):
        outside[top:bottom, left:right] = False
    np.copyto(values, np.nan, where=outside)
    np.copyto(confidence, 0, where=outside)

"""Disparity from a rectified pair."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.depth.matching.aggregation import STEPS, find_winners
from stereo.depth.matching.cleaning import keep_mutual
from stereo.depth.matching.features import GREY_LEVEL, SLOPE_PLANE, describe
from stereo.depth.matching.simd import LANES
from stereo.depth.matching.tiles import Tile, aligned_empty, cut_out, plan_tiles
from stereo.formats.images import Image, to_grey

Mask = NDArray[np.bool_]
PRESETS = ("fast", "accurate")


@dataclass(frozen=True, eq=False)
class Matches:
    """The result of matching, for each pixel of the left image.

    Attributes:
        disparity_px: Its x less that of its match in the right image; NaN where unknown.
        confidence: From 0, where unknown, to 1. It ranks matches, and isn't a probability.
    """

    disparity_px: NDArray[np.float32]
    confidence: NDArray[np.float32]


def match(
    left: Image, right: Image, min_disparity: int = 0, max_disparity: int = 128, preset: str = "fast"
) -> NDArray[np.float32]:
    return match_with_confidence(left, right, min_disparity, max_disparity, preset).disparity_px


def match_with_confidence(
    left: Image,
    right: Image,
    min_disparity: int = 0,
    max_disparity: int = 128,
    preset: str = "fast",
    *,
    valid: tuple[Mask, Mask] | None = None,
    boxes: ArrayLike | None = None,
    threads: int | None = None,
) -> Matches:
    height, width = left.shape[:2]
    greys = [to_grey(image) for image in (left, right)]
    gain = GREY_LEVEL if left.dtype == np.uint8 else 65535 // max(int(grey.max()) for grey in [*greys, np.ones(1)])
    masks = [mask.view(np.uint8) for mask in valid or [np.ones((height, width), bool)] * 2]
    first, levels = min_disparity - 1, max_disparity - min_disparity + 3
    result = Matches(np.full((height, width), np.nan, np.float32), np.zeros((height, width), np.float32))

    def match_tile(tile: Tile) -> None:
        spans = (
            tile.columns,
            range(max(tile.columns.start - first - levels + 1, 0), min(tile.columns.stop - first, width)),
        )
        if not spans[1]:
            return
        reach = tile.columns.start - first - spans[1].start
        cut = [
            np.multiply(cut_out(grey, span, tile.rows), gain, dtype=np.uint16)
            for grey, span in zip(greys, spans, strict=True)
        ]
        features = [aligned_empty((len(tile.rows) // LANES, len(span), SLOPE_PLANE + 1, LANES)) for span in spans]
        for grey, mask, span, described in zip(cut, masks, spans, features, strict=True):
            describe(grey, cut_out(mask, span, tile.rows, cv2.BORDER_CONSTANT), described)
        winners = find_winners(features[0], features[1], cut[0], levels, reach)
        steps = cv2.medianBlur(winners.steps, 3)
        keep_mutual(steps, winners.right_level, features[1], levels, reach)
        steps[(cv2.blur(winners.contrast, (11, 11)) < 132) | (cut_out(masks[0], tile.columns, tile.rows) == 0)] = 0
        cv2.filterSpeckles(steps.view(np.int16), 0, 100, STEPS)
        kept = cv2.transpose(steps[tile.kept_in_tile])
        result.disparity_px[tile.kept_in_image] = np.where(kept > 0, kept * np.float32(1 / STEPS) + first, np.nan)
        result.confidence[tile.kept_in_image] = (kept > 0) * np.minimum(
            cv2.transpose(winners.lead[tile.kept_in_tile]) / np.float32(64), 1
        )

    tiles = plan_tiles((width, height), None if boxes is None else np.reshape(boxes, (-1, 4)))
    with ThreadPoolExecutor(threads or min(os.cpu_count() or 1, 2)) as pool:
        list(pool.map(match_tile, tiles))
    return result

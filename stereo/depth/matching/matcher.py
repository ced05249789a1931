"""Disparity from a rectified pair."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.depth.matching.pipeline import Job, match_tile
from stereo.depth.matching.presets import find_preset
from stereo.depth.matching.tiles import plan_tiles
from stereo.formats.images import Image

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
    gain = 256 if left.dtype == np.uint8 else 65535 // max(int(left.max()), int(right.max()), 1)
    masks = [mask.view(np.uint8) for mask in valid or [np.ones((height, width), bool)] * 2]
    job = Job(
        (left, right), (gain, gain), tuple(masks), range(min_disparity - 1, max_disparity + 2), find_preset(preset)
    )
    result = Matches(np.full((height, width), np.nan, np.float32), np.zeros((height, width), np.float32))

    def run(tile):
        if found := match_tile(job, tile):
            kept = np.s_[tile.kept_rows.start : tile.kept_rows.stop, tile.kept_columns.start : tile.kept_columns.stop]
            cv2.transpose(found[0], result.disparity_px[kept])
            result.confidence[kept] = cv2.transpose(found[1]) * np.float32(1 / 64)

    tiles = plan_tiles((width, height), None if boxes is None else np.reshape(boxes, (-1, 4)))
    for tile in tiles:
        run(tile)
    return result

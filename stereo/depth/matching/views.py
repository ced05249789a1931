"""Each image's part of a tile."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from stereo.depth.matching.features import CENSUS_RADIUS, GREY_LEVEL, Bytes, Grey
from stereo.depth.matching.search import Search
from stereo.depth.matching.tiles import BORDER, HALF_BORDER, Tile, cut_out
from stereo.formats.images import Image, to_grey

_CENSUS_WINDOW = np.ones((2 * CENSUS_RADIUS + 1,) * 2, np.uint8)


@dataclass(frozen=True)
class Pair:
    """Checked images, and what to search in them."""

    images: tuple[Image, Image]
    gains: tuple[int, ...]  # to fill 16 bits
    valid: tuple[Bytes, Bytes] | None
    disparities: range  # with the extra level at each end


class View(NamedTuple):
    """Both images are cut at the same columns, and their rows parted by parity."""

    greys: Grey
    valid: Bytes
    searched: range  # the columns to find matches for, counted from the cut

    @property
    def own_greys(self) -> Grey:
        """The columns searched, with their border."""
        return np.ascontiguousarray(self.greys[:, self.searched.start : self.searched.stop + 2 * BORDER])

    def search(self, side: int, disparities: range, stride: int) -> Search:
        columns = len(self.searched[::stride])
        return Search(self.searched.start, columns, stride, disparities.start, len(disparities), side)


def cut_views(pair: Pair, tile: Tile) -> tuple[View, View] | None:
    """None if the tile can have no match."""
    (height, width), least, greatest = pair.images[0].shape[:2], pair.disparities[0], pair.disparities[-1]
    reached = range(max(tile.columns.start - greatest, 0), min(tile.columns.stop - least, width))
    if not reached:
        return None
    # To choose freely, the right pixels that the tile can reach need all the left ones that they can reach.
    span = range(max(reached.start + min(least, 0), 0), min(reached.stop + max(greatest, 0), width))
    span = range(min(span.start, tile.columns.start), max(span.stop, tile.columns.stop))

    def view(index: int, searched: range) -> View:
        greys = cut_out(pair.images[index], span, tile.rows, lambda part: _deep_grey(part, pair.gains[index]))
        if pair.valid is None:
            valid = np.zeros(greys.shape, np.uint8)
            for parity in (0, 1):
                rows = HALF_BORDER + (height - tile.rows.start + 1 - parity) // 2
                valid[parity, max(BORDER - span.start, 0) : BORDER + width - span.start, :rows] = 1
        else:
            # A census near the edge of a mask would see the black beyond it.
            valid = cut_out(
                pair.valid[index], span, tile.rows, lambda part: cv2.erode(part, _CENSUS_WINDOW), cv2.BORDER_CONSTANT
            )
        return View(greys, valid, range(searched.start - span.start, searched.stop - span.start))

    return view(0, tile.columns), view(1, reached)


def _deep_grey(image: Image, gain: int) -> Image:
    deep = image.astype(np.uint16)
    deep *= np.uint16(gain)
    return to_grey(deep)


def cut_colours(pair: Pair, tile: Tile) -> Bytes:
    """Give the left image's own columns in 8 bits, as (channels, parity, x, y)."""
    scale = pair.gains[0] / GREY_LEVEL
    parts = cut_out(pair.images[0], tile.columns, tile.rows, lambda part: cv2.convertScaleAbs(part, alpha=scale))
    return np.array(cv2.split(parts.reshape(-1, *parts.shape[2:])), np.uint8).reshape(-1, *parts.shape[:3])

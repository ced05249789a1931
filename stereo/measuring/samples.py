"""The depths that the images vouch for.

A matcher also gives plain paint the depth of the edge beside it. So measuring samples the depth map only at the
texture itself.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth import DepthMap, RectifiedPair
from stereo.depth.reliability import merit
from stereo.formats.images import to_grey, to_uint8
from stereo.geometry.arrays import Floats
from stereo.support.compiling import kernel

MIN_MERIT = 0.1
"""Below this, matches on real walls are off by pixels."""
# The pixels on an outline show two surfaces, so a matcher may give depth only to those beside them.
_EDGE_WIDTH = np.ones((1, 5), np.uint8)
# A pixel that has under half the contrast of another in its matching window took its depth from that one.
_WINDOW = np.ones((9, 9), np.uint8)
_MIN_SHARE_OF_CONTRAST = 0.5
_LEAST_CELL_PX = 3


@dataclass(frozen=True, eq=False)
class Samples:
    """Disparities at (N, 2) pixels, with the `merit` of each match, and the contrast that it rests on."""

    pixels: Floats
    disparity: Floats
    merits: Floats
    contrast: Floats

    def __len__(self) -> int:
        return len(self.disparity)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(values[index] for values in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    def thinned(self, count: int) -> Self:
        return self if len(self) <= count else self[np.linspace(0, len(self) - 1, count).astype(int)]


def matched_pairs(depth: DepthMap) -> tuple[RectifiedPair, ...]:
    """The images behind a depth map. One from another sensor has none."""
    return depth.matched or (() if depth.pair is None else (depth.pair,))


class Patch:
    """A window of a depth map, with the contrast that its matches rest on.

    Attributes:
        along, across: The image's contrast along the baselines, which fixes a match, and across them, which doesn't.
    """

    def __init__(self, depth: DepthMap, window: NDArray[np.intp]) -> None:
        self.window, area = window, np.s_[window[1] : window[3], window[0] : window[2]]
        self._z_m = np.ascontiguousarray(depth.z_m[area])
        self._px_m = depth.camera.matrix[0, 0] * depth.baseline_m
        merits = np.ones_like(self._z_m) if depth.confidence is None else merit(depth.confidence[area])
        self._merits = np.ascontiguousarray(merits, np.float32)
        pairs = matched_pairs(depth)
        self.axes = {pair.rectification.axis for pair in pairs}
        if not pairs:  # Another sensor's depth is taken as it is.
            self.along, self.across = np.ones(self._z_m.shape, np.uint8), np.zeros(self._z_m.shape, np.uint8)
            return
        grey = cv2.GaussianBlur(to_uint8(to_grey(pairs[0].first[area])), (3, 3), 0)
        by_axis = [np.asarray(cv2.convertScaleAbs(one, alpha=0.5), np.uint8) for one in cv2.spatialGradient(grey)]
        axis = min(self.axes)
        self.along, self.across = np.maximum(*by_axis) if len(self.axes) > 1 else by_axis[axis], by_axis[1 - axis]

    def sample(self, box: NDArray[np.intp], cells: int) -> tuple[Samples, int]:
        """Take the best pixel from each of about this many cells of a box, and say how many cells there were."""
        left, top, right, bottom = box - np.tile(self.window[:2], 2)
        cell_px = max(_LEAST_CELL_PX, round(np.sqrt((right - left) * (bottom - top) / cells)))
        area = np.s_[top:bottom, left:right]
        layers = (layer[area] for layer in (self.along, self._strongest, self._z_m, self._merits))
        rows = _best_in_cells(*map(np.ascontiguousarray, layers), cell_px)
        found = rows[rows[:, 3] > 0]
        x, y = found[:, :2].astype(int).T
        contrast = self.along[area][y, x].astype(float)
        return Samples(found[:, :2] + box[:2], self._px_m / found[:, 2], found[:, 3], contrast), len(rows)

    def edges(self, contrast: float, passing_px: tuple[float, float]) -> tuple[Floats, NDArray[np.bool_]]:
        """The (N, 2) pixels, on every few rows, of the edges bolder than a contrast, and whether each has a depth.

        It has if it is the outline of something whose disparity lies within `passing_px`.
        """
        rows = np.s_[::_LEAST_CELL_PX]
        y, x = np.nonzero(
            (self.along[rows] > contrast) & (self.along[rows] > _MIN_SHARE_OF_CONTRAST * self._strongest[rows])
        )
        disparity = self._px_m / self._z_m[rows]
        beside = cv2.dilate(((disparity > passing_px[0]) & (disparity < passing_px[1])).view(np.uint8), _EDGE_WIDTH)
        has_depth = (disparity[y, x] > 0) | (beside[y, x] > 0)
        return np.column_stack([x, y * _LEAST_CELL_PX]) + self.window[:2].astype(float), has_depth

    @cached_property
    def _strongest(self) -> NDArray[np.uint8]:
        return np.asarray(cv2.dilate(self.along, _WINDOW), np.uint8)


@kernel
def _best_in_cells(
    contrast: NDArray[np.uint8],
    strongest: NDArray[np.uint8],
    z_m: NDArray[np.float32],
    merits: NDArray[np.float32],
    cell_px: int,
) -> Floats:
    """Give x, y, depth and merit for each cell. The merit is 0 where it has no texture with a depth."""
    height, width = contrast.shape
    columns = -(-width // cell_px)
    found = np.zeros((columns * -(-height // cell_px), 4))
    best = np.zeros(len(found), np.float32)
    for y in range(height):
        first = y // cell_px * columns
        for x in range(width):
            trusted = merits[y, x] >= MIN_MERIT and z_m[y, x] > 0
            if trusted and contrast[y, x] > _MIN_SHARE_OF_CONTRAST * strongest[y, x]:
                cell, worth = first + x // cell_px, contrast[y, x] * merits[y, x]
                if worth > best[cell]:
                    best[cell] = worth
                    found[cell, 0], found[cell, 1], found[cell, 2], found[cell, 3] = x, y, z_m[y, x], merits[y, x]
    return found

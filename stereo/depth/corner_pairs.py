"""A few hundred precise matches in a rectified pair, found quickly and without trusting that its rows line up."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.corner_patches import PATCH_SIDE, find_corners
from stereo.depth.rectified import RectifiedPair
from stereo.formats.images import to_grey, to_uint8
from stereo.geometry.arrays import Floats
from stereo.support.compiling import kernel

_SEARCH_PIXELS = 250_000
_MIN_CORRELATION = 0.75
# Lowe's test: the best patch must be this much nearer than the next best.
_MAX_DISTANCE_RATIO = 0.75
_MAX_ROW_SHIFT = 0.12  # of the image's side

# A true match moves as its neighbours do, whatever the rig's state, and a false one seldom does.
_NEIGHBOURS, _MIN_LIKE_NEIGHBOURS = 8, 2
_MAX_SHIFT_PER_DISTANCE = 0.4

_REFINING_RADIUS = 7
_REFINING_STEPS = 8
_SETTLED_PX = 0.03


class CornerMatcher:
    """Matches the corners of a pair's two images.

    Attributes:
        shrink: The image pixels to the side of a pixel in which corners are sought.
    """

    def __init__(self, pair: RectifiedPair) -> None:
        geometry = pair.rectification
        self._greys = [to_uint8(to_grey(image)) for image in (pair.first, pair.second)]
        self._across = 1 - geometry.axis
        self.shrink = max(round(np.sqrt(self._greys[0].size / _SEARCH_PIXELS)), 1)
        self._found = [
            find_corners(grey, geometry.valid(name), self.shrink)
            for grey, name in zip(self._greys, geometry.names, strict=True)
        ]

    def match(self, flip: tuple[int, ...] = (), *, anywhere: bool = False) -> Floats:
        """Give (2, N, 2) matching pixels in the first and the second image. Very few are wrong.

        Args:
            flip: The axes, 0 for x and 1 for y, along which one image is taken to be the other's mirror image.
            anywhere: Also match corners that lie far off their rows.
        """
        (first, first_patches), (second, second_patches) = self._found
        signs = np.array([-1 if axis in flip else 1 for axis in (0, 1)])
        flipped = second_patches[:, :: signs[1], :: signs[0]]
        correlation = first_patches.reshape(-1, PATCH_SIDE**2) @ flipped.reshape(-1, PATCH_SIDE**2).T
        reach = np.inf if anywhere else _MAX_ROW_SHIFT * self._greys[0].shape[1 - self._across]
        partners = _distinct_partners(correlation, first[:, self._across].copy(), second[:, self._across].copy(), reach)
        first, second = first[partners >= 0], second[partners[partners >= 0]]
        kept = _moves_like_neighbours(first, second * signs, 2.0 * self.shrink)
        first, second = first[kept], second[kept]
        second = _refined(*self._greys, first, second, signs, 2.0 * self.shrink)
        return np.array([first, second])[:, np.isfinite(second[:, 0])]


@kernel
def _distinct_partners(correlation: NDArray[np.float32], rows: Floats, other_rows: Floats, reach: float) -> NDArray:
    """For each first corner, the second corner such that each is the other's clear best, or else -1."""
    count, others = correlation.shape
    # Both images' corners in one list: the best and the next best correlation of each, and who gave the best.
    best, runner_up = np.full(count + others, -1.0), np.full(count + others, -1.0)
    partners = np.full(count + others, -1)
    least_rival = 1 - (1 - _MIN_CORRELATION) / _MAX_DISTANCE_RATIO**2
    for first in range(count):
        for second in range(others):
            value = correlation[first, second]
            if (value > least_rival) & (abs(rows[first] - other_rows[second]) <= reach):
                for own, other in ((first, second), (count + second, first)):
                    runner_up[own] = max(runner_up[own], min(best[own], value))
                    if value > best[own]:
                        best[own], partners[own] = value, other
    for first in range(count):
        other = count + partners[first]
        if not (
            best[first] > _MIN_CORRELATION
            and partners[other] == first
            and 1 - best[first] < _MAX_DISTANCE_RATIO**2 * (1 - max(runner_up[first], runner_up[other]))
        ):
            partners[first] = -1
    return partners[:count]


def _moves_like_neighbours(first: Floats, second: Floats, slack_px: float) -> NDArray[np.bool_]:
    if len(first) <= _NEIGHBOURS:
        return np.zeros(len(first), bool)
    places = first.astype(np.float32)
    distances, nearest = cv2.batchDistance(places, places, -1, normType=cv2.NORM_L2, K=_NEIGHBOURS + 1)
    shifts = (second - first) @ [1, 1j]
    alike = (
        np.abs(shifts[nearest[:, 1:].astype(int)] - shifts[:, None])
        < slack_px + _MAX_SHIFT_PER_DISTANCE * distances[:, 1:]
    )
    return np.asarray(alike.sum(axis=1) >= _MIN_LIKE_NEIGHBOURS)


@kernel
def _refined(
    grey: NDArray[np.uint8], other: NDArray[np.uint8], first: Floats, second: Floats, signs: NDArray, reach_px: float
) -> Floats:
    """Move each second corner to where its patch fits the first's best, whatever the exposure, or to NaN.

    This is Lucas and Kanade's method, with the slopes taken once, from the first image.
    """
    radius, count = _REFINING_RADIUS, (2 * _REFINING_RADIUS + 1) ** 2
    refined, patch = np.full(second.shape, np.nan), np.empty((3, count))
    for index in range(len(first)):
        x, y = int(first[index, 0]), int(first[index, 1])
        if not (radius < x < grey.shape[1] - radius - 1 and radius < y < grey.shape[0] - radius - 1):
            continue
        for at in range(count):
            row, column = y + at // (2 * radius + 1) - radius, x + at % (2 * radius + 1) - radius
            patch[0, at] = grey[row, column]
            patch[1, at] = (float(grey[row, column + 1]) - float(grey[row, column - 1])) / 2
            patch[2, at] = (float(grey[row + 1, column]) - float(grey[row - 1, column])) / 2
        for part in range(3):
            mean = patch[part].sum() / count
            for at in range(count):
                patch[part, at] -= mean
        squares = xx = xy = yy = own_x = own_y = 0.0
        for at in range(count):
            level, by_x, by_y = patch[0, at], patch[1, at], patch[2, at]
            squares, own_x, own_y = squares + level * level, own_x + level * by_x, own_y + level * by_y
            xx, xy, yy = xx + by_x * by_x, xy + by_x * by_y, yy + by_y * by_y

        u, v = second[index, 0], second[index, 1]
        for _ in range(_REFINING_STEPS):
            near = abs(u - second[index, 0]) < reach_px and abs(v - second[index, 1]) < reach_px
            if not (near and radius <= u < other.shape[1] - radius - 1 and radius <= v < other.shape[0] - radius - 1):
                break
            right, down = u % 1, v % 1
            total = other_squares = other_x = other_y = 0.0
            for at in range(count):
                row = int(v) + signs[1] * (at // (2 * radius + 1) - radius)
                column = int(u) + signs[0] * (at % (2 * radius + 1) - radius)
                upper = other[row, column] * (1 - right) + other[row, column + 1] * right
                lower = other[row + 1, column] * (1 - right) + other[row + 1, column + 1] * right
                level = upper + (lower - upper) * down
                total, other_squares = total + level, other_squares + level * level
                other_x, other_y = other_x + level * patch[1, at], other_y + level * patch[2, at]
            gain = np.sqrt(squares / (other_squares - total * total / count))
            pull_x, pull_y = own_x - gain * other_x, own_y - gain * other_y
            step_x = (yy * pull_x - xy * pull_y) / (xx * yy - xy * xy)
            step_y = (xx * pull_y - xy * pull_x) / (xx * yy - xy * xy)
            u, v = u + signs[0] * step_x, v + signs[1] * step_y
            if abs(step_x) + abs(step_y) < _SETTLED_PX:
                refined[index, 0], refined[index, 1] = u, v
                break
    return refined

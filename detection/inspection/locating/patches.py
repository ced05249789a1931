"""Sub-pixel matches of small patches, at the places where the image has anything to match.

A dense depth map also fills plain paint and glass with guesses. Patches tell the measured from the guessed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from detection.inspection.locating.planes import Floats, Samples
from stereo.depth import DepthMap, Rectification
from stereo.formats.images import Image, to_grey, to_uint8

RADIUS_PX = 3
MIN_SCORE = 0.8
_SIDE = 2 * RADIUS_PX + 1
_INDEPENDENT_PIXELS = 8
_UNMATCHED_SIGMA_PX = 0.2
_SMOOTH = cv2.getGaussianKernel(7, 1.0).ravel()
_DERIVATIVE = _SMOOTH * np.arange(-3, 4)

Plane = NDArray[np.float32]
Pixels = NDArray[np.int64]


@njit(cache=True, fastmath=True, nogil=True)
def _correlate(
    reference: Plane,
    second: Plane,
    energy: Plane,
    pixels: Pixels,
    disparity: Floats,
    tilt: Floats,
    first: int,
    count: int,
) -> Plane:
    height, width = reference.shape
    scores = np.zeros((len(pixels), count), np.float32)
    sums = np.empty(count, np.float32)
    for index in range(len(pixels)):
        x, y = pixels[index, 0], pixels[index, 1]
        # The reference is warped once, so that every shift reads the second image at whole pixels.
        column = round(x - disparity[index])
        fraction = column - (x - disparity[index])
        start = max(column - first - count + 1, RADIUS_PX)
        length = min(column - first + 1, second.shape[1] - RADIUS_PX) - start
        if length <= 0:
            continue
        sums[:] = 0
        own_energy = 0.0
        for v in range(-RADIUS_PX, RADIUS_PX + 1):
            row = min(max(y + v, 0), height - 1)
            for u in range(-RADIUS_PX, RADIUS_PX + 1):
                at = min(max(x + (u + fraction + tilt[1] * v) / (1 - tilt[0]), 0.0), width - 1.001)
                share = at - int(at)
                value = np.float32(reference[row, int(at)] * (1 - share) + reference[row, int(at) + 1] * share)
                own_energy += value * value
                line = second[row, start + u : start + u + length]
                for step in range(length):
                    sums[step] += value * line[step]
        for step in range(length):
            norm = np.sqrt(own_energy * max(energy[y, start + step], 1.0) + 1e-6)
            scores[index, column - first - start - step] = sums[step] / norm
    return scores


@dataclass(frozen=True, eq=False)
class Peaks:
    """Each patch's best match near some shift. The score is 0 where there is no peak."""

    score: Floats
    shift: Floats
    sigma: Floats


def peaks_near(scores: Plane, column: int) -> Peaks:
    """Fit a parabola to each row's highest score within one column of `column`."""
    around = scores.take(np.arange(column - 2, column + 3), axis=1, mode="clip").astype(float)
    best = around[:, 1:4].argmax(axis=1)
    before, at, after = (around[np.arange(len(scores)), best + step] for step in range(3))
    curvature = np.maximum(2 * at - before - after, 1e-6)
    offset = ((after - before) / (2 * curvature)).clip(-1, 1)
    score = np.where(np.abs(offset) <= 0.5, np.minimum(at + curvature * offset**2 / 2, 0.999), 0)
    return Peaks(score, column - 1 + best + offset, np.sqrt(2 * (1 - score) / (curvature * _INDEPENDENT_PIXELS)))


@lru_cache(maxsize=4)
def _clear_of_border(rectification: Rectification, name: str) -> NDArray[np.uint8]:
    valid = rectification.to_matcher(rectification.valid(name).view(np.uint8))
    return np.asarray(cv2.erode(valid, np.ones((_SIDE, _SIDE), np.uint8)), np.uint8)


def _gradient(grey: Image, rectification: Rectification, name: str) -> tuple[Plane, Plane]:
    """The smoothed gradient along rows, which is all that fixes a disparity, and its energy in each patch."""
    gradient = np.asarray(cv2.sepFilter2D(grey, cv2.CV_32F, _DERIVATIVE, _SMOOTH), np.float32)
    gradient *= _clear_of_border(rectification, name)
    return gradient, np.asarray(cv2.boxFilter(gradient * gradient, -1, (_SIDE, _SIDE), normalize=False), np.float32)


def _smooth_sampler(grey: Image, pixels: Pixels | Floats) -> Callable[[Floats | float], Floats]:
    """Smooth the part of an image around (N, 2) places, to be read at small shifts along its rows."""
    start = np.clip(pixels.min(axis=0).astype(int) - 12, 0, np.subtract(grey.shape[::-1], 2))
    stop = np.maximum(pixels.max(axis=0).astype(int) + 12, start + 2)
    smooth = cv2.sepFilter2D(grey[start[1] : stop[1], start[0] : stop[0]], cv2.CV_64F, _SMOOTH, _SMOOTH)
    columns, rows = pixels[:, 0] - start[0], pixels[:, 1].astype(int) - start[1]
    return lambda shift: _along_rows(smooth, rows, columns + shift)


def _along_rows(image: NDArray[Any], rows: Pixels, columns: NDArray[Any]) -> Floats:
    columns = columns.clip(0, image.shape[1] - 1.001)
    whole, share = columns.astype(int), columns % 1
    return np.asarray(image[rows, whole] * (1 - share) + image[rows, whole + 1] * share, float)


class Pair:
    """The rectified images behind a depth map, turned so that the second camera is on the right.

    Disparities are 0 at infinity. Without a second image, the map's depths are taken as they are.
    """

    def __init__(self, depth: DepthMap) -> None:
        self._z_m, self._offset_px = depth.z_m, 0.0
        self.has_images = depth.pair is not None
        self.focal_px = float(depth.camera.matrix[0, 0])
        self._px_m = self.focal_px * depth.baseline_m
        if depth.pair is not None:
            geometry = depth.pair.rectification
            self._z_m, self._offset_px = geometry.to_matcher(depth.z_m), geometry.offset_px
            self._greys = [geometry.to_matcher(to_uint8(to_grey(one))) for one in (depth.pair.first, depth.pair.second)]
            self._reference, self._energy = _gradient(self._greys[0], geometry, geometry.names[0])
            self._second, self._second_energy = _gradient(self._greys[1], geometry, geometry.names[1])
        self.size: tuple[int, int] = self._z_m.shape[::-1]

    def dense(self, rows: Pixels | slice, columns: Pixels | slice) -> Floats:
        """The depth map's disparities."""
        return np.asarray(self._px_m / self._z_m[rows, columns], float)

    def grid(self, xyxy: Floats, cell_px: int) -> Pixels:
        """The (N, 2) pixel with the most texture in each cell of a box."""
        corners = np.clip(xyxy.reshape(2, 2), RADIUS_PX, np.subtract(self.size, RADIUS_PX)).round().astype(int)
        cell = np.clip(corners[1] - corners[0], 1, cell_px)
        columns, rows = counts = np.maximum(corners[1] - corners[0], 0) // cell
        left, top = start = (corners.sum(axis=0) - counts * cell) // 2
        best = np.full((rows, columns), cell[0] * (cell[1] // 2) + cell[0] // 2)
        if self.has_images and best.size:
            cells = self._energy[top : top + rows * cell[1], left : left + columns * cell[0]]
            best = (
                cells.reshape(rows, cell[1], columns, cell[0]).swapaxes(1, 2).reshape(rows, columns, -1).argmax(axis=2)
            )
        within = np.stack([best % cell[0], best // cell[0]], axis=-1)
        return np.asarray(start + np.indices((columns, rows)).T * cell + within, np.int64).reshape(-1, 2)

    def noise_energy(self, xyxy: Floats) -> float:
        """The energy of a patch of noise alone, judged by how the two images differ where the depth map joins them."""
        left, top, right, bottom = np.clip(xyxy, 0, self.size * 2).astype(int)
        step = max(2, round(np.sqrt((right - left) * (bottom - top) / 2000)))
        rows, columns = np.mgrid[top:bottom:step, left:right:step].reshape(2, -1)
        there = columns - self.dense(rows, columns) - self._offset_px
        seen = (there >= 0) & (there < self.size[0] - 1)
        if not (self.has_images and seen.any()):
            return 0.0
        second = _along_rows(self._second, rows[seen], there[seen])
        sigma = np.median(np.abs(self._reference[rows[seen], columns[seen]] - second)) / (0.6745 * np.sqrt(2))
        return float(_SIDE**2 * sigma**2)

    def textured(self, pixels: Pixels, noise_energy: float) -> Pixels:
        if not self.has_images:
            return pixels
        return pixels[self._energy[pixels[:, 1], pixels[:, 0]] > max(5 * noise_energy, 0.25 * _SIDE**2)]

    def _scores(self, pixels: Pixels, disparity: Floats, tilt: Floats, first: int, count: int) -> Plane:
        images = self._reference, self._second, self._second_energy
        return _correlate(
            *images, np.ascontiguousarray(pixels), disparity + self._offset_px, tilt.clip(-0.7, 0.7), first, count
        )

    def sweep(self, pixels: Pixels, disparity: Floats, tilt: Floats) -> tuple[Plane, int]:
        """Correlate patches at their disparities plus every whole shift, from infinity to the image's edge.

        Args:
            tilt: The change of disparity for each pixel across and down.

        Returns:
            The (patches, shifts) scores, and the first shift.
        """
        first = min(1 - int(np.median(disparity)), -2)
        last = max(int((pixels[:, 0] - disparity).max() - self._offset_px), 2)
        return self._scores(pixels, disparity, tilt, first, last - first + 1), first

    def differences(self, pixels: Pixels, disparity: Floats) -> Callable[[Floats], tuple[Floats, Floats, Floats]]:
        """Prepare to compare the smoothed images at pixels.

        Returns:
            A function of changes to the disparities. It gives the second image less the first, how that grows with
            disparity, and the brightness.
        """
        there = pixels - (disparity + self._offset_px)[:, None] * [1, 0]
        first, second = _smooth_sampler(self._greys[0], pixels), _smooth_sampler(self._greys[1], there)
        here, own_gradient = first(0.0), self._reference[pixels[:, 1], pixels[:, 0]]

        def differences(change: Floats) -> tuple[Floats, Floats, Floats]:
            seen = second(-change)
            gradient = (second(0.5 - change) - second(-0.5 - change) + own_gradient) / 2
            return seen - here, -gradient, (seen + here) / 2

        return differences

    def confirmed(self, pixels: Pixels, centre: Floats) -> Samples:
        """The depth map's disparities at pixels, refined, and kept only where the patches agree."""
        disparity = self.dense(pixels[:, 1], pixels[:, 0])
        pixels, disparity = pixels[np.isfinite(disparity)], disparity[np.isfinite(disparity)]
        if not self.has_images:
            return Samples(pixels - centre, disparity, np.full(len(pixels), _UNMATCHED_SIGMA_PX))
        peaks = peaks_near(self._scores(pixels, disparity, np.zeros(2), -2, 5), 2)
        samples = Samples(pixels - centre, disparity + peaks.shift - 2, peaks.sigma)
        return samples[(peaks.score > MIN_SCORE) & (samples.disparity > 0)]

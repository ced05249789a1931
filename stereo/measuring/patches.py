"""Sub-pixel matches of small patches, at the places where the image has anything to match.

A dense depth map also fills plain paint and glass with guesses. Patches tell the measured from the guessed.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth import DepthMap, Rectification
from stereo.formats.images import Image, to_grey, to_uint8
from stereo.measuring.correlation import MIN_SCORE, RADIUS_PX, Pixels, Plane, correlate, peaks_near
from stereo.measuring.planes import Floats, Samples

_SIDE = 2 * RADIUS_PX + 1
_UNMATCHED_SIGMA_PX = 0.2
_SMOOTH = cv2.getGaussianKernel(7, 1.0).ravel()
_DERIVATIVE = _SMOOTH * np.arange(-3, 4)


@lru_cache(maxsize=4)
def _near_border(rectification: Rectification, name: str) -> NDArray[np.intp]:
    """The flat indices of pixels whose gradient comes from the rectified image's black border."""
    valid, square = (
        rectification.to_matcher(rectification.valid(name).view(np.uint8)),
        np.ones((_SIDE, _SIDE), np.uint8),
    )
    return np.flatnonzero(cv2.morphologyEx(valid, cv2.MORPH_GRADIENT, square))


def _gradient(grey: Image, rectification: Rectification, name: str) -> Plane:
    """The smoothed gradient along rows, which is all that fixes a disparity."""
    gradient = np.asarray(cv2.sepFilter2D(grey, cv2.CV_32F, _DERIVATIVE, _SMOOTH), np.float32)
    gradient.ravel()[_near_border(rectification, name)] = 0
    return gradient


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
        self._range_m = depth.range_m
        if depth.pair is not None:
            geometry = depth.pair.rectification
            self._z_m, self._offset_px = geometry.to_matcher(depth.z_m), geometry.offset_px
            self._greys = [geometry.to_matcher(to_uint8(to_grey(one))) for one in (depth.pair.first, depth.pair.second)]
            self._reference = _gradient(self._greys[0], geometry, geometry.names[0])
            self._second = _gradient(self._greys[1], geometry, geometry.names[1])
        self.size: tuple[int, int] = self._z_m.shape[::-1]

    def dense(self, rows: Pixels | slice, columns: Pixels | slice) -> Floats:
        """The depth map's disparities."""
        return np.asarray(self._px_m / self._z_m[rows, columns], float)

    def textured(self, xyxy: Floats, cell_px: int, noise_energy: float) -> tuple[Pixels, int]:
        """Give the (N, 2) pixel with the most texture in each cell of a box that has any, and the number of cells."""
        corners = np.clip(xyxy.reshape(2, 2), RADIUS_PX, np.subtract(self.size, RADIUS_PX)).round().astype(int)
        width, height = cell = np.clip(corners[1] - corners[0], 1, cell_px)
        columns, rows = counts = np.maximum(corners[1] - corners[0], 0) // cell
        start = (corners.sum(axis=0) - counts * cell) // 2
        pixels = (start + np.indices((columns, rows)).T * cell).reshape(-1, 2).astype(np.int64)
        if not (self.has_images and len(pixels)):
            return pixels + cell // 2, len(pixels)
        (left, top), (right, bottom) = start - RADIUS_PX, start + counts * cell + RADIUS_PX
        energy = cv2.boxFilter(self._reference[top:bottom, left:right] ** 2, -1, (_SIDE, _SIDE), normalize=False)
        blocks = energy[RADIUS_PX:-RADIUS_PX, RADIUS_PX:-RADIUS_PX].reshape(rows, height, columns, width)
        cells = blocks.swapaxes(1, 2).reshape(len(pixels), -1)
        best = cells.argmax(axis=1)
        stands_out = cells[np.arange(len(best)), best] > max(5 * noise_energy, 0.25 * _SIDE**2)
        return (pixels + np.column_stack([best % width, best // width]))[stands_out], len(pixels)

    def noise_energy(self, xyxy: Floats) -> float:
        """The energy of a patch of noise alone, judged by how the two images differ where the depth map joins them."""
        left, top, right, bottom = np.clip(xyxy, 0, self.size * 2).astype(int)
        step = max(2, round(np.sqrt((right - left) * (bottom - top) / 2000)))
        rows, columns = np.mgrid[top:bottom:step, left:right:step].reshape(2, -1)
        there = columns - self.dense(rows, columns) - self._offset_px
        seen = (there >= 0) & (there < self.size[0] - 1)
        if not self.has_images:
            return 0.0
        if seen.sum() < _SIDE**2:  # Where so little has depth, most of the image is blank.
            return float(_SIDE**2 * (np.median(np.abs(self._reference[rows, columns])) / 0.6745) ** 2)
        second = _along_rows(self._second, rows[seen], there[seen])
        sigma = np.median(np.abs(self._reference[rows[seen], columns[seen]] - second)) / (0.6745 * np.sqrt(2))
        return float(_SIDE**2 * sigma**2)

    def _scores(self, pixels: Pixels, disparity: Floats, tilt: Floats, first: int, count: int) -> Plane:
        images = self._reference, self._second
        return correlate(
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

    def _search(self, pixels: Pixels, near_m: float, far_m: float) -> Floats:
        """Each patch's whole disparity within a range, or NaN where a second one fits almost as well."""
        first, last = int(self._px_m / far_m), min(int(self._px_m / near_m) + 1, self.size[0] - int(self._offset_px))
        scores = self._scores(pixels, np.zeros(len(pixels)), np.zeros(2), first, max(last - first, 1))
        each, best = np.arange(len(pixels)), scores.argmax(axis=1)
        mismatch = 1 - scores[each, best]
        scores[each[:, None], (best[:, None] + np.arange(-3, 4)).clip(0, scores.shape[1] - 1)] = 0
        return np.where(1 - scores.max(axis=1) > 2 * mismatch + 0.02, first + best, np.nan)

    def confirmed(self, pixels: Pixels, centre: Floats, *, search: bool = False) -> Samples:
        """The depth map's disparities at pixels, refined, and kept only where the patches agree.

        Args:
            search: Match the patches by themselves where the map has no depth.
        """
        disparity = self.dense(pixels[:, 1], pixels[:, 0])
        if search and self.has_images and self._range_m is not None:
            unknown = np.isnan(disparity)
            disparity[unknown] = self._search(pixels[unknown], *self._range_m)
        pixels, disparity = pixels[np.isfinite(disparity)], disparity[np.isfinite(disparity)]
        if not self.has_images:
            return Samples(pixels - centre, disparity, np.full(len(pixels), _UNMATCHED_SIGMA_PX))
        peaks = peaks_near(self._scores(pixels, disparity, np.zeros(2), -2, 5), 2)
        samples = Samples(pixels - centre, disparity + peaks.shift - 2, peaks.sigma)
        return samples[(peaks.score > MIN_SCORE) & (samples.disparity > 0)]

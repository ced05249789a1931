"""Bilinear resampling of a camera's images to the view of a pinhole at the same place.

Rectifying moves neighbouring pixels almost alike, so a row falls into runs whose raw pixels are neighbours too. A run
is read as whole vectors, where a general remap must fetch each pixel by itself.
"""

from functools import cached_property, partial

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.simd import LANES, Vector, cast, full, load, store
from stereo.formats.images import Image
from stereo.geometry import Camera
from stereo.geometry.arrays import Floats
from stereo.geometry.lens import in_field, in_registers, project_point
from stereo.geometry.lens_models import EQUIDISTANT, FIELD
from stereo.support.compiling import inlined, kernel

Maps = NDArray[np.float32]
"""(2, height, width): the raw x and y of each pixel, or `_UNSEEN`."""
Runs = NDArray[np.int64]
"""(N + 1, 2): the pixel at which each run starts, and the raw pixel above and left of it or -1; then the end."""
Weights = NDArray[np.uint8]
"""(2, values): each value's weights of the raw pixels to the right and below."""

_UNSEEN = -8
"""A place so far outside the raw image that `cv2.remap` gives black."""
_WHOLE = 255
"""The weight of a whole pixel, which places a sample to within 0.002 px."""
_SHORTEST_MEAN_RUN_PX = 7
"""With shorter runs, as from a camera that is upside down, `cv2.remap` is quicker."""


class Resampler:
    """Shows a camera's raw images as a pinhole at the same place would see them.

    Attributes:
        valid: Which of the pinhole's pixels the raw camera sees. The others come out black.
    """

    def __init__(self, ray_from_pixel: Floats, size: tuple[int, int], raw: Camera) -> None:
        """The pinhole has a (width, height), and a 3 x 3 matrix from its pixels to rays in the raw camera's frame."""
        self._make_maps = partial(_pixel_maps, ray_from_pixel, size, raw)
        maps = self._make_maps()
        self.valid = maps[0] != _UNSEEN
        self.valid.flags.writeable = False
        weights = np.zeros((2, self.valid.size + LANES), np.uint8)
        runs = np.empty((self.valid.size // _SHORTEST_MEAN_RUN_PX + 1, 2), np.int64)
        count = _find_runs(maps.reshape(2, -1), raw.image_size[0], runs, weights)
        self._runs = runs[: count + 1].copy() if count else None
        self._weights_by_channels = {1: weights}

    def __call__(self, image: Image) -> Image:
        """Resample an image, which must have the raw camera's size."""
        if self._runs is None or image.dtype not in (np.uint8, np.uint16):
            return cv2.remap(image, self._maps[0], self._maps[1], cv2.INTER_LINEAR)
        channels = image[0, 0].size
        if channels not in self._weights_by_channels:
            self._weights_by_channels[channels] = self._weights_by_channels[1].repeat(channels, axis=1)
        # The last vectors reach past the ends of both images.
        row = image.shape[1] * channels
        padded = np.concatenate([image.ravel(), np.zeros(row + channels + LANES, image.dtype)])
        resampled = np.empty(self.valid.size * channels + LANES, image.dtype)
        _resample(padded, row, channels, self._runs, self._weights_by_channels[channels], resampled)
        return resampled[:-LANES].reshape(self.valid.shape + image.shape[2:])

    @cached_property
    def _maps(self) -> Maps:
        return self._make_maps()


def _pixel_maps(ray_from_pixel: Floats, size: tuple[int, int], raw: Camera) -> Maps:
    maps = np.empty((2, *size[::-1]), np.float32)
    _project_rays(ray_from_pixel, raw.intrinsics, *raw.image_size, maps)
    return maps


@kernel
def _project_rays(ray_from_pixel: Floats, intrinsics: Floats, width: int, height: int, maps: Maps) -> None:
    lens = in_registers(intrinsics)
    if lens[EQUIDISTANT]:
        _fill_maps(ray_from_pixel, lens, width, height, maps)
    else:
        # The constant rids this copy of the loop of the fisheye's arc tangent, which would take most of its time.
        _fill_maps(ray_from_pixel, lens[:EQUIDISTANT] + (0.0,) + lens[FIELD:], width, height, maps)  # noqa: RUF005


@inlined
def _fill_maps(ray_from_pixel: Floats, lens: Floats, width: int, height: int, maps: Maps) -> None:
    step_x, step_y, step_z = ray_from_pixel[0, 0], ray_from_pixel[1, 0], ray_from_pixel[2, 0]
    by_row, origin = ray_from_pixel[:, 1], ray_from_pixel[:, 2]
    for row in range(maps.shape[1]):
        x, y, z = origin[0] + row * by_row[0], origin[1] + row * by_row[1], origin[2] + row * by_row[2]
        for column in range(maps.shape[2]):
            along = np.float64(np.int32(column))  # AVX2 can't convert vectors of 64-bit integers.
            ray = x + along * step_x, y + along * step_y, z + along * step_z
            u, v = project_point(lens, *ray)[:2]
            # The field ends where a lens model folds back, so no folded pixel is seen.
            seen = in_field(lens, *ray) & (u >= -0.5) & (u <= width - 0.5) & (v >= -0.5) & (v <= height - 0.5)
            maps[0, row, column] = min(max(u, 0.0), width - 1.0) if seen else _UNSEEN
            maps[1, row, column] = min(max(v, 0.0), height - 1.0) if seen else _UNSEEN


@kernel
def _find_runs(places: Maps, raw_width: int, runs: Runs, weights: Weights) -> int:
    """Fill in the runs and the weights of flattened maps. Give the number of runs, or 0 if they don't fit."""
    for axis in range(2):
        for at in range(places.shape[1]):
            place = places[axis, at]
            weights[axis, at] = np.int32((place - np.floor(place)) * np.float32(_WHOLE) + np.float32(0.5))
    count, expected = 0, -2
    for at in range(places.shape[1]):
        source = -1 if places[0, at] < 0 else int(places[1, at]) * raw_width + int(places[0, at])
        if source != expected:
            if count == len(runs) - 1:
                return 0
            runs[count, 0], runs[count, 1] = at, source
            count += 1
        expected = source + (source >= 0)
    runs[count, 0] = places.shape[1]
    return count


@inlined
def _levels(image: Image, at: int) -> Vector:
    return cast(load(image, (at,)), np.float32)


@inlined
def _between(first: Vector, second: Vector, share: Vector) -> Vector:
    return first + (second - first) * share


@kernel
def _resample(image: Image, row: int, channels: int, runs: Runs, weights: Weights, resampled: Image) -> None:
    """Each run's last vector spills into the next run, which then overwrites it."""
    for run in range(len(runs) - 1):
        start, stop, source = runs[run, 0] * channels, runs[run + 1, 0] * channels, runs[run, 1] * channels
        for at in range(start, stop, LANES):
            if source < 0:
                store(resampled, (at,), full(0, resampled.dtype))
                continue
            across = cast(load(weights, (0, at)), np.float32) * (1 / _WHOLE)
            down = cast(load(weights, (1, at)), np.float32) * (1 / _WHOLE)
            above = source + at - start
            upper = _between(_levels(image, above), _levels(image, above + channels), across)
            lower = _between(_levels(image, above + row), _levels(image, above + row + channels), across)
            store(resampled, (at,), cast(_between(upper, lower, down) + 0.5, resampled.dtype))

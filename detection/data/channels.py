"""Stereo input: the reference view's colour, the second image warped onto it, inverse depth and validity.

Eight bits of absolute inverse depth would step over a dent of a few millimetres. The channel therefore holds inverse
depth less that of the surrounding surface, on a scale that is linear for shallow relief and logarithmic for deep.
"""

import io
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.card import COLOUR_CHANNELS, STEREO_CHANNELS
from detection.data.preprocessing import FLAT, GREY, Size, scaled_size
from detection.data.stretching import Stretch, stretched
from stereo.formats.images import to_rgb8
from stereo.support.errors import InputError

if TYPE_CHECKING:
    from stereo.depth import DepthMap

_LINEAR_PER_M = 0.003
"""The scale is linear up to this difference of inverse depth: 3 mm at a distance of 1 m."""
_LARGEST_PER_M = 1.0
_GRID_SIDE = 64
_WINDOW = 11
"""The surrounding surface is the median over this many grid cells a side, a sixth of the image."""


def _median(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """The median of the known values along the last axis, or 0. NumPy's nanmedian is many times slower."""
    ordered, known = np.sort(values), np.isfinite(values).sum(axis=-1, keepdims=True)
    return np.nan_to_num(np.take_along_axis(ordered, known // 2, axis=-1)[..., 0], nan=0.0)


def _surrounding_surface(inverse_depth: NDArray[np.float32]) -> NDArray[np.float32]:
    size = inverse_depth.shape[1], inverse_depth.shape[0]
    columns, rows = (max(2, side) for side in scaled_size(size, min(1, _GRID_SIDE / max(size))))
    grid = np.asarray(cv2.resize(inverse_depth, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT), np.float32)
    # A plane is linear in inverse depth. Without its slope, holes and borders would bias the median.
    slope_y, slope_x = (
        _median((np.roll(grid, -(step := side // 4 + 1), axis) - grid).take(range(side - step), axis).ravel()) / step
        for axis, side in enumerate(grid.shape)
    )
    level = grid - slope_y * np.arange(rows, dtype=np.float32)[:, None] - slope_x * np.arange(columns, dtype=np.float32)
    padded = np.pad(level, _WINDOW // 2, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (_WINDOW, _WINDOW)).reshape(rows, columns, -1)
    y, x = (
        (np.arange(side, dtype=np.float32) + 0.5) * cells / side - 0.5
        for side, cells in zip(inverse_depth.shape, grid.shape, strict=True)
    )
    return np.asarray(cv2.resize(_median(windows), size) + slope_y * y[:, None] + slope_x * x, np.float32)


def encode_relief(z_m: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Encode depth so that what stands out is above 128, and what is sunk is below. Unknown depth is 128."""
    inverse_depth = np.divide(1, z_m, where=z_m > 0, out=np.full(z_m.shape, np.nan, np.float32))
    relief = np.nan_to_num(inverse_depth - _surrounding_surface(inverse_depth), copy=False)
    levels = np.arcsinh(relief / _LINEAR_PER_M) * np.float32(127 / np.arcsinh(_LARGEST_PER_M / _LINEAR_PER_M))
    return np.clip(levels + (FLAT + 0.5), 0, 255).astype(np.uint8)


def stereo_channels(
    depth: "DepthMap", bit_depth: int | None = None, stretch: Stretch | None = None
) -> NDArray[np.uint8]:
    """The (height, width, 8) input of a stereo model, in the rectified reference view."""
    depth = depth.measured()
    valid = (depth.z_m > 0).view(np.uint8)
    warped = np.full((*valid.shape, COLOUR_CHANNELS), GREY, np.uint8)
    cv2.copyTo(to_rgb8(stretched(depth.warped, stretch, depth.image), bit_depth), valid, warped)
    colour = to_rgb8(stretched(depth.image, stretch), bit_depth)
    return np.asarray(cv2.merge([colour, warped, encode_relief(depth.z_m), valid * 255]))


def encode_stereo_channels(channels: NDArray[np.uint8]) -> bytes:
    """Store all but the colour, which stays an ordinary image that any labelling tool opens."""
    stored = io.BytesIO()
    np.savez_compressed(stored, channels=channels[..., COLOUR_CHANNELS:].transpose(2, 0, 1).copy())
    return stored.getvalue()


def read_stereo_channels(path: Path, size: Size) -> NDArray[np.uint8]:
    try:
        with path.open("rb") as file:
            channels = np.load(file, allow_pickle=False)["channels"]
    except (ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged. Run `prepare` again.") from error
    if channels.shape != (STEREO_CHANNELS - COLOUR_CHANNELS, size[1], size[0]) or channels.dtype != np.uint8:
        raise InputError(f"{path} doesn't fit its {size[0]}x{size[1]} image. Run `prepare` again.")
    return channels.transpose(1, 2, 0)

"""Which parts of an image the board has visited."""

import numpy as np
from numpy.typing import NDArray

from stereo.geometry import Camera
from stereo.geometry.arrays import Floats

GRID = (6, 9)
"""Rows and columns of cells."""

_REGIONS = (("top left", "top", "top right"), ("left", "centre", "right"), ("bottom left", "bottom", "bottom right"))


def coverage_grid(pixels: Floats, image_size: tuple[int, int]) -> NDArray[np.bool_]:
    """Mark the cells of the image that hold any of (..., 2) pixels, which may be NaN."""
    x, y = pixels[~np.isnan(pixels[..., 0])].T
    return np.histogram2d(y, x, bins=GRID, range=[(-0.5, side - 0.5) for side in image_size[::-1]])[0] > 0


def blind_cells(camera: Camera) -> NDArray[np.bool_]:
    """Mark the cells outside a fisheye's hemisphere, which are mostly black and can't be asked for."""
    (rows, columns), (width, height) = GRID, camera.image_size
    x, y = np.meshgrid((np.arange(columns) + 0.5) * width / columns, (np.arange(rows) + 0.5) * height / rows)
    (fx, _, cx), (_, fy, cy) = camera.matrix[:2]
    return (np.hypot((x - cx) / fx, (y - cy) / fy) > np.pi / 2) & (camera.lens == "fisheye")


def empty_regions(grid: NDArray[np.bool_]) -> list[str]:
    """Name the ninths of the image in which at most half of the cells are marked, the emptiest first."""
    shares = grid.reshape(3, GRID[0] // 3, 3, GRID[1] // 3).mean(axis=(1, 3)).ravel()
    return [_REGIONS[index // 3][index % 3] for index in np.argsort(shares, kind="stable") if shares[index] <= 0.5]

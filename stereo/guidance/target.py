"""Where to hold the board next."""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stereo.calibration.coverage import GRID
from stereo.geometry.arrays import Floats

_CELLS = (3, 4)
"""The rows and columns of coverage cells that the board should span."""
_FAR_SIDE = 0.75
"""The length of a tilted board's far side over that of its near one."""
_CORNERS = np.array([[-1.0, -1.0], [1, -1], [1, 1], [-1, 1]])
_SIDES = ([0, 3], [0, 1], [1, 2], [2, 3])


def next_outline(covered: Mapping[str, NDArray[np.bool_]], kept: int) -> dict[str, Floats]:
    """Outline the emptiest part of any camera's image, tilted another way for each view.

    Returns:
        For that one camera, (4, 2) corners as shares of its image's width and height.
    """
    empty = {name: sliding_window_view(~cells, _CELLS).sum(axis=(2, 3)) for name, cells in covered.items()}
    name = max(empty, key=lambda name: empty[name].max())
    places = np.argwhere(empty[name] == empty[name].max())
    # Among equally empty places, start in the middle, where every camera sees it, and then move about.
    first = places[(len(places) // 2 + 7 * kept) % len(places)]
    corners = _CORNERS.copy()
    corners[_SIDES[kept % 4], (kept + 1) % 2] *= _FAR_SIDE
    return {name: (first[::-1] + (corners + 1) / 2 * _CELLS[::-1]) / GRID[::-1]}

"""Guessing what matching left unknown."""

import numpy as np
from numpy.typing import NDArray


def fill_holes(disparity_px: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give each NaN the smaller of the nearest disparities in its row, since what a camera can't see lies behind."""
    columns, known = np.arange(disparity_px.shape[1]), ~np.isnan(disparity_px)
    before = np.maximum.accumulate(np.where(known, columns, 0), axis=1)
    after = np.minimum.accumulate(np.where(known, columns, columns[-1])[:, ::-1], axis=1)[:, ::-1]
    return np.fmin(np.take_along_axis(disparity_px, before, 1), np.take_along_axis(disparity_px, after, 1))

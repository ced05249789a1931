"""What a search of a tile covers, and what it gives. Levels count up from the first disparity searched."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import Bytes

STEP_BITS = 5
STEPS = 1 << STEP_BITS
"""The parts of a level in which disparities are counted."""

SURFACE_STEPS = 2 * STEPS
"""The most by which neighbours on one surface differ."""

Steps = NDArray[np.uint16]
"""Levels, in STEPS. 0 is unknown: the search adds a level at each end, and a winner there may lie beyond it."""


class Search(NamedTuple):
    """Which columns of a tile to match, and where their matches may lie in the other image."""

    first_column: int
    columns: int
    stride: int
    first_disparity: int
    levels: int
    side: int  # 1 if the other camera is on the right, else -1


class Winners(NamedTuple):
    """The best level of each pixel searched, and how clearly it won."""

    steps: Steps
    lead: Bytes  # over the best level that isn't next to it, after smoothing
    cost: Bytes  # of the best level, after smoothing

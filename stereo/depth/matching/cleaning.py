"""Dropping matches that can't be trusted. Here an unknown disparity is 0, the level below those asked for."""

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.aggregation import STEPS, Bytes
from stereo.depth.matching.features import SLOPE_PLANE, UNSEEN
from stereo.depth.matching.simd import LANES, kernel
from stereo.depth.matching.tiles import BORDER

Steps = NDArray[np.uint16]


@kernel
def keep_mutual(steps: Steps, right_level: Bytes, right: Bytes, levels: int, reach: int) -> None:
    """Keep a match only if the right pixel is seen and chooses the same level, give or take one."""
    for x in range(len(steps) - 2 * BORDER):
        for group in range(len(right)):
            for lane in range(LANES):
                y = BORDER + group * LANES + lane
                level = (np.intp(steps[x + BORDER, y]) + STEPS // 2) // STEPS
                other = x + reach - level
                if not (
                    0 < level < levels - 1
                    and 0 <= other < right.shape[1]
                    and right[group, other, SLOPE_PLANE, lane] != UNSEEN
                    and (right_level[group, other, lane] - level + 1) & 255 <= 2
                ):
                    steps[x + BORDER, y] = 0

"""OpenCV's semi-global matcher, tuned on the same sets, and the timer that both sides share."""

import time
from functools import partial

import cv2
import numpy as np

import stereo
from stereo.formats.images import to_grey

cv2.setNumThreads(1)


def sgbm(left, right, levels, min_disparity=0):
    """Match with SGBM 3-way. The images are padded, since it leaves the first columns blank. NaN where unknown."""
    padding = max(min_disparity + levels, 0)
    left, right = (
        cv2.copyMakeBorder(to_grey(image), 0, 0, padding, 0, cv2.BORDER_REPLICATE) for image in (left, right)
    )
    matcher = cv2.StereoSGBM_create(
        min_disparity, levels, blockSize=5, P1=50, P2=1200, disp12MaxDiff=1, preFilterCap=63, uniquenessRatio=10,
        speckleWindowSize=400, speckleRange=1, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )  # fmt: skip
    sixteenths = matcher.compute(left, right)[:, padding:]
    disparity = sixteenths * np.float32(1 / 16)
    disparity[sixteenths < 16 * min_disparity] = np.nan
    return disparity


def side_by_side(jobs, repeats=5, clock=time.process_time):
    """Run the jobs in turn, several times. Give each one's result, and its least time in seconds, by default of CPU."""
    results, seconds = [None] * len(jobs), np.full(len(jobs), np.inf)
    for _ in range(repeats):
        for index, job in enumerate(jobs):
            start = clock()
            results[index] = job()
            seconds[index] = min(seconds[index], clock() - start)
    return results, seconds


def matchers(left, right, levels, min_disparity=0):
    """Give SGBM and both presets as jobs, each on one thread and over the same disparities."""
    ours = partial(stereo.match, left, right, min_disparity, min_disparity + levels - 1, threads=1)
    return {"SGBM 3-way": partial(sgbm, left, right, levels, min_disparity)} | {
        preset: partial(ours, preset) for preset in ("fast", "accurate")
    }

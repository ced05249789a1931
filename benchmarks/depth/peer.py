"""OpenCV's semi-global matcher, tuned on the same sets, and the timer that both sides share."""

import time

import cv2
import numpy as np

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


def timed(job, repeats=3):
    """Give a job's result, and its least wall time in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return result, min(times)

"""Correlating small patches along rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stereo.measuring.planes import Floats
from stereo.support.compiling import njit

RADIUS_PX = 3
MIN_SCORE = 0.8
_INDEPENDENT_PIXELS = 8

Plane = NDArray[np.float32]
Pixels = NDArray[np.int64]


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def correlate(
    reference: Plane,
    second: Plane,
    pixels: Pixels,
    disparity: Floats,
    tilt: Floats,
    first: int,
    count: int,
) -> Plane:
    """Give the normalised correlation of the patch at each pixel, at its disparity plus `count` shifts from `first`."""
    height, width = reference.shape
    scores = np.zeros((len(pixels), count), np.float32)
    sums, energies = np.empty(count, np.float32), np.empty(count, np.float32)
    for index in range(len(pixels)):
        x, y = pixels[index, 0], pixels[index, 1]
        # The reference is warped once, so that every shift reads the second image at whole pixels.
        column = round(x - disparity[index])
        fraction = column - (x - disparity[index])
        start = max(column - first - count + 1, RADIUS_PX)
        length = min(column - first + 1, second.shape[1] - RADIUS_PX) - start
        if length <= 0:
            continue
        sums[:], energies[:] = 0, 0.01
        own_energy = np.float32(1e-6)
        for v in range(-RADIUS_PX, RADIUS_PX + 1):
            row = min(max(y + v, 0), height - 1)
            for u in range(-RADIUS_PX, RADIUS_PX + 1):
                at = min(max(x + (u + fraction + tilt[1] * v) / (1 - tilt[0]), 0.0), width - 1.001)
                share = at - int(at)
                value = np.float32(reference[row, int(at)] * (1 - share) + reference[row, int(at) + 1] * share)
                own_energy += value * value
                line = second[row, start + u : start + u + length]
                for step in range(length):
                    sums[step] += value * line[step]
                    energies[step] += line[step] * line[step]
        for step in range(length):
            sums[step] /= np.sqrt(own_energy * energies[step])
        for step in range(length):
            scores[index, column - first - start - step] = sums[step]
    return scores


@dataclass(frozen=True, eq=False)
class Peaks:
    """Each patch's best match near some shift. The score is 0 where there is no peak."""

    score: Floats
    shift: Floats
    sigma: Floats


def peaks_near(scores: Plane, column: int) -> Peaks:
    """Fit a parabola to each row's highest score within one column of `column`."""
    around = scores.take(np.arange(column - 2, column + 3), axis=1, mode="clip").astype(float)
    best = around[:, 1:4].argmax(axis=1)
    before, at, after = (around[np.arange(len(scores)), best + step] for step in range(3))
    curvature = np.maximum(2 * at - before - after, 1e-6)
    offset = ((after - before) / (2 * curvature)).clip(-1, 1)
    score = np.where(np.abs(offset) <= 0.5, np.minimum(at + curvature * offset**2 / 2, 0.999), 0)
    return Peaks(score, column - 1 + best + offset, np.sqrt(2 * (1 - score) / (curvature * _INDEPENDENT_PIXELS)))

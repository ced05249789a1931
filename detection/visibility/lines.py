"""Noise and blur, from a sample of an image's rows and columns."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]
Plane = NDArray[np.float32]

RUN_PX = 32
"""Lines are measured in runs of this length."""
_LINES = 48

# Texture adds to what looks like noise, so the smoothest runs are believed. Pure noise gives them this much of it.
_SMOOTHEST_SHARE, _SMOOTHEST_BIAS = 0.08, 0.76
# Nearer to black or white than this, clipping hides the noise.
_CLIPPED_WITHIN = 8

_LAGS_PX = (1, 2, 6)
# Runs are ranked mostly by their short differences, so that the sharpest edges count and not the boldest.
_STRONGEST_SHARE, _FAR_WEIGHT = 0.03, 0.15
_SIGMAS_PX = np.linspace(12, 0.2, 120)


def _runs(lines: Plane) -> Plane:
    """The mean of each run."""
    count = lines.shape[1] // RUN_PX
    return lines[:, : count * RUN_PX].reshape(len(lines), count, RUN_PX) @ np.full(RUN_PX, 1 / RUN_PX, np.float32)


def quantile(values: NDArray[np.generic], share: float) -> float:
    """Without the interpolation of `np.quantile`, which costs several times as much on small arrays."""
    rank = int(share * (values.size - 1))
    return float(np.partition(values, rank, axis=None)[rank])


def noise_of(grey: Grey) -> float:
    """The standard deviation of the noise, in grey levels."""
    step = max(2, 2 * len(grey) // _LINES)
    upper, lower = grey[:-1:step].astype(np.int16), grey[1::step]
    # Differences down and then twice across cancel shading and straight edges, and multiply noise's variance by 12.
    rough = _runs(np.abs(np.diff(upper - lower, 2)).astype(np.float32))
    levels = _runs(upper[:, 1:-1].astype(np.float32))
    unclipped = rough[(levels > _CLIPPED_WITHIN) & (levels < 255 - _CLIPPED_WITHIN)]
    if not unclipped.size:
        return 0.0
    return quantile(unclipped, _SMOOTHEST_SHARE) * math.sqrt(math.pi / 2 / 12) / _SMOOTHEST_BIAS


def _step_energy(lag_px: int) -> NDArray[np.float64]:
    """The sum of squared differences at a lag, along a unit step under each of the blurs."""
    ratios = lag_px / (2 * _SIGMAS_PX)
    tails = 2 * _SIGMAS_PX / math.sqrt(math.pi) * np.expm1(-(ratios**2))
    return np.asarray(lag_px * np.array([math.erf(ratio) for ratio in ratios]) + tails)


_NEAR, _MIDDLE, _FAR = map(_step_energy, _LAGS_PX)
_STEP_SHARPNESS = (_MIDDLE - _NEAR) / (_FAR - _NEAR)


def blur_from(fine: NDArray[np.floating], coarse: NDArray[np.floating]) -> NDArray[np.float64]:
    """The sigma of the blur under which a step has these energies of `Edges`."""
    return np.asarray(np.interp(fine / np.maximum(coarse, 1e-3), _STEP_SHARPNESS, _SIGMAS_PX))


@dataclass(frozen=True, eq=False)
class Edges:
    """How the squared difference between two pixels of a row grows as they move apart, for each run.

    Noise adds the same at every distance, so it cancels in the growth and can't pass for sharpness.

    Attributes:
        fine: The growth from one pixel apart to two.
        coarse: The growth from one to six.
        strength: Ranks the runs. It weighs one and two alike, so that the choice doesn't favour noise that looks fine.
    """

    fine: Plane
    coarse: Plane
    strength: Plane

    @classmethod
    def along_rows(cls, grey: Grey) -> "Edges":
        step = max(1, len(grey) // _LINES)
        return cls._along(grey[step // 2 :: step])

    @classmethod
    def along_columns(cls, grey: Grey) -> "Edges":
        step = max(1, grey.shape[1] // _LINES)
        # Gathered row by row, which reads memory in order.
        return cls._along(np.asarray(cv2.transpose(grey[:, step // 2 :: step].copy()), np.uint8))

    @classmethod
    def _along(cls, rows: Grey) -> "Edges":
        length = rows.shape[1] - _LAGS_PX[-1]
        near, middle, far = (
            _runs(np.square(cv2.absdiff(rows[:, lag : lag + length], rows[:, :length]), dtype=np.float32))
            for lag in _LAGS_PX
        )
        return cls(middle - near, far - near, near + middle + np.float32(_FAR_WEIGHT) * far)

    @property
    def blur_px(self) -> float:
        """The blur of the strongest edges."""
        strongest = self.strength >= quantile(self.strength, 1 - _STRONGEST_SHARE)
        return float(blur_from(self.fine[strongest].sum(), self.coarse[strongest].sum()))

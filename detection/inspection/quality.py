"""Frames in which a defect could go unseen."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from statistics import NormalDist

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.findings import Cause
from detection.inspection.rules import Quality
from stereo.depth import RectifiedFrames, RectifiedPair, check_drift
from stereo.formats.images import to_grey, to_uint8

WORKING_SIDE_PX = 1280
THUMBNAIL_SIDE_PX = 160
SATURATED, BLACK = 250, 12
FEATURE_LEVELS = 8
MIN_FEATURE_SHARE = 0.003
MIN_LIKENESS = 0.8
MIN_ROW_CONTRAST, MIN_ROW_LIKENESS = 0.3, 0.45


@dataclass(frozen=True, eq=False)
class Glance:
    """One camera's image, reduced to what judging it needs."""

    grey: NDArray[np.uint8]
    thumbnail: NDArray[np.uint8]

    @classmethod
    def at(cls, grey: NDArray[np.uint8]) -> "Glance":
        working = _shrunk(grey, -(-max(grey.shape) // WORKING_SIDE_PX))
        return cls(working, _shrunk(working, round(max(working.shape) / THUMBNAIL_SIDE_PX)))

    @cached_property
    def features(self) -> NDArray[np.bool_]:
        """Where the thumbnail shows any structure."""
        return cv2.morphologyEx(self.thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > FEATURE_LEVELS

    @cached_property
    def blur_px(self) -> float:
        """The standard deviation of the blur on the strongest edges, along the worse axis."""
        return max(_blur_along_rows(self.grey[::8]), _blur_along_rows(np.ascontiguousarray(self.grey[:, ::8].T)))


def _shrunk(grey: NDArray[np.uint8], factor: int) -> NDArray[np.uint8]:
    if factor <= 1 or min(grey.shape) < factor:
        return grey
    height, width = np.array(grey.shape) // factor
    whole = grey[: height * factor, : width * factor]
    return np.asarray(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _blur_along_rows(rows: NDArray[np.uint8]) -> float:
    """Across a step blurred by sigma, two pixels span the share 2 Phi(1 / sigma) - 1 of its height."""
    if rows.shape[1] <= 16:
        return 0.0
    fine = _mean_of_highest(cv2.absdiff(rows[:, 2:], rows[:, :-2]), 0.002)
    coarse = _mean_of_highest(cv2.absdiff(rows[:, 16:], rows[:, :-16]), 0.008)
    return 1 / NormalDist().inv_cdf((1 + min(max(fine, 0.01) / max(coarse, 0.01), 0.99)) / 2)


def _mean_of_highest(levels: cv2.typing.MatLike, share: float) -> float:
    wanted = share * levels.size
    at_least = np.cumsum(cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel()[::-1])
    return float(np.minimum(at_least[:-1], wanted).sum() / wanted)


def find_fault(glances: Mapping[str, Glance], limits: Quality) -> tuple[str, Cause, str] | None:
    """Give the first camera whose image can't be inspected, with the cause and an account of it."""
    for name, glance in glances.items():
        brightness = _mean_of_highest(glance.thumbnail, 0.05)
        if brightness < limits.min_brightness:
            return name, "dark", f"is too dark: its brightest parts reach {brightness:.0f} of 255"
        if (glare := np.mean(glance.thumbnail >= SATURATED)) > limits.max_glare:
            return name, "glare", f"has glare over {glare:.0%} of its image"
        if glance.features.mean() < MIN_FEATURE_SHARE:
            return name, "covered", "shows no detail at all, as if covered"
        if (black := np.mean(glance.thumbnail <= BLACK)) > limits.max_black:
            return name, "covered", f"is black over {black:.0%} of its image, as if partly covered"
        if glance.blur_px > limits.max_blur_px:
            return name, "blurred", f"is blurred by {glance.blur_px:.1f} pixels"
    for (name, glance), (other, others_glance) in permutations(glances.items(), 2):
        if np.array_equal(glance.thumbnail, others_glance.thumbnail):
            return other, "dead camera", f"gives the very same image as {name!r}"
        if (hidden := _hidden_share(glance, others_glance)) > limits.max_covered:
            return name, "covered", f"misses {hidden:.0%} of the detail that {other!r} sees, as if partly covered"
    return None


def _hidden_share(glance: Glance, other: Glance) -> float:
    """The share of the other camera's detail that has none near it in this one. Parallax sets what is near."""
    reach = max(glance.thumbnail.shape) // 10
    near = cv2.dilate(glance.features.astype(np.uint8), np.ones((2 * reach + 1, 2 * reach + 1), np.uint8))
    near = cv2.resize(near, other.thumbnail.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return float(np.mean(near[other.features] == 0))


def find_drift(rectified: RectifiedFrames) -> str | None:
    """Say how the rig has lost its calibration, if it has."""
    drift = check_drift(rectified)
    if drift.status == "drifted":
        return f"Camera {drift.reason}"
    # A large turn leaves too few matching corners to measure it by.
    if drift.status == "unknown" and not _rows_agree(rectified.pair):
        return "The cameras' images don't line up: one has been knocked, or the rig file isn't theirs. Calibrate again."
    return None


def _rows_agree(pair: RectifiedPair) -> bool:
    """Whether the edges that run along the baseline lie on the same rows of both images, or are too faint to tell."""
    geometry, profiles = pair.rectification, []
    for name, image in zip(geometry.names, (pair.first, pair.second), strict=True):
        grey = Glance.at(geometry.to_matcher(to_uint8(to_grey(image)))).thumbnail
        valid = Glance.at(geometry.to_matcher(geometry.valid(name).view(np.uint8) * np.uint8(255))).thumbnail == 255
        profiles.append((np.diff(grey.astype(float), axis=0) * valid[1:] * valid[:-1]).mean(axis=1))
    return bool(min(map(np.std, profiles)) < MIN_ROW_CONTRAST or np.corrcoef(profiles)[0, 1] > MIN_ROW_LIKENESS)


def same_view(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> bool:
    """Tell from two thumbnails whether the rig stood still, to about 0.5% of the image's width."""
    if first.shape != second.shape:
        return False
    a, b = (image.astype(np.float32) - cv2.blur(image.astype(np.float32), (5, 5)) for image in (first, second))
    return bool((a * b).sum() >= MIN_LIKENESS * np.sqrt((a * a).sum() * (b * b).sum()))

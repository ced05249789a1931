"""Frames in which a defect could go unseen."""

import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from statistics import NormalDist

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from detection.findings import Cause
from stereo.capture import FrameSet
from stereo.depth import RectifiedFrames, RectifiedPair, check_drift
from stereo.formats.images import Image, to_grey, to_uint8

WORKING_SIDE_PX = 1280
THUMBNAIL_SIDE_PX = 160
SATURATED, BLACK = 250, 12
FEATURE_LEVELS = 8
MIN_FEATURE_SHARE = 0.003
MIN_LIKENESS = 0.8
MIN_ROW_CONTRAST, MIN_ROW_LIKENESS = 0.3, 0.45


class Quality(BaseModel):
    """Past any of these limits, a frame set is not inspected."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    min_brightness: float = Field(default=50, ge=0, le=255)
    max_glare: float = Field(default=0.1, ge=0, le=1)
    max_blur_px: float = Field(default=2.5, gt=0)
    max_black: float = Field(default=0.6, ge=0, le=1)
    max_covered: float = Field(default=0.15, ge=0, le=1)


@dataclass(frozen=True)
class Fault:
    """Why a frame set can't be inspected. The reason is a sentence."""

    cause: Cause
    reason: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Sight:
    """How well a frame set shows its scene.

    Attributes:
        fault: Why it can't be inspected, or None.
        image: The 8-bit image that shows the fault, or None without one.
        unseen: Where a defect could not have been seen. A small mask, to be stretched over the reference image.
        unseen_share: The share of the view that the mask marks.
        thumbnail: The reference camera's view, for `same_view`.
        checksums: Of each camera's image, for `FreezeWatch`.
    """

    fault: Fault | None
    image: Image | None
    unseen: NDArray[np.bool_]
    unseen_share: float
    thumbnail: NDArray[np.uint8]
    checksums: Mapping[str, int]
    distance_m: float | None = None


@dataclass(frozen=True)
class Checker:
    """Judges a frame set's images, and whether the rig still fits them."""

    limits: Quality

    def __call__(self, frames: FrameSet, rectified: RectifiedFrames | None) -> Sight:
        """Without `rectified`, only the first camera is judged."""
        names = [next(iter(frames))]
        if rectified is not None:
            names = [rectified.pair.rectification.names[0], *(p.rectification.names[1] for p in rectified.to_match)]
        glances = {name: Glance.at(to_uint8(to_grey(frames[name]), frames.info[name].bit_depth)) for name in names}
        fault, image = None, None
        if found := find_fault(glances, self.limits):
            name, cause, account = found
            fault, image = Fault(cause, f"Camera {name!r} {account}."), glances[name].grey
        elif rectified is not None and (drift := find_drift(rectified)):
            fault, image = Fault("drift", drift), glances[names[0]].grey
        thumbnail = glances[names[0]].thumbnail
        return Sight(
            fault=fault,
            image=image,
            unseen=np.full(thumbnail.shape, fault is not None),
            unseen_share=float(fault is not None),
            thumbnail=thumbnail,
            checksums={name: zlib.crc32(np.ascontiguousarray(one.grey).data) for name, one in glances.items()},
        )


# A driver may hand over a frame twice, and a live stream passes over frames anyway: only a longer halt hides anything.
FROZEN_AFTER_S = 1.0


class FreezeWatch:
    """Notices cameras that repeat an image to the last bit, which no working sensor does. Give it a stream's sights.

    Args:
        live: Whether all the cameras repeating is a fault too. A recording may hold a frame set twice.
    """

    def __init__(self, live: bool) -> None:
        self._live = live
        self._checksums: Mapping[str, int] = {}
        self._changed_s = 0.0

    def __call__(self, sight: Sight) -> Fault | None:
        if sight.fault is not None:
            return None
        repeating = [name for name, checksum in sight.checksums.items() if checksum == self._checksums.get(name)]
        if not repeating:
            self._checksums, self._changed_s = sight.checksums, time.monotonic()
        elif len(repeating) < len(sight.checksums):
            return Fault("dead camera", f"Camera {repeating[0]!r} repeats an earlier image.")
        elif self._live and time.monotonic() - self._changed_s > FROZEN_AFTER_S:
            return Fault("dead camera", "The picture is frozen: every camera repeats an earlier image.")
        return None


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
    if drift.unfit:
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

"""Whether a frame set can be inspected: each camera's image, the cameras against each other, and the rig."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import permutations
from time import monotonic

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.findings import Cause
from detection.visibility import Quality, Visibility, judge_image, judge_stretched
from detection.visibility.survey import THUMBNAIL_SIDE_PX
from stereo.capture import FrameSet
from stereo.capture.fitting import fit_rig
from stereo.depth import Drift, Rectification, RectifiedFrames, RectifiedPair, check_drift
from stereo.formats.images import Image, to_grey, to_uint8

__all__ = ["Checker", "Fault", "FreezeWatch", "Quality", "Sight", "same_view"]

_MISFITS: dict[str, Cause] = {
    "drifted": "drift",
    "mismatched": "drift",  # As a hard knock leaves it.
    "swapped": "swapped cameras",
    "refocused": "rig mismatch",
    "mirrored": "rig mismatch",
}
# Rows that differ by under this many levels are too alike to compare. Those of one scene correlate better than this.
_LEAST_ROW_CONTRAST, _LEAST_ROW_LIKENESS = 0.3, 0.45
# Parallax moves a detail by up to this share of the image from one camera to the next.
_PARALLAX_SHARE = 0.1
# A driver may hand over a frame twice, and a live stream passes over frames anyway: only a longer halt hides anything.
FROZEN_AFTER_S = 1.0
# The correlation of two thumbnails' fine detail falls to this when the view moves by half a percent.
_SAME_VIEW_LIKENESS = 0.8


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
        unseen: Where a defect could not have been seen. A small mask, to be stretched over the reference image, which
            is rectified if there is a rig.
        unseen_share: The share of the reference camera's view that the mask marks.
        distance_m: The median depth of the corners that the rig was checked by, if there were any.
        thumbnail: The reference camera's view, for `same_view`.
        checksums: Of each camera's image, for `FreezeWatch`.
    """

    fault: Fault | None
    image: Image | None
    unseen: NDArray[np.bool_]
    unseen_share: float
    distance_m: float | None
    thumbnail: NDArray[np.uint8]
    checksums: Mapping[str, int]


@dataclass(frozen=True)
class Checker:
    """Judges a frame set's images, and whether the rig still fits them."""

    limits: Quality
    stretched: bool = False
    """Whether the images are radiometric ones, stretched to 8 bits."""

    def __call__(self, frames: FrameSet, rectified: RectifiedFrames | None) -> Sight:
        """Without `rectified`, only the first camera is judged."""
        names, bit_depth = [next(iter(frames))], frames.bit_depth
        if rectified is not None:
            geometry = rectified.pair.rectification
            names = [geometry.names[0], *(pair.rectification.names[1] for pair in rectified.to_match)]
            frames = fit_rig(geometry.raw, frames)[1]  # Mirrored back, as the rectified images are.
        judge = judge_stretched if self.stretched else partial(judge_image, limits=self.limits, bit_depth=bit_depth)
        seen = {name: judge(frames[name]) for name in names}
        reference = seen[names[0]]

        culprit, fault = find_spoiled(seen, self.limits) or (names[0], None)
        distance_m = None
        if fault is None and rectified is not None:
            drift = check_drift(rectified)
            fault, distance_m = _misfit(drift, rectified.pair), drift.distance_m
        return Sight(
            fault=fault,
            image=None if fault is None else to_uint8(frames[culprit], bit_depth),
            unseen=reference.unseen if rectified is None else _rectified(reference.unseen, geometry),
            unseen_share=np.count_nonzero(reference.unseen) / reference.unseen.size,
            distance_m=distance_m,
            thumbnail=reference.thumbnail,
            checksums={name: zlib.crc32(one.thumbnail.data) for name, one in seen.items()},
        )


def find_spoiled(seen: Mapping[str, Visibility], limits: Quality) -> tuple[str, Fault] | None:
    """Name the first camera whose image is too poor, by itself or beside the others'."""
    for name, one in seen.items():
        if one.flaw is not None:
            return name, Fault(one.flaw.cause, f"Camera {name!r} {one.flaw.account}.")
    for (name, one), (other_name, other) in permutations(seen.items(), 2):
        if np.array_equal(one.thumbnail, other.thumbnail):
            return other_name, Fault("dead camera", f"Camera {other_name!r} gives the very same image as {name!r}.")
        if (share := _missed_share(one, other)) > limits.max_covered:
            reason = f"Camera {name!r} misses {share:.0%} of the detail that {other_name!r} sees, as if partly covered."
            return name, Fault("covered", reason)
    return None


def _missed_share(one: Visibility, other: Visibility) -> float:
    """The share of the other camera's detail that has none near it in this one."""
    side = 2 * int(_PARALLAX_SHARE * max(one.detailed.shape)) + 1
    near = cv2.dilate(one.detailed.view(np.uint8), np.ones((side, side), np.uint8))
    near = cv2.resize(near, other.detailed.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return np.count_nonzero(other.detailed & (near == 0)) / np.count_nonzero(other.detailed)


def _misfit(drift: Drift, pair: RectifiedPair) -> Fault | None:
    if drift.unfit:
        return Fault(_MISFITS[drift.status], drift.reason)
    # Cameras that show different things have no matching corners to be judged by.
    if drift.distance_m is None and not _rows_agree(pair):
        reason = "The cameras' images don't line up: one has been knocked, or the rig file isn't theirs."
        return Fault("drift", f"{reason} Calibrate again.")
    return None


def _rows_agree(pair: RectifiedPair) -> bool:
    """Whether the edges that run along the baseline lie on the same rows of both images, or are too faint to tell."""
    geometry, profiles = pair.rectification, []
    scale = THUMBNAIL_SIDE_PX / max(geometry.camera.image_size)
    for name, image in zip(geometry.names, (pair.first, pair.second), strict=True):
        grey, valid = (
            cv2.resize(geometry.to_matcher(plane), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA).astype(float)
            for plane in (to_uint8(to_grey(image)), geometry.valid(name).view(np.uint8) * np.uint8(255))
        )
        profiles.append((np.diff(grey, axis=0) * (valid[1:] == 255) * (valid[:-1] == 255)).mean(axis=1))
    return bool(min(map(np.std, profiles)) < _LEAST_ROW_CONTRAST or np.corrcoef(profiles)[0, 1] > _LEAST_ROW_LIKENESS)


def _rectified(mask: NDArray[np.bool_], geometry: Rectification) -> NDArray[np.bool_]:
    if not mask.any():
        return mask
    raw_cells = _raw_cells(geometry, mask.shape)
    return np.asarray(cv2.remap(mask.view(np.uint8), raw_cells[0], raw_cells[1], cv2.INTER_NEAREST)).view(bool)


@lru_cache(maxsize=4)
def _raw_cells(geometry: Rectification, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """(2, rows, columns): for each cell of a grid over the rectified image, its x and y in that over the raw one."""
    name, cells = geometry.names[0], np.array(shape[::-1])
    middles = np.stack(np.meshgrid(*map(np.arange, cells)), axis=-1) + 0.5
    raw = geometry.to_raw(name, middles / cells * geometry.camera.image_size - 0.5)
    raw_cells = (raw + 0.5) / geometry.raw[name].image_size * cells - 0.5
    return np.ascontiguousarray(np.nan_to_num(raw_cells, nan=-1).transpose(2, 0, 1), np.float32)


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
            self._checksums, self._changed_s = sight.checksums, monotonic()
        elif len(repeating) < len(sight.checksums):
            return Fault("dead camera", f"Camera {repeating[0]!r} repeats an earlier image.")
        elif self._live and monotonic() - self._changed_s > FROZEN_AFTER_S:
            return Fault("dead camera", "The picture is frozen: every camera repeats an earlier image.")
        return None


def same_view(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> bool:
    """Tell from two thumbnails whether the rig stood still, to about 0.5% of the image's width."""
    if first.shape != second.shape:
        return False
    a, b = (image.astype(np.float32) - cv2.blur(image.astype(np.float32), (5, 5)) for image in (first, second))
    return bool((a * b).sum() >= _SAME_VIEW_LIKENESS * np.sqrt((a * a).sum() * (b * b).sum()))

"""The first step: read and rectify a frame set, and see whether it can be inspected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from detection.data.preprocessing import GREY
from detection.findings import Cause, Problem, storable
from detection.inspection.quality import Checker, FreezeWatch, Sight
from detection.inspection.rules import Rules
from detection.inspection.tags import Tag, read_tags
from detection.views import View
from stereo.capture import FrameSet
from stereo.depth import DepthEstimator, RectifiedFrames
from stereo.formats.images import Image, check_image, to_grey, to_uint8
from stereo.support.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class Usable:
    """A frame set that passed its checks.

    Attributes:
        rectified: None for one camera.
        image: The reference image in 8 bits, for people.
        view: The same, for detectors.
    """

    frames: FrameSet
    rectified: RectifiedFrames | None
    sight: Sight
    image: Image
    view: View
    tags: Sequence[Tag]

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    @property
    def m_per_px(self) -> float | None:
        """What a pixel spans at the distance of most of the scene."""
        if self.rectified is None or self.sight.distance_m is None:
            return None
        return self.sight.distance_m / self.rectified.pair.rectification.focal_px


@dataclass(frozen=True, eq=False, kw_only=True)
class Spoiled:
    """A frame set that can't be inspected, with an image that shows why, and any tags that can still be read."""

    frames: FrameSet
    problem: Problem
    image: Image | None = None
    tags: Sequence[Tag] = ()


def problem_of(frames: FrameSet, cause: Cause, reason: object) -> Problem:
    key = storable(frames.key)
    files = tuple(dict.fromkeys(storable(info.path) for info in frames.info.values() if info.path))
    return Problem(cause=cause, reason=storable(reason), first_frame=key, last_frame=key, frames=1, files=files)


def check(
    frames: FrameSet, estimator: DepthEstimator | None, rules: Rules, watch: FreezeWatch, *, keep_colour: bool
) -> Usable | Spoiled:
    """Raises `InputError` if the frame set is unreadable or doesn't fit the rig.

    Args:
        keep_colour: Whether a detector may look at the colour of every camera, and not only of the first.
    """
    if not frames:
        raise InputError(f"Frame set {frames.key} holds no image. Give one for each camera.")
    rectified = None
    if estimator is None:
        image = frames[next(iter(frames))]
        check_image(image, f"Frame {frames.key}")
    else:
        names = estimator.rectify.names
        if 0 < len(absent := [name for name in names if name not in frames]) < len(names):
            reason = f"Camera {absent[0]!r} gave no image."
            return Spoiled(frames=frames, problem=problem_of(frames, "dead camera", reason))
        frames = frames if keep_colour else _grey_but_for(frames, names[0])
        rectified = _grey_to_match(estimator.rectify(frames))
        image = rectified.image

    sight = Checker(rules.quality)(frames, rectified)
    shown = to_uint8(image, frames.bit_depth)
    tags = read_tags(shown, rules.tags)
    if fault := sight.fault or watch(sight):
        problem = problem_of(frames, fault.cause, fault.reason)
        return Spoiled(frames=frames, problem=problem, image=shown if sight.image is None else sight.image, tags=tags)

    view = View(image=image, bit_depth=frames.bit_depth)
    if estimator is not None and rectified is not None:
        padded = _on_grey(rectified, frames.bit_depth)
        view = replace(view, image=padded, valid=rectified.valid, measure_depth=partial(estimator, rectified))
    return Usable(frames=frames, rectified=rectified, sight=sight, image=shown, view=view, tags=tags)


def _grey_but_for(frames: FrameSet, name: str) -> FrameSet:
    """Drop the colour that only matching would see, which makes rectifying cheaper."""
    return frames.replace(
        images={
            other: to_grey(one) if other != name and np.shape(one)[2:] == (3,) else one for other, one in frames.items()
        }
    )


def _grey_to_match(rectified: RectifiedFrames) -> RectifiedFrames:
    """Convert once what the rig check, the matcher and measuring would each convert."""
    return replace(rectified, to_match=tuple(replace(pair, first=to_grey(pair.first)) for pair in rectified.to_match))


def _on_grey(rectified: RectifiedFrames, bit_depth: int) -> Image:
    """Pad the image as detectors are trained: they take rectification's black border for part of a defect."""
    image = rectified.image
    return cv2.copyTo(image, rectified.valid.view(np.uint8), np.full_like(image, GREY << (bit_depth - 8)))

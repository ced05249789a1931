"""The first step: read and rectify a frame set, and see whether it can be inspected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from detection.data.preprocessing import GREY
from detection.data.stretching import Stretch, choose_stretch, stretched, survey_counts
from detection.findings import Cause, Problem, storable
from detection.inspection.quality import Checker, FreezeWatch, Sight
from detection.inspection.rules import Rules
from detection.inspection.tags import Tag, read_tags
from detection.views import View
from stereo.capture import FrameSet
from stereo.capture.frames import deep_images
from stereo.depth import DepthEstimator, RectifiedFrames
from stereo.formats.images import Image, check_image, to_grey, to_uint8
from stereo.support.errors import InputError

_IF_RADIOMETRIC = " If its counts are temperatures, put radiometric = true under [quality] in the rules."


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
    frames: FrameSet,
    estimator: DepthEstimator | None,
    rules: Rules,
    watch: FreezeWatch,
    *,
    keep_colour: bool,
    stretch: Stretch | None = None,
) -> Usable | Spoiled:
    """Raises `InputError` if the frame set is unreadable or doesn't fit the rig.

    Args:
        keep_colour: Whether a detector may look at the colour of every camera, and not only of the first.
        stretch: How a detector turns radiometric images into 8 bits, if one does.
    """
    if not frames:
        raise InputError(f"Frame set {frames.key} holds no image. Give one for each camera.")
    rectified, levels = None, _stretched(frames, stretch, rules)
    if estimator is None:
        image = (levels or frames)[next(iter(frames))]
        check_image(image, f"Frame {frames.key}")
    else:
        names = estimator.rectify.names
        if 0 < len(absent := [name for name in names if name not in frames]) < len(names):
            reason = f"Camera {absent[0]!r} gave no image."
            return Spoiled(frames=frames, problem=problem_of(frames, "dead camera", reason))
        frames = frames if keep_colour else _grey_but_for(frames, names[0])
        rectified = _grey_to_match(estimator.rectify(levels or frames))
        image = rectified.image

    sight = Checker(rules.quality, stretched=levels is not None)(levels or frames, rectified)
    shown = to_uint8(image, frames.bit_depth)
    tags = read_tags(shown, rules.tags)
    if fault := sight.fault or watch(sight):
        hint = "" if levels or fault.cause not in ("hazy", "covered") or not _own_stretch(frames) else _IF_RADIOMETRIC
        problem = problem_of(frames, fault.cause, fault.reason + hint)
        return Spoiled(frames=frames, problem=problem, image=shown if sight.image is None else sight.image, tags=tags)

    # Detectors get the counts, as each has its own way with them.
    view = View(image=frames[next(iter(frames))], bit_depth=frames.bit_depth)
    if estimator is not None and rectified is not None:
        if levels:
            counts = estimator.rectify(frames)
            padded = _padded(counts, int(np.median(counts.image[counts.valid])))
        else:
            padded = _padded(rectified, GREY << (frames.bit_depth - 8))
        view = replace(view, image=padded, valid=rectified.valid, measure_depth=partial(estimator, rectified))
    return Usable(frames=frames, rectified=rectified, sight=sight, image=shown, view=view, tags=tags)


def _own_stretch(frames: FrameSet) -> Stretch | None:
    """The stretch that these images call for, if they use a sliver of their range."""
    deep = deep_images(frames)
    return choose_stretch(survey_counts(deep.values()), frames.bit_depth) if deep else None


def _stretched(frames: FrameSet, stretch: Stretch | None, rules: Rules) -> FrameSet | None:
    """Radiometric frames in 8 bits, for the checks, depth, baselines and people. None for photos."""
    if not (stretch or rules.quality.radiometric) or not deep_images(frames):
        return None
    for name, image in frames.items():
        check_image(image, f"Frame {frames.key} of camera {name!r}")
    stretch = stretch or _own_stretch(frames)
    return frames.replace({name: to_uint8(stretched(one, stretch), frames.bit_depth) for name, one in frames.items()})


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


def _padded(rectified: RectifiedFrames, grey: int) -> Image:
    """Pad the image as detectors are trained: they take rectification's black border for part of a defect."""
    image = rectified.image
    return cv2.copyTo(image, rectified.valid.view(np.uint8), np.full_like(image, grey))

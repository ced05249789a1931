"""From frame sets to located findings."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.boxes import as_boxes
from detection.data.preprocessing import GREY
from detection.findings import Cause, Finding, Problem, stable_id, storable
from detection.inference import Detector
from detection.inspection.overlap import Newest, overlapped
from detection.inspection.poses import Tag, TagFinder, nearest_asset
from detection.inspection.quality import Glance, find_drift, find_fault
from detection.inspection.rules import Rules
from stereo.capture import FrameSet, Source
from stereo.depth import DepthEstimator, DepthMap, RectifiedFrames
from stereo.formats.images import Image, filled_bits, to_grey, to_uint8
from stereo.measuring import ASSUMED_BOX_ERROR, locate, neighbourhoods
from stereo.support.errors import InputError

UNNAMED = "unnamed asset"
MAX_DETECTIONS = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameResult:
    """What one frame set showed. No findings mean a clean frame only if `problem` is None.

    Attributes:
        problem: Why it was not inspected.
        image: The 8-bit image that the boxes refer to, or the faulty one.
        depth: For a colour-only model it covers only the boxes' surroundings, and is None without boxes.
    """

    key: str
    findings: tuple[Finding, ...] = ()
    equipment: tuple[Finding, ...] = ()
    problem: Problem | None = None
    tags: tuple[Tag, ...] = ()
    image: Image | None = None
    depth: DepthMap | None = None
    rectified: RectifiedFrames | None = None
    bit_depth: int | None = None
    glances: Mapping[str, Glance] = field(default_factory=dict)

    @property
    def thumbnail(self) -> NDArray[np.uint8]:
        return next(iter(self.glances.values())).thumbnail


def _spoiled(key: str, cause: Cause, reason: object, image: Image | None = None) -> FrameResult:
    problem = Problem(cause=cause, reason=storable(reason), first_frame=key, last_frame=key, frames=1)
    return FrameResult(key=key, problem=problem, image=image)


class Inspector:
    """Checks each frame set's quality, detects, and locates what was detected.

    Args:
        detector: A `Detector`, or any callable from an RGB or grey image to an object with `xyxy`, `scores` and
            `class_names`, one entry a box, and perhaps `outlines`. With `needs_depth = True` it gets the `DepthMap`.
        box_error: The RMS error of its boxes' edges, as a share of their sides. By default, the one in its card.
    """

    def __init__(
        self,
        estimator: DepthEstimator,
        detector: Callable[[Any], Any],
        rules: Rules | None = None,
        *,
        box_error: float | None = None,
    ) -> None:
        self.estimator, self.detector, self.rules = estimator, detector, rules or Rules()
        card = getattr(detector, "card", None)
        if card is not None:
            self.rules.check_classes(card.class_names)
        measured = getattr(card, "box_error", None)
        self.box_error = next(error for error in (box_error, measured, ASSUMED_BOX_ERROR) if error is not None)
        self._needs_depth = bool(getattr(detector, "needs_depth", False))
        self._find_tags = self.rules.tags and TagFinder(self.rules.tags)
        self.frames_dropped = 0
        """How many live frame sets the latest stream passed over."""

    def __call__(self, frames: Mapping[str, Image], asset: str = UNNAMED) -> FrameResult:
        """Inspect one frame set. Raises `InputError` if it is unreadable or doesn't fit the rig."""
        return self._locate(*self._detect(self._prepare(frames)), asset)

    def stream(
        self, source: Iterable[Mapping[str, Image]], asset: str = UNNAMED, *, live: bool = False
    ) -> Generator[FrameResult, None, None]:
        """Inspect a source in order, with capture, detection and depth overlapped.

        A live source's older frame sets give way to its newest, and are counted in `frames_dropped`. A recorded
        source loses none. An unreadable frame set gives a result with a problem, and the stream goes on.

        Args:
            live: Whether a plain iterable is live. A `Source` knows.
        """
        sets = source.with_incomplete() if isinstance(source, Source) else source
        numbered = (one if isinstance(one, FrameSet) else FrameSet(one, key=str(n)) for n, one in enumerate(sets))
        newest = Newest(numbered) if getattr(source, "live", live) else None
        last_good: FrameResult | None = None

        def prepare(frames: FrameSet) -> FrameResult:
            nonlocal last_good
            try:
                result = self._prepare(frames)
            except (InputError, OSError) as error:
                return _spoiled(storable(frames.key), "unreadable", error)
            if result.problem is None and last_good is not None and (name := _frozen_camera(last_good, result)):
                return _spoiled(result.key, "dead camera", f"Camera {name!r} repeats an earlier image.")
            last_good = last_good if result.problem else result
            return result

        self.frames_dropped = 0
        try:
            for result in overlapped(
                newest or numbered, [prepare, self._detect, lambda seen: self._locate(seen[0], seen[1], asset)]
            ):
                self.frames_dropped = newest.dropped if newest else 0
                yield result
        finally:
            if newest is not None:
                newest.close()
                self.frames_dropped = newest.dropped

    def whole_depth(self, result: FrameResult) -> DepthMap:
        """The depth of an inspected frame set's whole image."""
        return result.depth if self._needs_depth and result.depth else self._match(result, None)

    def _match(self, result: FrameResult, boxes: NDArray[np.float64] | None) -> DepthMap:
        assert result.rectified is not None
        return self.estimator(result.rectified, boxes=boxes)

    def _prepare(self, frames: Mapping[str, Image]) -> FrameResult:
        frames = frames if isinstance(frames, FrameSet) else FrameSet(frames)
        key, names = storable(frames.key), self.estimator.rectify.names
        if 0 < len(absent := [name for name in names if name not in frames]) < len(names):
            return _spoiled(key, "dead camera", f"Camera {absent[0]!r} gave no image.")
        if not self._needs_depth:
            frames = _grey_but_for(frames, names[0])
        rectified = self.estimator.rectify(frames)
        grey_pairs = (replace(pair, first=to_grey(pair.first)) for pair in rectified.to_match)
        rectified = replace(rectified, to_match=tuple(grey_pairs))
        glances = {name: Glance.at(to_uint8(to_grey(frames[name]), frames.info[name].bit_depth)) for name in names}
        if fault := find_fault(glances, self.rules.quality):
            name, cause, account = fault
            return _spoiled(key, cause, f"Camera {name!r} {account}.", glances[name].grey)
        bit_depth = frames.info[names[0]].bit_depth
        image = to_uint8(rectified.image, bit_depth)
        if drift := find_drift(rectified):
            return _spoiled(key, "drift", drift, image)
        tags = tuple(self._find_tags(image)) if self._find_tags else ()
        result = FrameResult(key=key, tags=tags, image=image, rectified=rectified, bit_depth=bit_depth, glances=glances)
        return replace(result, depth=self._match(result, None)) if self._needs_depth else result

    def _detect(self, result: FrameResult) -> tuple[FrameResult, Any]:
        if result.rectified is None:
            return result, None
        given = result.depth if self._needs_depth else _on_grey(result.rectified, result.bit_depth)
        seen = self.detector(given, **({"bit_depth": result.bit_depth} if isinstance(self.detector, Detector) else {}))
        if not all(hasattr(seen, name) for name in ("xyxy", "scores", "class_names")):
            raise InputError(f"The detector returned a {type(seen).__name__}. Return a detection.Detections.")
        if not (np.isfinite(as_boxes(seen.xyxy)).all() and np.isfinite(seen.scores).all()):
            raise InputError("The detector returned boxes or scores that aren't numbers. Check the model's weights.")
        if len(seen.scores) > MAX_DETECTIONS:
            raise InputError(f"The detector returned over {MAX_DETECTIONS} boxes for one image. Raise its threshold.")
        return result, seen

    def _locate(self, result: FrameResult, seen: Any, asset: str) -> FrameResult:
        if result.rectified is None:
            return result
        rules = [self.rules.for_class(label) for label in seen.class_names]
        kept = [index for index, rule in enumerate(rules) if seen.scores[index] >= np.float32(rule.min_score)]
        boxes = np.vstack([as_boxes(seen.xyxy)[kept], *(tag.xyxy for tag in result.tags)]).astype(float)
        if not len(boxes):
            return result
        depth = result.depth or self._match(result, neighbourhoods(boxes, result.rectified.camera))
        outlines = getattr(seen, "outlines", None)
        places = locate(
            boxes,
            replace(depth, pair=result.rectified.to_match[0]),
            outlines=None if outlines is None else [outlines[index] for index in kept] + [None] * len(result.tags),
            rig=result.rectified.pair.rectification.raw,
            box_error=self.box_error,
        )
        tags = {
            tag.asset: tag.posed(place, depth.camera)
            for tag, place in zip(result.tags, places[len(kept) :], strict=True)
        }

        fingerprint = hashlib.blake2b(result.thumbnail.tobytes()).hexdigest()
        found = []
        for index, box, place in zip(kept, boxes, places, strict=False):
            if not rules[index].admits_size(place):
                continue
            label = str(seen.class_names[index])
            finding = Finding(
                **vars(place),
                id=stable_id(asset, result.key, fingerprint, label, box.round(1).tolist()),
                label=label,
                score=float(seen.scores[index]),
                severity=None if rules[index].equipment else rules[index].severity,
                asset=nearest_asset(box, tags.values(), asset),
                frame=result.key,
                xyxy=box,
            )
            pose = tags[finding.asset].pose if tags else None
            found.append(pose.place(finding) if pose else finding)
        found = list({finding.id: finding for finding in found}.values())
        return replace(
            result,
            findings=tuple(finding for finding in found if finding.severity is not None),
            equipment=tuple(finding for finding in found if finding.severity is None),
            tags=tuple(tags.values()),
            depth=depth,
        )


def _grey_but_for(frames: FrameSet, name: str) -> FrameSet:
    """Drop the colour that only matching would see, which makes rectifying cheaper."""
    images = {
        other: to_grey(one) if other != name and np.shape(one)[2:] == (3,) else one for other, one in frames.items()
    }
    return FrameSet(images, key=frames.key, info=frames.info, pattern=frames.pattern)


def _on_grey(rectified: RectifiedFrames, bit_depth: int | None) -> Image:
    """Pad the image as detectors are trained: they take rectification's black border for part of a defect."""
    image = rectified.image
    bits = 8 if image.dtype == np.uint8 else bit_depth or filled_bits(image)
    return cv2.copyTo(image, rectified.valid.view(np.uint8), np.full_like(image, GREY << (bits - 8)))


def _frozen_camera(earlier: FrameResult, now: FrameResult) -> str | None:
    """Name a camera whose image is the same to the last bit while another's has changed."""
    same = [name for name, glance in now.glances.items() if np.array_equal(glance.grey, earlier.glances[name].grey)]
    return same[0] if 0 < len(same) < len(now.glances) else None

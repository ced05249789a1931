"""The second step: ask every detector what a view shows, and whether it could judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.detections import Detections
from detection.findings import Problem, Severity
from detection.inspection.checking import Usable, problem_of
from detection.inspection.memory import Compared, Unknown
from detection.inspection.rules import Rules
from detection.inspection.spots import Mark
from detection.views import Scope, View, ViewDetector
from stereo.measuring import ASSUMED_BOX_ERROR
from stereo.support.errors import InputError

MAX_DETECTIONS = 1000
MAX_UNJUDGED = 0.25
"""The share of a view that a detector may have nothing to judge by: depth lacks behind every edge, for one."""
MAX_UNJUDGED_WITH_BAND = 0.5
"""The same, with the band at one side that only one camera sees."""
_MASK_SIDE_PX = 256


@dataclass(frozen=True)
class Search:
    """What an inspector's detectors look for, together.

    Attributes:
        defects: The named classes that count as defects, or None if no detector lists its own.
        catch_alls: The labels, such as "anomaly", that say only that something is amiss.
        notices_unknown: Whether a defect of a kind that nobody named would be reported.
    """

    rules: Rules
    defects: tuple[str, ...] | None = None
    catch_alls: frozenset[str] = frozenset()
    notices_unknown: bool = False

    @classmethod
    def of(cls, scopes: Sequence[Scope], rules: Rules) -> "Search":
        """Raises `InputError` if the rules name a class that no detector has."""
        listed = list(dict.fromkeys(label for scope in scopes for label in scope.classes or ()))
        if all(scope.classes is not None for scope in scopes):
            rules.check_classes(listed)
        watchful = [scope for scope in scopes if scope.notices_unknown]
        catch_alls = frozenset(label for scope in watchful for label in scope.classes or ())
        defects = [label for label in listed if not rules.for_class(label).equipment]
        return cls(
            rules,
            tuple(label for label in defects if label not in catch_alls) if listed else None,
            catch_alls,
            any(scope.classes is None or set(scope.classes) & set(defects) for scope in watchful),
        )

    def precedence(self, label: str) -> tuple[bool, int]:
        """Of two labels for one spot, the higher stands: a class before a catch-all, and then the graver."""
        return label not in self.catch_alls, get_args(Severity).index(self.rules.for_class(label).severity)


@dataclass(frozen=True, eq=False, kw_only=True)
class Detected:
    """What the detectors made of a usable frame set.

    Attributes:
        marks: Those that pass the rules' scores, in the detectors' order.
        problem: Why a detector could not judge the view.
        unseen: Where the checks or any detector had nothing to judge by. A small mask, to stretch over the image.
    """

    usable: Usable
    marks: Sequence[Mark]
    problem: Problem | None
    unseen: NDArray[np.bool_]
    unseen_share: float


def detect(usable: Usable, detectors: Sequence[ViewDetector], search: Search, box_error: float | None) -> Detected:
    """Raises `InputError` if a detector's answer makes no sense, which must never pass for an all-clear."""
    view, marks, problems, masks = usable.view, [], [], []
    for number, detector in enumerate(detectors):
        seen, scope = detector.detect(view), detector.scope
        if seen.refusal is not None:
            problems.append(problem_of(usable.frames, "refused", seen.refusal))
            continue
        error = next(error for error in (box_error, scope.box_error, ASSUMED_BOX_ERROR) if error is not None)
        marks += _marks(_sensible(seen), number, search, error)
        if seen.unseen is not None:
            masks.append(seen.unseen)
            if (share := _unseen_in(view, [seen.unseen])[1]) > _may_go_unjudged(view, scope):
                looking_for = f" for {' and '.join(scope.classes)}" if scope.classes else ""
                lacking = "too little depth" if scope.needs_depth else "nothing"
                reason = f"The search{looking_for} had {lacking} to judge by over {share:.0%} of the view."
                problems.append(problem_of(usable.frames, "partly seen", reason))

    sight = usable.sight
    unseen, share = _unseen_in(view, [sight.unseen, *masks]) if masks else (sight.unseen, sight.unseen_share)
    return Detected(usable=usable, marks=marks, problem=next(iter(problems), None), unseen=unseen, unseen_share=share)


def with_baselines(
    seen: Detected, answers: Sequence[Compared | Unknown], search: Search, detector_number: int, box_error: float
) -> Detected:
    """Add what a site made of the view. How much of an asset was seen is judged over the whole visit."""
    compared = [one for one in answers if isinstance(one, Compared)]
    problems = [problem_of(seen.usable.frames, *one) for one in answers if isinstance(one, Unknown)]
    marks = [mark for one in compared for mark in _marks(_sensible(one.changes), detector_number, search, box_error)]
    masks = [one.changes.unseen for one in compared if one.changes.unseen is not None]
    unseen, share = _unseen_in(seen.usable.view, [seen.unseen, *([np.logical_and.reduce(masks)] if masks else [])])
    problem = seen.problem or next(iter(problems), None)
    return replace(seen, marks=[*seen.marks, *marks], problem=problem, unseen=unseen, unseen_share=share)


def _sensible(seen: Detections) -> Detections:
    if not (np.isfinite(seen.xyxy).all() and np.isfinite(seen.scores).all()):
        raise InputError("The detector returned boxes or scores that aren't numbers. Check the model's weights.")
    if len(seen) > MAX_DETECTIONS:
        raise InputError(f"The detector returned over {MAX_DETECTIONS} boxes for one image. Raise its threshold.")
    return seen


def _marks(seen: Detections, detector_number: int, search: Search, box_error: float) -> list[Mark]:
    marks = []
    for index, label in enumerate(map(str, seen.class_names)):
        rule = search.rules.for_class(label)
        if seen.scores[index] >= np.float32(rule.min_score):
            score = float(str(seen.scores[index]))  # By way of its digits, a float32 of 0.7 stays 0.7.
            mark = Mark(
                label=label,
                score=score,
                rank=(*search.precedence(label), -detector_number, score),
                xyxy=seen.xyxy[index].astype(float),
                outline=seen.outlines[index] if seen.outlines else None,
                box_error=box_error,
                equipment=rule.equipment,
                catch_all=label in search.catch_alls,
            )
            marks.append(mark)
    return marks


def _unseen_in(view: View, masks: Sequence[NDArray[np.bool_]]) -> tuple[NDArray[np.bool_], float]:
    """Join masks of any size into a small one, and give the share of the scene that it marks."""
    shape = np.array(view.image.shape[:2])
    height, width = np.ceil(shape * min(_MASK_SIDE_PX / shape.max(), 1)).astype(int).tolist()

    def small(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return cv2.resize(np.asarray(mask, bool).view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST) > 0

    scene = np.ones((height, width), bool) if view.valid is None else small(view.valid)
    unseen = np.logical_or.reduce([small(mask) for mask in masks]) & scene
    return unseen, float(unseen.sum() / scene.sum())


def _may_go_unjudged(view: View, scope: Scope) -> float:
    if not scope.needs_depth:
        return MAX_UNJUDGED
    depth = view.depth
    z_m = depth.z_m[::8, ::8]
    if depth.pair is None or not np.isfinite(z_m).any():
        return MAX_UNJUDGED
    geometry = depth.pair.rectification
    band_px = abs(geometry.focal_px * geometry.baseline_m / float(np.nanmedian(z_m)) + geometry.offset_px)
    return min(MAX_UNJUDGED + band_px / depth.camera.image_size[geometry.axis], MAX_UNJUDGED_WITH_BAND)

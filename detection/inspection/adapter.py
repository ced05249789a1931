"""Any plain callable as a detector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from detection.detections import Detections
from detection.views import Scope, View, ViewDetector
from stereo.support.errors import InputError

AnyDetector = ViewDetector | Callable[[Any], Any]


@runtime_checkable
class _SaysIfItNeedsDepth(Protocol):
    needs_depth: bool


@runtime_checkable
class _HasOutlines(Protocol):
    outlines: Any


def as_detectors(given: AnyDetector | Sequence[AnyDetector]) -> list[ViewDetector]:
    several = given if isinstance(given, Sequence) else [given]
    if not several:
        raise InputError("An inspector without a detector would find nothing. Give at least one.")
    return [_as_detector(one) for one in several]


def _as_detector(given: AnyDetector) -> ViewDetector:
    if isinstance(given, ViewDetector):
        return given
    if not callable(given):
        raise InputError(f"A {type(given).__name__} is no detector. Give a callable, such as Detector.load(path).")
    return _Adapted(given, Scope(needs_depth=isinstance(given, _SaysIfItNeedsDepth) and bool(given.needs_depth)))


@dataclass(frozen=True)
class _Adapted:
    function: Callable[[Any], Any]
    scope: Scope

    def detect(self, view: View) -> Detections:
        answer = self.function(view.depth if self.scope.needs_depth else view.image)
        if isinstance(answer, Detections):
            return answer
        try:
            xyxy, scores, labels = answer.xyxy, answer.scores, tuple(map(str, answer.class_names))
        except AttributeError as error:
            kind = type(answer).__name__
            raise InputError(f"The detector returned a {kind}. Return a detection.Detections.") from error
        class_ids: Any = [0] * len(labels)  # An inspection goes by names.
        return Detections(
            xyxy, scores, class_ids, labels, answer.outlines if isinstance(answer, _HasOutlines) else None
        )

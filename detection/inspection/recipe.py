"""An inspector's settings, as paths and numbers that can be sent to another machine or compared with a later run's."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

from detection.findings import stable_id
from detection.inference.detector import Detector, find_model_file
from detection.inspection.inspector import Inspector
from detection.inspection.memory import Memory
from detection.inspection.rules import Rules
from detection.shape import ShapeDetector
from stereo.depth import DepthEstimator, OnnxMatcher
from stereo.geometry import Rig
from stereo.support.files import PathLike

Model = PathLike | Callable[[], Any]


@dataclass(frozen=True)
class InspectorRecipe:
    """What builds an `Inspector`, here or on another machine that sees the same paths.

    Attributes:
        rig: None for one camera.
        model: What `Detector.load` takes, or a function that returns a detector; or a list of these.
        min_relief_m: Adds a `ShapeDetector`.
        matcher: An ONNX network that matches in place of our matcher.
        site: A `Site`, to compare with and to record in.
    """

    rig: PathLike | None
    model: Model | Sequence[Model] = ()
    rules: Rules = field(default_factory=Rules)
    range_m: tuple[float | None, float | None] | None = None
    min_relief_m: float | None = None
    matcher: PathLike | None = None
    site: Memory | None = None

    @property
    def _models(self) -> list[Model]:
        return list(self.model) if isinstance(self.model, list | tuple) else [self.model]  # type: ignore[list-item]

    @property
    def files(self) -> list[PathLike]:
        """Those that it reads."""
        models = [find_model_file(model) for model in self._models if not callable(model)]
        site = self.site.folder if self.site else None
        return [file for file in (self.rig, self.matcher, site, *models) if file is not None]

    def build(self) -> Inspector:
        matcher = None if self.matcher is None else OnnxMatcher(self.matcher)
        estimator = None if self.rig is None else DepthEstimator(Rig.load(self.rig), self.range_m, matcher=matcher)
        detectors = [model() if callable(model) else Detector.load(model) for model in self._models]
        if self.min_relief_m is not None:
            detectors.append(ShapeDetector(min_relief_m=self.min_relief_m))
        return Inspector(estimator, [*detectors, self.site] if self.site else detectors, self.rules)

    def portable(self) -> "InspectorRecipe":
        """The same, with paths that hold in any working folder."""
        models = [model if callable(model) else Path(model).resolve() for model in self._models]
        rig, matcher = (path and Path(path).resolve() for path in (self.rig, self.matcher))
        return replace(self, rig=rig, model=models, matcher=matcher)

    def signature(self, rules: object = None) -> str:
        """Changes with the rig, rules, range, matcher and baselines, and each model's file or function's name.

        Args:
            rules: Stands in for the settings that the rules change from their defaults.
        """
        optional = [self.min_relief_m, self.matcher and _digest(Path(self.matcher)), self.site and self.site.signature]
        parts = [*map(_model_signature, self._models), *filter(None, optional)]
        rules = rules or self.rules.model_dump(exclude_defaults=True)
        return stable_id(self.rig and Path(self.rig).read_bytes(), *parts, rules, self.range_m)


def _model_signature(model: Model) -> str:
    if callable(model):
        return model.__qualname__ if isinstance(model, FunctionType | MethodType | type) else type(model).__qualname__
    file = find_model_file(model)
    return _digest(*(part for part in (file, file.with_suffix(".bin")) if part.is_file()))


def _digest(*files: Path) -> str:
    return hashlib.blake2b(b"".join(file.read_bytes() for file in files)).hexdigest()

"""What a detector saw in one image."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from detection.boxes import as_boxes
from detection.patches import Patch

Outline = NDArray[Any] | Patch


@dataclass(frozen=True, eq=False)
class Detections:
    """Boxes with their scores and classes. The keyword fields are about the whole image.

    Index with an integer, a slice, a mask or a list to get some of them: `seen[seen.scores > 0.8]`.
    """

    xyxy: NDArray[np.float32]
    """(N, 4) edge coordinates in pixels."""
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    class_names: tuple[str, ...]
    outlines: tuple[Outline | None, ...] | None = None
    """None, or for each box a mask of the image's size, an (M, 2) polygon in edge coordinates, or None.
    A trained model's masks are each a `Patch`, which `np.asarray` turns into such a mask."""
    _: KW_ONLY
    unseen: NDArray[np.bool_] | None = None
    """Where in the image the detector had nothing to judge by."""
    refusal: str | None = None
    """Why the detector can't judge this image at all, as a sentence. No boxes then don't mean no defects."""
    anomaly_score: float | None = None
    """From a model of good photos: how far the image departs from them. 1 is the threshold."""
    anomaly_map: NDArray[np.float32] | None = None
    """The same for each pixel."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "xyxy", as_boxes(self.xyxy))
        object.__setattr__(self, "scores", np.asarray(self.scores, np.float32))
        object.__setattr__(self, "class_ids", np.asarray(self.class_ids, np.int64))
        object.__setattr__(self, "class_names", tuple(self.class_names))
        lengths = [len(self.xyxy), len(self.scores), len(self.class_ids), len(self.class_names)]
        if self.outlines is not None:
            outlines = tuple(each if isinstance(each, Patch | None) else np.asarray(each) for each in self.outlines)
            object.__setattr__(self, "outlines", outlines)
            lengths.append(len(outlines))
        if len(set(lengths)) != 1:
            raise ValueError(f"Boxes, scores, ids, names and outlines need one entry a box, but hold {lengths}")

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64), ())

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """Put the boxes of several sets of detections end to end."""
        parts = [cls.empty(), *parts]
        outlines = tuple(outline for part in parts for outline in part.outlines or [None] * len(part))
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.class_ids for part in parts]),
            tuple(name for part in parts for name in part.class_names),
            outlines if any(part.outlines is not None for part in parts) else None,
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Self:
        chosen = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self,
            xyxy=self.xyxy[chosen],
            scores=self.scores[chosen],
            class_ids=self.class_ids[chosen],
            class_names=tuple(self.class_names[position] for position in chosen.tolist()),
            outlines=self.outlines and tuple(self.outlines[position] for position in chosen.tolist()),
        )

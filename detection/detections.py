"""What a detector saw in one image."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from detection.boxes import as_boxes


@dataclass(frozen=True, eq=False)
class Detections:
    """Boxes with their scores and classes. Every field has one entry a box.

    Index with an integer, a slice, a mask or a list to get some of them: `seen[seen.scores > 0.8]`.
    """

    xyxy: NDArray[np.float32]
    """(N, 4) edge coordinates in pixels."""
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    class_names: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "xyxy", as_boxes(self.xyxy))
        object.__setattr__(self, "scores", np.asarray(self.scores, np.float32))
        object.__setattr__(self, "class_ids", np.asarray(self.class_ids, np.int64))
        object.__setattr__(self, "class_names", tuple(self.class_names))
        lengths = [len(self.xyxy), len(self.scores), len(self.class_ids), len(self.class_names)]
        if len(set(lengths)) != 1:
            raise ValueError(f"xyxy, scores, class_ids and class_names need one entry a box, but hold {lengths}")

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64), ())

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """Put several sets of detections end to end."""
        parts = [cls.empty(), *parts]
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.class_ids for part in parts]),
            tuple(name for part in parts for name in part.class_names),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Self:
        chosen = np.atleast_1d(np.arange(len(self))[index])
        names = tuple(self.class_names[position] for position in chosen.tolist())
        return type(self)(self.xyxy[chosen], self.scores[chosen], self.class_ids[chosen], names)

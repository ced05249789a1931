"""What finds the disparities for a `DepthEstimator`."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.matcher import Matches, match_with_confidence
from stereo.depth.matching.presets import find_preset
from stereo.formats.images import Image
from stereo.geometry.arrays import Floats

Masks = tuple[NDArray[np.bool_], NDArray[np.bool_]]


class Matcher(Protocol):
    """Matches a rectified pair. Whatever the rig's layout, it gets images whose matches share a row."""

    def __call__(
        self,
        left: Image,
        right: Image,
        min_disparity: int,
        max_disparity: int | None,
        *,
        valid: Masks,
        boxes: Floats | None,
    ) -> Matches:
        """Give new arrays of the images' size, which the caller may change.

        Args:
            min_disparity: The least that the scene can hold. It is negative for a toed-in rig.
            max_disparity: The greatest, or None if the matcher is to find it.
            valid: For each image, which of its pixels show the scene.
            boxes: (N, 4) edge coordinates in `left`, outside which the result is to be NaN. None for everywhere.
        """
        ...


@dataclass(frozen=True)
class SemiGlobalMatcher:
    """The built-in `Matcher`, with the `preset` and `threads` of `match`."""

    preset: str = "fast"
    threads: int | None = None

    def __post_init__(self) -> None:
        find_preset(self.preset)

    def __call__(
        self,
        left: Image,
        right: Image,
        min_disparity: int,
        max_disparity: int | None,
        *,
        valid: Masks,
        boxes: Floats | None,
    ) -> Matches:
        return match_with_confidence(
            left, right, min_disparity, max_disparity, self.preset, valid=valid, boxes=boxes, threads=self.threads
        )

"""The second camera's image, which gives a patch its own parallax more exactly than a dense map does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth import RectifiedPair
from stereo.formats.images import to_grey, to_uint8
from stereo.geometry.arrays import Floats
from stereo.mapping.patches import Grey, find_patches, levelled
from stereo.mapping.reducing import reduced

UNCHECKED = 0.2
"""The mismatch that a patch is given if the second camera can't confirm its parallax."""


@dataclass(frozen=True, eq=False)
class Partner:
    """A keyframe's second image, in grey. A pixel shows in it at `pixel + step * (parallax + offset_px)`."""

    image: NDArray[np.uint8]
    step: Floats
    offset_px: float

    @classmethod
    def of(cls, pair: RectifiedPair, shrink: int, bit_depth: int | None) -> Self:
        geometry, image = pair.rectification, to_uint8(reduced(to_grey(pair.second), shrink), bit_depth)
        return cls(image, -geometry.side * np.eye(2)[geometry.axis], geometry.offset_px / shrink)

    @cached_property
    def _grey(self) -> Grey:
        return levelled(self.image)

    def at(self, pixels: NDArray[np.float32], parallax_px: NDArray[np.float32]) -> Grey:
        """Give what it shows of (height, width, 2) pixels of the first image, if they have this parallax."""
        axis, places = int(np.argmax(np.abs(self.step))), pixels.copy()
        places[..., axis] += np.float32(self.step[axis]) * (parallax_px + np.float32(self.offset_px))
        return np.asarray(cv2.remap(self._grey, places, None, cv2.INTER_LINEAR), np.float32)

    def sharpen(self, first: Grey, plane: Floats, seen: Floats) -> tuple[Floats, Floats]:
        """Refine the parallax in (N, 3) rows of x, y and parallax. Also give one less each patch's correlation."""
        expected = seen[:, :2] + np.outer(seen[:, 2] + self.offset_px, self.step)
        warps = np.tile(np.linalg.inv(np.eye(2) + np.outer(self.step, plane[:2])), (len(seen), 1, 1))
        found = find_patches(first, self._grey, seen, warps, np.nan_to_num(expected, nan=-1), 1)
        parallax_px = (found[:, :2] - seen[:, :2]) @ self.step - self.offset_px
        confirmed = (1 - found[:, 2] < UNCHECKED) & (parallax_px > 0)
        sharp = np.column_stack([seen[:, :2], np.where(confirmed, parallax_px, seen[:, 2])])
        return sharp, np.where(confirmed, 1 - found[:, 2], UNCHECKED)

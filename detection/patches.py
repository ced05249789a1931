"""Masks that keep only the part of an image that they cover. Hundreds of whole ones would fill the memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

GAP_PX = 4
"""Pieces this close together are one object, as a crack is whose line breaks for a moment."""
_MARGIN_SHARE, _MARGIN_PX = 0.15, 4


def outline_windows(xyxy: NDArray[np.float32], size: tuple[int, int]) -> NDArray[np.intp]:
    """Where the outlines of (..., 4) boxes are learnt and sought. A box often falls short of its object."""
    margin = _MARGIN_SHARE * (xyxy[..., 2:] - xyxy[..., :2]) + _MARGIN_PX
    return np.asarray(np.rint(xyxy + np.concatenate([-margin, margin], -1)).clip(0, size * 2), np.intp)


@dataclass(frozen=True, eq=False)
class Patch:
    """One object's pixels. `np.asarray(patch)` is the mask of the whole image."""

    pixels: NDArray[np.bool_]
    """The mask within the box around the object."""
    corner: tuple[int, int]
    """The (x, y) of that box's first pixel."""
    image_size: tuple[int, int]

    @classmethod
    def cut(
        cls, mask: NDArray[Any], corner: tuple[int, int] = (0, 0), image_size: tuple[int, int] | None = None
    ) -> Self:
        """Trim a mask of a whole image, or one that lies at `corner` in an image of `image_size`."""
        size = image_size or (mask.shape[1], mask.shape[0])
        left, top = max(0, -corner[0]), max(0, -corner[1])
        inside = mask[top : max(0, size[1] - corner[1]), left : max(0, size[0] - corner[0])] != 0
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(inside).view(np.uint8))
        if not width:
            return cls(np.zeros((0, 0), bool), (0, 0), size)
        return cls(inside[y : y + height, x : x + width].copy(), (corner[0] + left + x, corner[1] + top + y), size)

    @classmethod
    def union(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if part.pixels.size]
        if len(filled) < 2:
            return (filled or parts)[0]
        left, top, right, bottom = zip(*(part.box for part in filled), strict=True)
        box = min(left), min(top), max(right), max(bottom)
        return cls(np.logical_or.reduce([part.within(box) for part in filled]), box[:2], parts[0].image_size)

    @property
    def box(self) -> tuple[int, int, int, int]:
        (x, y), (height, width) = self.corner, self.pixels.shape
        return x, y, x + width, y + height

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    @property
    def shape(self) -> tuple[int, int]:
        return self.image_size[::-1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.within((0, 0, *self.image_size)), dtype)

    def within(self, window: Sequence[int]) -> NDArray[np.bool_]:
        """The mask of the window x1, y1, x2, y2."""
        (x1, y1, x2, y2), (x, y) = window, self.corner
        mask = np.zeros((y2 - y1, x2 - x1), bool)
        seen = self.pixels[max(0, y1 - y) : max(0, y2 - y), max(0, x1 - x) : max(0, x2 - x)]
        mask[max(0, y - y1) :, max(0, x - x1) :][: seen.shape[0], : seen.shape[1]] = seen
        return mask

    def regions(self) -> list[Self]:
        """The separate objects in this mask."""
        if not self.pixels.size:
            return []
        joined = cv2.dilate(self.pixels.view(np.uint8), np.ones((GAP_PX + 1, GAP_PX + 1), np.uint8))
        _, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
        labels, (left, top) = labels * self.pixels, self.corner
        return [
            self.cut(labels[y : y + height, x : x + width] == label, (left + x, top + y), self.image_size)
            for label, (x, y, width, height, _) in enumerate(stats[1:].tolist(), 1)
        ]

    def runs(self) -> list[int]:
        """COCO's run lengths: down the columns of the whole image, beginning with background."""
        (left, top), (width, height) = self.corner, self.image_size
        columns, rows = np.nonzero(np.diff(self.pixels.T, prepend=False, append=False))
        # A run that goes on in the next column ends and begins at one place.
        changes, counts = np.unique((left + columns) * height + top + rows, return_counts=True)
        runs = np.diff(changes[counts == 1], prepend=0, append=width * height).tolist()
        return list(runs if runs[-1] else runs[:-1])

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
# Each ring searches the whole path so far, so more than this are linked in halves.
_RINGS_AT_ONCE = 32


def outline_windows(xyxy: NDArray[np.float32], size: tuple[int, int]) -> NDArray[np.intp]:
    """Where the outlines of (..., 4) boxes are learnt and sought. A box often falls short of its object."""
    margin = _MARGIN_SHARE * (xyxy[..., 2:] - xyxy[..., :2]) + _MARGIN_PX
    return np.asarray(np.rint(xyxy + np.concatenate([-margin, margin], -1)).clip(0, size * 2), np.intp)


def link_rings(rings: Sequence[NDArray[np.integer]]) -> NDArray[np.integer]:
    """Make one path of closed ones, with a step from the path so far to each ring and back."""
    if len(rings) > _RINGS_AT_ONCE:
        starts = np.array([ring[0] for ring in rings])
        halves = np.array_split(starts[:, np.ptp(starts, axis=0).argmax()].argsort(), 2)
        rings = [link_rings([rings[index] for index in half]) for half in halves]
    path, *others = sorted(rings, key=len, reverse=True) or [np.empty((0, 2), int)]
    for ring in others:
        here, there = 0, 0
        for _ in range(2):  # To and fro comes close to the shortest step, without trying every pair.
            here = int(np.abs(path - ring[there]).sum(axis=1).argmin())
            there = int(np.abs(ring - path[here]).sum(axis=1).argmin())
        path = np.vstack([path[: here + 1], ring[there:], ring[: there + 1], path[here:]])
    return path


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
    def fill(cls, corners: NDArray[np.floating], image_size: tuple[int, int]) -> Self:
        """The pixels whose centres lie in a polygon in edge coordinates. OpenCV's would be a pixel wider."""
        starts, ends = corners, np.roll(corners, -1, axis=0)
        first, last = np.sort(np.ceil([starts[:, 1] - 0.5, ends[:, 1] - 0.5]).clip(0, image_size[1]).astype(int), 0)
        edges = np.repeat(np.arange(len(corners)), last - first)
        if not len(edges):
            return cls.cut(np.zeros((0, 0)), (0, 0), image_size)
        rows = first[edges] + np.arange(len(edges)) - np.searchsorted(edges, edges)
        # From its upper end, so that an edge which is walked both ways gives the same crossings twice.
        down = (starts[:, 1] < ends[:, 1])[:, None]
        (x1, y1), (x2, y2) = np.where(down, starts, ends)[edges].T, np.where(down, ends, starts)[edges].T
        columns = np.ceil(x1 + (rows + 0.5 - y1) * (x2 - x1) / (y2 - y1) - 0.5).clip(0, image_size[0]).astype(int)
        crossings = np.zeros((np.ptp(rows) + 1, np.ptp(columns) + 1), bool)
        np.logical_xor.at(crossings, (rows - rows.min(), columns - columns.min()), True)
        return cls.cut(np.logical_xor.accumulate(crossings, axis=1), (int(columns.min()), int(rows.min())), image_size)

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

    def polygon(self) -> NDArray[np.float32]:
        """One polygon along the edges of its pixels. Lines of no width lead to its holes and other pieces."""
        # Contours run through the outer pixels. At twice the size, each of those touches one true corner.
        doubled = self.pixels.repeat(2, 0).repeat(2, 1).view(np.uint8)
        rings = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0] if doubled.size else ()
        corners = [(np.asarray(ring[:, 0], int) + 1) // 2 for ring in rings]
        corners = [ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)] for ring in corners]
        return np.asarray(link_rings(corners) + self.corner, np.float32)

    def runs(self) -> list[int]:
        """COCO's run lengths: down the columns of the whole image, beginning with background."""
        (left, top), (width, height) = self.corner, self.image_size
        columns, rows = np.nonzero(np.diff(self.pixels.T, prepend=False, append=False))
        # A run that goes on in the next column ends and begins at one place.
        changes, counts = np.unique((left + columns) * height + top + rows, return_counts=True)
        runs = np.diff(changes[counts == 1], prepend=0, append=width * height).tolist()
        return list(runs if runs[-1] else runs[:-1])

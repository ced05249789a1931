"""The part of an image that is to be measured: a box, and perhaps an outline in it."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.geometry.arrays import Floats, edges_to_centres, is_mask

BLEED_PX = 4
"""Matching windows that reach this far past a region still see what is in it."""

_OUTWARD = np.array([-1, -1, 1, 1])
# The ring in which the surface around a region is sought: a few matching windows wide, and wider around a large one.
_LEAST_RING_PX, _RING_SHARE = 16, 0.3
_POLYGON_FRACTION_BITS = 4


@dataclass(frozen=True, eq=False)
class Region:
    """A box in edge coordinates, and perhaps a mask of the pixels in it that are meant.

    Attributes:
        mask: Covers `whole_pixels`.
        polygon: What the mask was drawn from, with pixel centres at integers.
    """

    xyxy: Floats
    mask: NDArray[np.uint8] | None = None
    polygon: Floats | None = None

    @classmethod
    def of(cls, xyxy: Floats, outline: ArrayLike | None, image_size: tuple[int, int]) -> Self:
        """Read a (height, width) mask or an (N, 2) polygon, which replaces the box unless it is empty."""
        box = cls(xyxy.clip(0, image_size * 2))
        if outline is None:
            return box
        outline = np.asarray(outline)
        if is_mask(outline, image_size, "An outline"):
            whole = (outline > 0.5).view(np.uint8)
            x, y, width, height = cv2.boundingRect(whole)
            mask = whole[y : y + height, x : x + width]
            return cls(np.array([x, y, x + width, y + height], float), mask.copy()) if width else box
        edges = outline.clip(0, image_size).astype(float)
        if len(edges) < 3 or not cv2.contourArea(edges.astype(np.float32)):
            return box
        box, polygon = cls(np.concatenate([edges.min(axis=0), edges.max(axis=0)])), edges_to_centres(edges)
        corner, far_corner = box.whole_pixels.reshape(2, 2)
        return cls(box.xyxy, fill_polygon(polygon - corner, far_corner - corner), polygon)

    @property
    def centre(self) -> Floats:
        return edges_to_centres((self.xyxy[:2] + self.xyxy[2:]) / 2)

    @property
    def half_px(self) -> Floats:
        return np.asarray((self.xyxy[2:] - self.xyxy[:2]) / 2)

    @property
    def ring_px(self) -> float:
        return max(_LEAST_RING_PX, _RING_SHARE * 2 * float(self.half_px.max()))

    @property
    def whole_pixels(self) -> NDArray[np.intp]:
        return np.concatenate([np.floor(self.xyxy[:2]), np.ceil(self.xyxy[2:])]).astype(np.intp)

    def grown(self, margin_px: float, image_size: tuple[int, int]) -> NDArray[np.intp]:
        """The box with a margin, in whole pixels and cut to the image."""
        return np.asarray((self.whole_pixels + round(margin_px) * _OUTWARD).clip(0, image_size * 2))

    def outside_px(self, pixels: Floats) -> Floats:
        """How far (N, 2) pixels lie outside the box. Negative within it."""
        return np.asarray((np.abs(pixels - self.centre) - self.half_px).max(axis=1, initial=-np.inf))

    def centrality(self, pixels: Floats) -> Floats:
        """1 at the centre of the box, and 1/e at the middle of each side."""
        return np.asarray(np.exp(-(((pixels - self.centre) / self.half_px) ** 2).sum(axis=1)))

    def outlines(self, pixels: Floats) -> NDArray[np.bool_]:
        """Which of some pixels in the box lie on its mask. Without a mask, none does."""
        x, y = (pixels - self.whole_pixels[:2]).astype(int).T
        return np.zeros(len(pixels), bool) if self.mask is None else self.mask[y, x] > 0

    def drawn_in(self, window: NDArray[np.intp]) -> NDArray[np.uint8]:
        """Its pixels, as a mask of a window around it."""
        drawn = np.zeros((window[2:] - window[:2])[::-1], np.uint8)
        left, top, right, bottom = self.whole_pixels - np.tile(window[:2], 2)
        drawn[top:bottom, left:right] = 1 if self.mask is None else self.mask
        return drawn


def fill_polygon(polygon: Floats, size: ArrayLike) -> NDArray[np.uint8]:
    """A mask of (width, height) that holds a polygon whose pixel centres lie at integers."""
    mask = np.zeros(np.flip(size), np.uint8)
    cv2.fillPoly(mask, [np.rint(polygon * 2**_POLYGON_FRACTION_BITS).astype(np.int32)], 1, shift=_POLYGON_FRACTION_BITS)
    return mask

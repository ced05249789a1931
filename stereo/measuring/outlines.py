"""Masks and polygons."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.geometry.arrays import edges_to_centres
from stereo.measuring.planes import Floats
from stereo.support.errors import InputError

# A mask's edge lies half a pixel beyond its last centres where it is upright, and on them where it is slanted.
_TO_EDGES = np.array([[-0.25, 0], [0.25, 0], [0, -0.25], [0, 0.25]])


@dataclass(frozen=True, eq=False)
class Outline:
    """A shape in the image, with pixel centres at integers."""

    mask: NDArray[np.uint8]
    hull: Floats
    centroid: Floats
    area_px: float
    perimeter_px: float

    @classmethod
    def of(cls, shape: ArrayLike, image_size: tuple[int, int]) -> Self | None:
        """Read a (height, width) mask, or an (N, 2) polygon in edge coordinates. None if it is empty."""
        shape, (width, height) = np.asarray(shape), image_size
        if shape.shape == (height, width):
            mask = (shape > 0.5).astype(np.uint8)
            moments = cv2.moments(mask, binaryImage=True)
            rings = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
            points = (np.concatenate([np.empty((0, 1, 2)), *rings]) + _TO_EDGES).reshape(-1, 2)
        elif shape.ndim == 2 and shape.shape[1] == 2 and np.isfinite(shape).all():
            points = edges_to_centres(shape)
            if len(points) < 3:
                return None
            rings = [points.astype(np.float32)]
            moments, mask = cv2.moments(rings[0]), np.zeros((height, width), np.uint8)
            cv2.fillPoly(mask, [points.round().astype(np.int32)], 1)
        else:
            raise InputError(
                f"An outline must be a mask of shape {(height, width)} or a polygon of finite (N, 2) points, "
                f"but one has the shape {shape.shape}."
            )
        if moments["m00"] == 0:
            return None
        hull = cv2.convexHull(points.astype(np.float32)).reshape(-1, 2).astype(float)
        centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        return cls(mask, hull, centroid, moments["m00"], sum(cv2.arcLength(ring, True) for ring in rings))

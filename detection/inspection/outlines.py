"""An outline in either of its forms: a mask of the image's size, or a polygon in edge coordinates."""

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.detections import Outline
from stereo.geometry.arrays import centres_to_edges, edges_to_centres, is_mask
from stereo.measuring.regions import fill_polygon

Size = tuple[int, int]

# A stored outline may stray this far from the true one, which spares it most of its corners.
_TOLERANCE_PX = 0.5
_NAME = "A detector's outline"


def as_mask(outline: Outline, size: Size) -> NDArray[np.uint8]:
    values = np.asarray(outline)
    if is_mask(values, size, _NAME):
        return (values > 0.5).view(np.uint8)
    return fill_polygon(edges_to_centres(values), size) if len(values) else np.zeros(size[::-1], np.uint8)


def as_polygon(outline: Outline, size: Size) -> tuple[tuple[float, float], ...] | None:
    """Give the corners of an outline, or of its largest part. None if it is empty."""
    corners = np.asarray(outline)
    if is_mask(corners, size, _NAME):
        rings = cv2.findContours(as_mask(corners, size), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        if not rings:
            return None
        corners = centres_to_edges(cv2.approxPolyDP(max(rings, key=len), _TOLERANCE_PX, closed=True)[:, 0])
    return tuple((round(x, 1), round(y, 1)) for x, y in corners.astype(float).tolist()) or None

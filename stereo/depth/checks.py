"""Checks on what callers pass in."""

import numpy as np
from numpy.typing import ArrayLike

from stereo.formats.images import Image, check_image
from stereo.geometry.arrays import Floats, as_vectors
from stereo.support.errors import InputError

MAX_IMAGE_SIDE = 32_000


def check_matchable(image: Image, what: str) -> None:
    check_image(image, what)
    if max(image.shape) > MAX_IMAGE_SIDE:
        raise InputError(f"{what} is {image.shape[1]}x{image.shape[0]}. Scale it to {MAX_IMAGE_SIDE} pixels a side.")


def box_rows(boxes: ArrayLike, name: str) -> Floats:
    """Give (N, 4) boxes, of which there may be none."""
    return as_vectors(boxes, 4, name).reshape(-1, 4) if np.size(boxes) else np.empty((0, 4))


def check_boxes(boxes: ArrayLike) -> Floats:
    """Give (N, 4) boxes, without any that hold NaN."""
    rows = box_rows(boxes, "boxes")
    return rows[~np.isnan(rows).any(axis=1)]

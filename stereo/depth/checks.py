"""Checks on what callers pass in. The kernels index raw memory, so nothing reaches them unchecked."""

import numpy as np
from numpy.typing import ArrayLike

from stereo.formats.images import Image
from stereo.geometry.arrays import Floats, as_vectors
from stereo.support.errors import InputError

MAX_IMAGE_SIDE = 32_000


def check_image(image: Image, what: str) -> None:
    if not isinstance(image, np.ndarray) or image.dtype not in (np.uint8, np.uint16):
        kind = getattr(image, "dtype", type(image).__name__)
        raise InputError(f"{what} must be a NumPy array of uint8 or uint16, not {kind}.")
    if image.ndim < 2 or image.shape[2:] not in ((), (3,)) or not image.size:
        raise InputError(f"{what} must have shape (height, width) or (height, width, 3), not {image.shape}.")
    if max(image.shape) > MAX_IMAGE_SIDE:
        raise InputError(f"{what} is {image.shape[1]}x{image.shape[0]}. Scale it to {MAX_IMAGE_SIDE} pixels a side.")


def check_boxes(boxes: ArrayLike) -> Floats:
    """Give (N, 4) boxes, without any that hold NaN."""
    rows = as_vectors(boxes, 4, "boxes").reshape(-1, 4) if np.size(boxes) else np.empty((0, 4))
    return rows[~np.isnan(rows).any(axis=1)]

"""Checks on what callers pass in. The kernels index raw memory, so nothing reaches them unchecked."""

import numpy as np

from stereo.formats.images import Image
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

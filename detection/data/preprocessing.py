"""From an image to the network's input. Training and every runtime share this, so they pad and scale alike."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.card import STRIDE
from stereo.formats.images import Image, to_rgb8

Size = tuple[int, int]
"""(width, height) in pixels."""

GREY = 114
FLAT = 128
"""The inverse depth channel's value on a flat surface, and where depth is unknown."""
_MAX_STEP_PIXELS = 2_000_000


def padding(channels: int) -> NDArray[np.uint8]:
    """The pixel that stands for "nothing here": grey, with no depth."""
    return np.array([GREY] * 6 + [FLAT, 0], np.uint8)[:channels]


def fit_scale(image_size: Size, input_size: Size) -> float:
    """Network pixels per image pixel, when the whole image is made to fit the input."""
    return min(input_size[0] / image_size[0], input_size[1] / image_size[1])


def input_size_for(image_sizes: Iterable[Size], longest_side: int) -> Size:
    """The least input that holds nine in ten of these images with their longer side at `longest_side`."""
    sizes = np.array(list(image_sizes), float)
    sides = np.quantile(sizes / sizes.max(axis=1, keepdims=True), 0.9, axis=0, method="higher") * longest_side
    width, height = np.ceil(sides.round() / STRIDE).clip(1).astype(int) * STRIDE
    return int(width), int(height)


def scaled_size(size: Size, scale: float) -> Size:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize(image: Image, size: Size) -> Image:
    """Resize an image of any channel count. It shrinks by halves, so that no thin line falls between samples."""
    while (current := (image.shape[1], image.shape[0])) != size:
        step = max(size[0], (current[0] + 1) // 2), max(size[1], (current[1] + 1) // 2)
        if step[0] * step[1] > _MAX_STEP_PIXELS and image[0, 0].size <= 4 and current > size:
            # Half of a huge image is still large. This needs no step between, but takes four channels at most.
            return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        image = cv2.resize(image, step, interpolation=cv2.INTER_LINEAR)
    return image


def pad(image: NDArray[np.uint8], size: Size) -> NDArray[np.uint8]:
    """Extend a (height, width, channels) image to the right and downwards."""
    height, width, channels = image.shape
    if (width, height) == size:
        return image
    canvas = np.empty((size[1], size[0], channels), np.uint8)
    canvas[:] = np.tile(padding(channels), (size[0], 1))
    canvas[:height, :width] = image
    return canvas


def network_input(
    image: Image, scale: float, input_size: Size, bit_depth: int | None = None
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Scale an image of any kind, and lay it in the top left of the network's input.

    Returns:
        The input, and its pixels per image pixel along (x, y).
    """
    size = image.shape[1], image.shape[0]
    scaled = scaled_size(size, scale)
    return pad(to_rgb8(resize(image, scaled), bit_depth), input_size), np.divide(scaled, size, dtype=np.float32)

"""What light can do to an image. Brightness is in natural logarithms, where a change of light is a sum."""

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.site.comparing.maps import Map, Mask, halved, stretched
from stereo.formats.images import to_grey
from stereo.mapping.surface import fill_gaps
from stereo.support.compiling import kernel

# Added before the logarithm, as a share of the mean, so that the noise of dark pixels isn't blown up.
_VEIL = 0.2
_BROAD_CELLS, _BROAD_WINDOW = 80, 21  # The broad light is a median over a quarter of the view's width.
_SWEEPS = 3


def brightness(image: NDArray[np.uint8]) -> Map:
    grey = to_grey(image)
    table = np.log(np.arange(256) / max(cv2.mean(grey)[0], 8) + _VEIL).astype(np.float32)
    return np.asarray(cv2.LUT(grey, table), np.float32)


def hues(image: NDArray[np.uint8]) -> tuple[Map, Map]:
    """Give how red and how blue an RGB image is, at half its size. Neither changes with the light's strength."""
    small = cv2.blur(halved(image).astype(np.float32), (2, 2))
    red, green, blue = cv2.split(cv2.log(small + np.float32(2 * _VEIL * max(cv2.mean(small)[1], 8))))
    return np.asarray(red - green, np.float32), np.asarray(blue - (red + green) / 2, np.float32)


def broad(values: Map, known: Mask, span: float) -> Map:
    """Give the median over a wide window. It follows a large shadow but not a defect, as far as ±span."""
    step = max(values.shape[1] // _BROAD_CELLS, 1)
    coarse = fill_gaps(values[step // 2 :: step, step // 2 :: step], known[step // 2 :: step, step // 2 :: step])
    middle = np.float32(np.median(coarse))
    levels = cv2.medianBlur(((coarse - middle) * (127 / span) + 128.5).clip(0, 255).astype(np.uint8), _BROAD_WINDOW)
    return stretched((levels.astype(np.float32) - 128) * np.float32(span / 127) + middle, values.shape)


@kernel
def basins(values: Map, outlets: Mask) -> Map:
    """Give how deep water would stand on a landscape that drains at the outlets and at its edges.

    A shadow reaches to what casts it, or out of the view, so it drains. A mark is closed.
    """
    height, width = values.shape
    level = values.copy()
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            if not outlets[y, x]:
                level[y, x] = np.inf
    for _ in range(_SWEEPS):
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                way = min(min(level[y - 1, x - 1], level[y - 1, x]), min(level[y - 1, x + 1], level[y, x]))
                level[y, x] = max(values[y, x], min(way, level[y, x - 1]))
        for y in range(height - 2, 0, -1):
            for x in range(width - 2, 0, -1):
                way = min(min(level[y + 1, x - 1], level[y + 1, x]), min(level[y + 1, x + 1], level[y, x]))
                level[y, x] = max(values[y, x], min(way, level[y, x + 1]))
    return level - values

"""Eight bits for 16-bit images that use a sliver of their range, as radiometric thermal images do.

A pixel's level says how far it lies above or below its image's median, so a warmer day changes nothing. The scale is
the same for every image, so a scene with nothing in it stays flat. It is linear for the contrast of an ordinary scene
and logarithmic beyond, so a very hot part neither saturates nor flattens the rest.
"""

import functools
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.formats.images import Image, to_grey

Stretch = tuple[float, float]
"""In counts from an image's median: up to where the scale is linear, and where it ends."""

_MIN_LEVELS = 64
"""A set is stretched if scaling by the bit depth would leave its typical image fewer grey levels than this."""
_HEADROOM = 2
"""The scale ends at this many times the largest difference in the set."""
_LARGEST_COUNT = 2**16 - 1


def _known_counts(image: Image) -> NDArray[np.uint16]:
    """A sample of an image's pixels. Zero is the blank rim of a rectified image, or a dead pixel."""
    counts = image[::2, ::2]
    return np.asarray(counts[counts > 0] if counts.any() else counts.ravel(), np.uint16)


def survey_counts(images: Iterable[Image]) -> NDArray[np.float64]:
    """For each 16-bit image: its largest count, the span of most pixels, and the farthest from the median."""
    rows = []
    for image in images:
        # The median filter keeps a stuck pixel from setting the scale.
        counts = _known_counts(cv2.medianBlur(to_grey(image), 3))
        least, low, median, high, most = np.percentile(counts, [0, 1, 50, 99, 100])
        rows.append((image.max(), high - low, max(most - median, median - least)))
    return np.array(rows, float).reshape(-1, 3)


def choose_stretch(survey: NDArray[np.float64], bit_depth: int) -> Stretch | None:
    """The stretch for the images of a survey, or None if their bit depth serves them well."""
    _, spans, reaches = survey.T
    # Where most images are flat but for a small spot, only the spot has any contrast.
    span = float(np.median(spans) or np.median(reaches)) if len(survey) else 0
    if not 0 < span * 2 ** (8 - bit_depth) < _MIN_LEVELS or bit_depth == 8:
        return None
    return span / 2, _HEADROOM * float(reaches.max())


@functools.lru_cache(maxsize=4)
def _levels(stretch: Stretch) -> NDArray[np.uint8]:
    """The level of every difference, from the most negative on."""
    linear, end = stretch
    shares = np.arcsinh(np.arange(-_LARGEST_COUNT, _LARGEST_COUNT + 1) / linear) / np.arcsinh(end / linear)
    return np.asarray(np.rint(128 + 127 * shares.clip(-1, 1)), np.uint8)


def stretched(image: Image, stretch: Stretch | None, like: Image | None = None) -> Image:
    """Turn a whole uint16 image into uint8. Any other image, or any without a stretch, stays as it is.

    Args:
        like: The image whose median counts, if it is not this one.
    """
    if stretch is None or image.dtype != np.uint16:
        return image
    median = int(np.median(_known_counts(image if like is None else like)))
    return _levels(stretch)[_LARGEST_COUNT - median :][image]

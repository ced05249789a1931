"""How many bits the 16-bit images of a source fill: one scale for them all, so that a dark frame stays dark."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from stereo.formats.headers import stated_bit_depth
from stereo.formats.images import Image, read_image
from stereo.support.errors import InputError

log = logging.getLogger(__name__)

Item = TypeVar("Item")

SAMPLED_IMAGES = 64
GIVE_IT = "Give the sensor's bits with --bit-depth (bit_depth= in Python)."
_LEVELS = 2**16
# Noise fills every level of a sensor's own scale. Among this many, gaps between all show that it was stretched.
_LEVELS_THAT_SHOW_A_STEP = 8
_LEAST_STRETCH = 4  # from 14 bits to 16
_NEARLY_FULL = 7 / 8
_settling = threading.Lock()


def check_bit_depth(bits: int | None) -> None:
    if bits is not None and bits not in range(8, 17):
        raise InputError(f"A bit depth is a whole number from 8 to 16, not {bits}.")


def spread(items: Sequence[Item]) -> Sequence[Item]:
    """At most `SAMPLED_IMAGES` items, evenly from the first to the last."""
    return [items[at] for at in np.linspace(0, len(items) - 1, min(len(items), SAMPLED_IMAGES)).round().astype(int)]


def settle(images: Iterable[Image], declared: int | None = None) -> int:
    """The bits of the scale that uint16 images share. Data that was shifted or stretched to the top has 16.

    Args:
        declared: The sensor's bits. They hold unless the images show that they were moved to the top.
    """
    used = np.zeros(_LEVELS, bool)
    for image in images:
        used[image] = True
        if used[_LEVELS // 4 :].any():  # Only 16 bits hold that.
            break
    levels = np.flatnonzero(used)
    brightest = int(levels.max(initial=0))
    step = int(np.diff(levels).min()) if len(levels) >= _LEVELS_THAT_SHOW_A_STEP else 1
    if declared:
        return 16 if brightest >> declared and step >= 2 ** (16 - declared) else declared
    # Ten bits are believed only of images that reach their upper half. Anything darker has the usual twelve.
    bits = 10 if brightest.bit_length() == 10 else next(bits for bits in (12, 14, 16) if not brightest >> bits)
    # Stretched levels that end just below a smaller scale's top, 256 or more of them, were stretched to that one.
    fills_it = brightest >= _NEARLY_FULL * 2**bits and 2**bits >= 255 * step
    return 16 if step >= _LEAST_STRETCH and not fills_it else bits


class SampledBitDepth:
    """Settles a source's bit depth when it is first called.

    Args:
        sample: Yields uint16 images from all over the source.
    """

    def __init__(self, sample: Callable[[], Iterable[Image]], where: object, declared: int | None = None) -> None:
        self._sample, self._where, self._declared = sample, where, declared
        self._bits: int | None = None

    def __call__(self) -> int:
        with _settling:
            if self._bits is None:
                self._bits = self._settle()
        return self._bits

    def _settle(self) -> int:
        bits = settle(self._sample(), self._declared)
        if not self._declared and bits < 16:
            log.info("By their levels, the images in %s have %d bits. If not: %s", self._where, bits, GIVE_IT)
        return bits


class FilesBitDepth(SampledBitDepth):
    """The bit depth of image files, by their headers or else by a sample spread over them."""

    def __init__(self, files: Sequence[Path], declared: int | None = None) -> None:
        self._files = spread(files)
        super().__init__(self._deep_images, files[0].parent if files else None, declared)

    def _settle(self) -> int:
        stated = max((stated_bit_depth(path) or 0 for path in self._files), default=0)
        return stated if stated == 16 or (stated and not self._declared) else super()._settle()

    def _deep_images(self) -> Iterator[Image]:
        for path in self._files:
            with suppress(InputError, OSError):  # Its own frame set reports that.
                if (image := read_image(path)).dtype == np.uint16:
                    yield image

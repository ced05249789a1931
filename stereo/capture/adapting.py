"""Any iterable of images by camera name, as a source."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import chain, islice

import numpy as np

from stereo.capture.bit_depth import GIVE_IT, check_bit_depth, settle, spread
from stereo.capture.frames import FrameSet, deep_images
from stereo.capture.origin import UNKNOWN_ORIGIN, Origin
from stereo.capture.source import Source
from stereo.formats.images import Image
from stereo.support.errors import InputError

log = logging.getLogger(__name__)

Sets = Iterable[Mapping[str, Image]]

_NOT_SETS = "Give a source of frame sets, such as a Recording or [frames]. Each set maps cameras' names to images."


def as_source(sets: Sets, live: bool = False, *, bit_depth: int | None = None) -> Source:
    """Make a source of any iterable of images by camera name. A source keeps all that it knows.

    The sets are numbered, and their arrays copied, so that a generator may refill them.

    Args:
        live: The sets come as they happen.
        bit_depth: The bits that the sensor fills in uint16 images. By default, their levels tell.
    """
    check_bit_depth(bit_depth)
    if isinstance(sets, Source):
        source = sets.through(_Adopter(sets.origin, bit_depth))
        source.live, source.count = sets.live or live, sets.count
        return source
    if isinstance(sets, Mapping | str) or not isinstance(sets, Iterable):
        raise InputError(_NOT_SETS)
    return _Iterated(sets, live, bit_depth)


class _Adopter:
    """Gives sets that come from none of our sources a key, an origin, a bit depth and arrays of their own."""

    def __init__(self, origin: Origin, declared: int | None, sample: Sets = ()) -> None:
        self._origin, self._declared = origin, declared
        deep = [image for one in sample if _is_foreign(one) for image in deep_images(one).values()]
        self._bits = settle(deep, declared) if deep else None

    def __call__(self, sets: Sets) -> Iterator[FrameSet]:
        for number, given in enumerate(sets):
            frames = given if isinstance(given, FrameSet) else FrameSet(_checked(given), key=str(number))
            if _is_foreign(frames):
                frames = frames.replace(_copied(frames), pattern=frames.pattern and _copied(frames.pattern))
                frames = frames.replace(origin=self._origin, bit_depth=self._bits_for(frames))
            yield frames

    def _bits_for(self, frames: FrameSet) -> int | None:
        deep = list(deep_images(frames).values())
        if not deep or frames.stated_bit_depth:
            return frames.stated_bit_depth
        if self._bits is None:
            self._bits = settle(deep, self._declared)
        elif any(int(image.max()) >> self._bits for image in deep):
            # What is still to come can't be sampled, so the scale can only widen.
            narrow, self._bits = self._bits, settle(deep, self._declared)
            if not self._declared:
                log.warning("Set %s overflows the %d bits that earlier ones fit. %s", frames.key, narrow, GIVE_IT)
        return self._bits


def _checked(images: Mapping[str, Image]) -> Mapping[str, Image]:
    if not isinstance(images, Mapping):
        raise InputError(_NOT_SETS)
    return images


def _is_foreign(images: Mapping[str, Image]) -> bool:
    return not isinstance(_checked(images), FrameSet) or images.origin == UNKNOWN_ORIGIN  # type: ignore[attr-defined]


def _copied(images: Mapping[str, Image]) -> dict[str, Image]:
    # Whoever reads the set refuses what is no array, by name.
    return {name: image.copy() if isinstance(image, np.ndarray) else image for name, image in images.items()}


class _Iterated(Source):
    def __init__(self, sets: Sets, live: bool, bit_depth: int | None) -> None:
        self._sets, self.live = sets, live
        self.count = len(sets) if isinstance(sets, Sized) else None
        listed = sets if isinstance(sets, list | tuple) else ()
        self._adopt = _Adopter(self.origin, bit_depth, spread(listed))
        self.posed = any(isinstance(frames, FrameSet) and frames.asset_from_rig is not None for frames in listed)
        self._names: tuple[str, ...] | None = None
        self._begun: Iterator[FrameSet] | None = None

    @property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        """Those of the first set, which is read ahead if need be."""
        if self._names is None:
            sets = iter(self)
            self._begun = chain(list(islice(sets, 1)), sets)
        return self._names or ()

    def __iter__(self) -> Iterator[FrameSet]:
        sets, self._begun = self._begun or self._adopt(self._sets), None
        for frames in sets:
            self._names = self._names or tuple(frames)
            yield frames

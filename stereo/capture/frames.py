"""Images that several cameras took at one moment."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from stereo.capture.bit_depth import GIVE_IT, settle
from stereo.capture.origin import UNKNOWN_ORIGIN, Origin
from stereo.formats.images import Image
from stereo.geometry import Pose, Readout
from stereo.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class FrameInfo:
    """What is known about one camera's image. None is unknown."""

    serial: str | None = None
    number: int | None = None  # the camera's own count of frames
    device_time_s: float | None = None  # on the camera's own clock
    host_time_s: float | None = None  # Unix time of arrival
    bit_depth: int | None = None  # bits filled, from the lowest: 12-bit data runs to 4095
    readout: Readout | None = None
    path: Path | None = None  # the file that it came from


class FrameSet(Mapping[str, Image]):
    """One image a camera, by name, with the first camera first.

    Attributes:
        key: Names the set within its source, and is safe as a file name.
        info: What is known about each camera's image.
        skew_s: The time from the first exposure to the last, or None if unknown.
        clock: What `skew_s` was measured on: "ptp", "device", "host", "video" or "bag".
        pattern: A second exposure, lit by a pattern projector, or None.
        origin: Its source's.
        captured: When it was taken, with a time zone, or None if unknown.
        asset_from_rig: Where the rig was, or None if unknown.
    """

    def __init__(
        self,
        images: Mapping[str, Image],
        *,
        key: str = "0",
        info: Mapping[str, FrameInfo] | None = None,
        skew_s: float | None = None,
        clock: str | None = None,
        pattern: Mapping[str, Image] | None = None,
        origin: Origin = UNKNOWN_ORIGIN,
        captured: datetime | None = None,
        asset_from_rig: Pose | None = None,
        bit_depth: int | Callable[[], int] | None = None,
    ) -> None:
        self._images = images
        self.key = key
        self.info = {name: (info or {}).get(name, FrameInfo()) for name in images}
        self.skew_s = skew_s
        self.clock = clock
        self.pattern = pattern
        self.origin = origin
        arrivals_s = [info.host_time_s for info in self.info.values() if info.host_time_s]
        self.captured = captured or (datetime.fromtimestamp(min(arrivals_s), UTC) if arrivals_s else None)
        self.asset_from_rig = asset_from_rig
        self._bit_depth = bit_depth
        self._checked_bits: int | None = None

    @property
    def stated_bit_depth(self) -> int | None:
        """The bits of its uint16 images, if its source or all their cameras give them."""
        if self._bit_depth is not None:
            return self._bit_depth() if callable(self._bit_depth) else self._bit_depth
        stated = [self.info[name].bit_depth or 0 for name in deep_images(self)]
        return max(stated) if stated and all(stated) else None

    @property
    def bit_depth(self) -> int:
        """The bits that its uint16 images fill, the same for all of a source's sets. 8 if it has only uint8 images.

        Raises:
            InputError: An image can't be read, or overflows its source's bit depth and would be clipped.
        """
        if self._checked_bits is None:
            deep = deep_images(self)
            bits = (self.stated_bit_depth or settle(deep.values())) if deep else 8
            for name, image in deep.items():
                if (brightest := int(image.max())) >> bits:
                    where = self.info[name].path or f"Frame {self.key} of camera {name!r}"
                    raise InputError(f"{where} reaches {brightest}, above the {bits} bits of its source. {GIVE_IT}")
            self._checked_bits = bits
        return self._checked_bits

    def replace(self, images: Mapping[str, Image] | None = None, **changes: Any) -> "FrameSet":
        """The same set with other images, or with other values for the constructor's arguments."""
        kept: dict[str, Any] = {
            "key": self.key,
            "info": self.info,
            "skew_s": self.skew_s,
            "clock": self.clock,
            "pattern": self.pattern,
            "origin": self.origin,
            "captured": self.captured,
            "asset_from_rig": self.asset_from_rig,
            "bit_depth": self._bit_depth,
        }
        return FrameSet(self._images if images is None else images, **kept | changes)

    @property
    def for_depth(self) -> Mapping[str, Image]:
        """The images to match: the pattern-lit ones if there are any."""
        return self.pattern or self

    def __getitem__(self, name: str) -> Image:
        return self._images[name]

    def __contains__(self, name: object) -> bool:
        return name in self.info

    def __iter__(self) -> Iterator[str]:
        return iter(self.info)

    def __len__(self) -> int:
        return len(self.info)

    def __repr__(self) -> str:
        return f"FrameSet(key={self.key!r}, cameras={list(self)})"


def deep_images(images: Mapping[str, Image]) -> dict[str, Image]:
    """Those that are uint16."""
    return {name: image for name, image in images.items() if isinstance(image, np.ndarray) and image.dtype == np.uint16}

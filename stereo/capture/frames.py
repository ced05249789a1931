"""Images that several cameras took at one moment."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from stereo.formats.images import Image
from stereo.geometry import Readout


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
        clock: What `skew_s` was measured on: "ptp", "device", "host" or "video".
        pattern: A second exposure, lit by a pattern projector, or None.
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
    ) -> None:
        self._images = images
        self.key = key
        self.info = {name: (info or {}).get(name, FrameInfo()) for name in images}
        self.skew_s = skew_s
        self.clock = clock
        self.pattern = pattern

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

"""The one interface to folders, videos, cameras and the simulator."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from stereo.capture.frames import FrameSet


@dataclass
class Losses:
    """A running count of what a source could not deliver."""

    dropped: int = 0  # whole frame sets
    missing: Counter[str] = field(default_factory=Counter)  # frames that never came, by camera
    failed: Counter[str] = field(default_factory=Counter)  # frames that came damaged, by camera
    reconnects: int = 0


class Source(ABC):
    """Yields frame sets, each with an image from every camera. Use it in a `with` block.

    A new kind of source sets `names` and defines `__iter__`.
    """

    names: tuple[str, ...]
    live: bool = False  # frames come as they happen, and can't be read again
    count: int | None = None  # the number of frame sets, if known in advance

    @abstractmethod
    def __iter__(self) -> Iterator[FrameSet]: ...

    @cached_property
    def losses(self) -> Losses:
        return Losses()

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        """Each camera's settings, as read back from it."""
        return {}

    def with_incomplete(self) -> Iterator[FrameSet]:
        """Also yield the stored sets that lack a camera, which calibration can use."""
        return iter(self)

    def close(self) -> None:  # noqa: B027
        """Release the cameras."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

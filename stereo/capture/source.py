"""The one interface to folders, videos, cameras and the simulator."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from types import MappingProxyType
from typing import Any, Self

from stereo.capture.frames import FrameSet
from stereo.capture.origin import Origin, Unread
from stereo.capture.poses import posed
from stereo.geometry import Pose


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
    count: int | None = None  # the most frame sets that it yields, if known in advance
    posed: bool = False  # its sets carry poses, though some may lack one
    orphans: Mapping[str, tuple[str, ...]] = MappingProxyType({})  # by key, the cameras that a stored view lacks

    @abstractmethod
    def __iter__(self) -> Iterator[FrameSet]: ...

    @cached_property
    def losses(self) -> Losses:
        return Losses()

    @cached_property
    def origin(self) -> Origin:
        return Origin()

    @property
    def unread(self) -> Sequence[Unread]:
        """What looked like input but gave no whole frame set. It is complete once iteration has ended."""
        return ()

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        """Each camera's settings, as read back from it."""
        return {}

    def with_incomplete(self) -> Iterator[FrameSet]:
        """Also yield the stored sets that lack a camera, which calibration can use."""
        return iter(self)

    def colour_unneeded(self) -> "Source":
        """The same source, but in grey if that is faster."""
        return self

    def from_now(self) -> Iterator[FrameSet]:
        """Iterate, and leave out any live set that was exposed before the first is asked for."""
        return iter(self)

    def through(self, step: "Step") -> "Source":
        """The same source, with its sets passed through a generator function that may leave some out."""
        return _Stepped(self, step, None)

    def take(self, count: int) -> "Source":
        """The same source, ending after `count` sets."""
        return _Stepped(self, lambda sets: islice(sets, count), min(count, self.count or count))

    def with_poses(self, poses: Mapping[str, Pose]) -> "Source":
        """The same source, with `asset_from_rig` by frame key in place of any that it stores.

        Raises:
            InputError: No key is a frame set's. A source that can't know its keys ahead raises when it ends.
        """
        source = _Stepped(self, lambda sets: posed(sets, poses, self.origin.name or "the source"), self.count)
        source.posed = bool(poses)
        return source

    def close(self) -> None:  # noqa: B027
        """Release the cameras."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


Step = Callable[[Iterator[FrameSet]], Iterator[FrameSet]]


class _Stepped(Source):
    def __init__(self, source: Source, step: Step, count: int | None) -> None:
        self._source, self._step = source, step
        self.live, self.count, self.posed = source.live, count, source.posed
        self.losses, self.orphans, self.origin = source.losses, source.orphans, source.origin

    @property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._source.names

    @property
    def unread(self) -> Sequence[Unread]:
        return self._source.unread

    def __iter__(self) -> Iterator[FrameSet]:
        return self._step(iter(self._source))

    def with_incomplete(self) -> Iterator[FrameSet]:
        return self._step(self._source.with_incomplete())

    def from_now(self) -> Iterator[FrameSet]:
        return self._step(self._source.from_now())

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        return self._source.settings

    def close(self) -> None:
        self._source.close()

"""The seam between the spool and wherever alerts go."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from detection.alerts.message import Message
from stereo.support.errors import RigsightError

Deliver = Callable[[Sequence[Message]], Sequence[str | None]]
"""Offers alerts, and answers for each: None if it was taken, or why it was refused."""


class SinkUnavailableError(RigsightError):
    """A sink can take no alert at all for now. It is left alone for at least `retry_after_s`."""

    def __init__(self, reason: str, retry_after_s: float = 0.0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


@dataclass(frozen=True, kw_only=True)
class Station:
    """The inspector that alerts come from, for a sink that also tells whether it is alive."""

    name: str
    heartbeat_s: float
    vitals: Callable[[], dict[str, Any]]


@runtime_checkable
class AlertSink(Protocol):
    """Somewhere to deliver alerts. `str()` of it goes into the log, and must hold no secret."""

    @property
    def kind(self) -> str:
        """Names its queue within a spool."""

    @property
    def address(self) -> str:
        """Tells it from others of its kind, so that each has a spool of its own by default."""

    @property
    def batch_size(self) -> int:
        """The most alerts to offer it at a time."""

    def open(self, station: Station) -> AbstractContextManager[Deliver]:
        """Connect. While no alert waits, the function that this gives is called with none, several times a second.

        After any exception the sink is opened anew, and the alerts that it had not answered for are offered again.
        """

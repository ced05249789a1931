"""Alerts for a control room."""

import hashlib
import logging
import socket
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import typer

from detection.alerts.broker import Broker
from detection.alerts.message import encode, percent_encoded
from detection.alerts.sender import Sender
from detection.alerts.sink import AlertSink, Station
from detection.alerts.spool import DEFAULT_LIMIT_BYTES, Spool
from detection.alerts.webhook import Webhook
from detection.findings import Alert
from stereo.support.errors import InputError
from stereo.support.files import PathLike

logger = logging.getLogger(__name__)

PATIENCE_S = 5.0


class Alerts:
    """Delivers alerts at least once, through outages and restarts. Use it as a context manager.

    Args:
        broker: A `Broker`, a `Webhook`, the URL of either, or another `AlertSink`. Or a list with one of each kind.
        station: This inspector's name in alerts and topics. By default, the machine's name.
        spool: The file where alerts wait. By default, one for each destination and station in the user's application
            folder, so that the next run delivers what this one could not.
        spool_limit_bytes: Past this, `send` raises `SpoolError`.
    """

    def __init__(
        self,
        broker: AlertSink | str | Sequence[AlertSink | str],
        *,
        station: str | None = None,
        spool: PathLike | None = None,
        spool_limit_bytes: int = DEFAULT_LIMIT_BYTES,
        heartbeat_s: float = 10.0,
    ) -> None:
        sinks = [_as_sink(one) for one in ([broker] if isinstance(broker, str | AlertSink) else broker)]
        if not sinks or len({sink.kind for sink in sinks}) < len(sinks):
            raise InputError("Give a broker, a webhook, or one of each.")
        self.station = station or socket.gethostname()
        self._left_waiting: int | None = None
        self._frames, self._last_frame_s = 0, time.monotonic()
        self._senders = []
        for sink in sinks:
            queue = Spool(spool or _default_spool(sink, self.station), sink.kind, spool_limit_bytes)
            origin = Station(name=self.station, heartbeat_s=heartbeat_s, vitals=partial(self._vitals, queue))
            self._senders.append(Sender(sink, queue, origin))
        for sender in self._senders:
            sender.start()

    def send(self, alert: Alert) -> None:
        """Store an alert for delivery. Once this returns, the alert survives a crash."""
        payload = encode(alert, self.station)
        for sender in self._senders:
            sender.spool.put(alert.id, payload)

    def count_frames(self, frames: int = 1) -> None:
        """Note progress for the heartbeat, which would otherwise beat on while the inspection hangs."""
        self._frames, self._last_frame_s = self._frames + frames, time.monotonic()

    def _vitals(self, spool: Spool) -> dict[str, Any]:
        idle_s = round(time.monotonic() - self._last_frame_s, 1)
        return {"alerts_waiting": len(spool), "frames": self._frames, "idle_s": idle_s}

    @property
    def waiting(self) -> int:
        """How many alerts are not yet delivered. One that waits for two destinations counts twice."""
        return sum(len(sender.spool) for sender in self._senders) if self._left_waiting is None else self._left_waiting

    def flush(self, patience_s: float = PATIENCE_S) -> bool:
        """Wait until every alert is delivered, or none has been for `patience_s`. Return whether all were."""
        fewest, deadline_s = self.waiting, time.monotonic() + patience_s
        while (waiting := self.waiting) and time.monotonic() < deadline_s:
            if waiting < fewest:
                fewest, deadline_s = waiting, time.monotonic() + patience_s
            time.sleep(0.02)
        return not waiting

    def close(self, patience_s: float = PATIENCE_S) -> None:
        """Deliver what can be, and sign off."""
        if self._left_waiting is not None:
            return
        self.flush(patience_s)
        for sender in self._senders:
            sender.stopping.set()
        self._left_waiting = sum(_wind_up(sender) for sender in self._senders)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _as_sink(sink: AlertSink | str) -> AlertSink:
    if not isinstance(sink, str):
        return sink
    return Webhook.from_url(sink) if sink.strip().lower().startswith("http") else Broker.from_url(sink)


def _default_spool(sink: AlertSink, station: str) -> Path:
    destination = hashlib.sha256(f"{sink.address}/{percent_encoded(station)}".encode()).hexdigest()[:16]
    return Path(typer.get_app_dir("rigsight", roaming=False)) / f"alerts-{destination}.sqlite"


def _wind_up(sender: Sender) -> int:
    """Wait for a sender that was told to stop, and return how many alerts it leaves."""
    sender.join(PATIENCE_S)
    waiting = len(sender.spool)
    if not sender.is_alive():
        sender.spool.close()
    if waiting:
        logger.warning(
            "Undelivered alerts: %d. They are kept in %s, and the next run with %s sends them.",
            waiting,
            sender.spool.path,
            sender.sink,
        )
    return waiting

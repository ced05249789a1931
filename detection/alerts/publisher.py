"""Alerts for a control room."""

import hashlib
import json
import logging
import socket
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import typer
from pydantic import TypeAdapter

from detection.alerts.broker import Broker, topic_level
from detection.alerts.courier import Courier
from detection.alerts.spool import DEFAULT_LIMIT_BYTES, Spool
from detection.findings import Alert
from stereo.support.files import PathLike

logger = logging.getLogger(__name__)

_ALERT = TypeAdapter(Alert)
PATIENCE_S = 5.0


class Alerts:
    """Delivers alerts at least once, through outages and restarts. Use it as a context manager.

    Args:
        broker: A `Broker`, or its URL.
        station: This inspector's name in topics. By default, the machine's name.
        spool: The file where alerts wait. By default, one for each broker and station in the user's application
            folder, so that the next run delivers what this one could not.
        spool_limit_bytes: Past this, `send` raises `SpoolError`.
    """

    def __init__(
        self,
        broker: Broker | str,
        *,
        station: str | None = None,
        spool: PathLike | None = None,
        spool_limit_bytes: int = DEFAULT_LIMIT_BYTES,
        heartbeat_s: float = 10.0,
    ) -> None:
        broker = Broker.from_url(broker) if isinstance(broker, str) else broker
        self.station = station or socket.gethostname()
        self._root = f"{broker.prefix}/{topic_level(self.station)}"
        if spool is None:
            destination = hashlib.sha256(f"{broker}/{self._root}".encode()).hexdigest()[:16]
            spool = Path(typer.get_app_dir("rigsight", roaming=False)) / f"alerts-{destination}.sqlite"
        self._spool = Spool(spool, spool_limit_bytes)
        self._left_waiting: int | None = None
        self._frames, self._last_frame_s = 0, time.monotonic()
        self._courier = Courier(broker, self._spool, f"{self._root}/status", heartbeat_s, self._vitals)
        self._courier.start()

    def send(self, alert: Alert) -> None:
        """Store an alert for delivery. Once this returns, the alert survives a crash."""
        message = {"version": 1, "station": self.station, "time": datetime.now(UTC).isoformat(timespec="seconds")}
        payload = json.dumps(message | _ALERT.dump_python(alert, mode="json"), ensure_ascii=False)
        self._spool.put(alert.id, f"{self._root}/alerts/{topic_level(alert.asset)}/{alert.kind}", payload.encode())

    def count_frames(self, frames: int = 1) -> None:
        """Note progress for the heartbeat, which would otherwise beat on while the inspection hangs."""
        self._frames, self._last_frame_s = self._frames + frames, time.monotonic()

    def _vitals(self) -> dict[str, Any]:
        return {"frames": self._frames, "idle_s": round(time.monotonic() - self._last_frame_s, 1)}

    @property
    def waiting(self) -> int:
        """How many alerts are not yet delivered."""
        return len(self._spool) if self._left_waiting is None else self._left_waiting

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
        self._courier.stopping.set()
        self._courier.join(PATIENCE_S)
        self._left_waiting = len(self._spool)
        if not self._courier.is_alive():
            self._spool.close()
        if self._left_waiting:
            logger.warning(
                "Undelivered alerts: %d. They are kept in %s, and the next run with this broker sends them.",
                self._left_waiting,
                self._spool.path,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

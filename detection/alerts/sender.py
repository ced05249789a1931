"""The thread that carries alerts from a spool to a sink."""

import logging
import math
import threading
import time

from detection.alerts.message import Message
from detection.alerts.sink import AlertSink, Deliver, SinkUnavailableError, Station
from detection.alerts.spool import Spool

logger = logging.getLogger(__name__)

IDLE_S = 0.05
FIRST_RECONNECT_S, LONGEST_RECONNECT_S = 0.2, 5.0
FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 60.0
STEADY_S = 30.0
"""A connection that ends sooner, with no alert taken, counts as a failure to connect."""
ATTEMPTS_ALONE = 3
"""An alert that breaks this many connections in a row, with no other on its way, is treated as refused."""


class _Backoff:
    """Delays that double."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s, self._longest_s, self._next_s = first_s, longest_s, first_s

    def next_s(self) -> float:
        delay_s, self._next_s = self._next_s, min(2 * self._next_s, self._longest_s)
        return delay_s

    def reset(self) -> None:
        self._next_s = self._first_s


class _Schedule:
    """Which alerts to offer next: new ones in order, and refused ones again when nothing new waits."""

    def __init__(self, spool: Spool, batch_size: int) -> None:
        self._spool, self._batch_size = spool, batch_size
        self._answered_through = self._retried_through = self._alone_through = 0
        self._retry_due_s, self._retry = math.inf, _Backoff(FIRST_RETRY_S, LONGEST_RETRY_S)
        self._suspect, self._breaks = 0, 0

    def next_batch(self) -> list[Message]:
        batch = self._spool.waiting(self._answered_through, self._batch_size)
        if not batch and time.monotonic() >= self._retry_due_s:
            batch = self._spool.waiting(self._retried_through, self._batch_size)
            if not batch:
                self._end_round()
        return batch[:1] if batch and batch[0].number <= self._alone_through else batch

    def _end_round(self) -> None:
        self._retried_through = 0
        if len(self._spool):
            self._retry_due_s = time.monotonic() + self._retry.next_s()
        else:
            self._retry_due_s = math.inf
            self._retry.reset()

    def answered(self, batch: list[Message], *, any_refused: bool) -> None:
        if batch[0].number <= self._answered_through:
            self._retried_through = batch[-1].number
        self._answered_through = max(self._answered_through, batch[-1].number)
        if any_refused and self._retry_due_s == math.inf:
            self._retry_due_s = time.monotonic() + self._retry.next_s()

    def broke(self, batch: list[Message]) -> None:
        """The sink failed on these. Any one may be the cause, so they now go one by one."""
        self._alone_through = max(self._alone_through, batch[-1].number)
        if len(batch) == 1:
            self._breaks = self._breaks + 1 if self._suspect == batch[0].number else 1
            self._suspect = batch[0].number
            if self._breaks >= ATTEMPTS_ALONE or self._suspect <= self._answered_through:
                self.answered(batch, any_refused=True)


class Sender(threading.Thread):
    """Empties a spool into a sink, for as long as it takes."""

    def __init__(self, sink: AlertSink, spool: Spool, station: Station) -> None:
        super().__init__(name=f"alerts-{sink.kind}", daemon=True)
        self.sink, self.spool, self._station = sink, spool, station
        self.stopping = threading.Event()
        self._schedule = _Schedule(spool, sink.batch_size)
        self._reconnect = _Backoff(FIRST_RECONNECT_S, LONGEST_RECONNECT_S)
        self._troubles: set[str] = set()

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                with self.sink.open(self._station) as deliver:
                    self._serve(deliver)
            except Exception as error:  # Whatever a sink raises, the alerts are safe and are offered again.
                self._report(str(error) or repr(error))
                asked_s = error.retry_after_s if isinstance(error, SinkUnavailableError) else 0.0
                self.stopping.wait(max(self._reconnect.next_s(), asked_s))

    def _serve(self, deliver: Deliver) -> None:
        steady_at_s = time.monotonic() + STEADY_S
        while not self.stopping.is_set():
            if batch := self._schedule.next_batch():
                self._offer(batch, deliver)
            else:
                deliver([])
                self.stopping.wait(IDLE_S)
            if time.monotonic() > steady_at_s:
                self._recovered()

    def _offer(self, batch: list[Message], deliver: Deliver) -> None:
        try:
            refusals = dict(zip(batch, deliver(batch), strict=True))
        except SinkUnavailableError:
            raise
        except Exception:
            self._schedule.broke(batch)
            raise
        taken = [message for message, refusal in refusals.items() if refusal is None]
        self.spool.remove(taken)
        self._schedule.answered(batch, any_refused=len(taken) < len(batch))
        for refusal in filter(None, refusals.values()):
            self._report(refusal)
        if taken:
            self._recovered()

    def _recovered(self) -> None:
        self._reconnect.reset()
        if self._troubles and not self.spool.waiting(0, 1):
            logger.info("Delivery to %s works again, and no alert waits.", self.sink)
            self._troubles.clear()

    def _report(self, trouble: str) -> None:
        """Log a trouble once, however often it recurs before the spool is empty again."""
        if trouble not in self._troubles:
            logger.warning("Can't deliver to %s: %s. Alerts wait in %s.", self.sink, trouble, self.spool.path)
        self._troubles.add(trouble)

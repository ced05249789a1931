"""Pair the frames of cameras that expose at their own pace."""

import math
import queue
import statistics
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

from stereo.capture.frames import FrameSet
from stereo.capture.source import Losses
from stereo.capture.sync import Frame, Synchroniser
from stereo.support.errors import CaptureError

MAX_LAG_S = 0.2
QUEUE_FRAMES = 16


class Inbox:
    """One camera's newest frames, timed by `time.perf_counter`. A thread fills it, so none waits in a driver."""

    def __init__(self) -> None:
        self.items: queue.Queue[Frame | CaptureError | None] = queue.Queue(QUEUE_FRAMES)
        self.trouble = "A camera sends no frame."
        self._times_s: deque[float] = deque(maxlen=10)

    @property
    def period_s(self) -> float:
        """The time between frames lately. In dim light, a camera runs slower than it states."""
        times_s = self._times_s.copy()
        return statistics.median(b - a for a, b in pairwise(times_s)) if len(times_s) > 3 else 0.0

    def put(self, item: Frame | CaptureError | None) -> None:
        """Add a frame, None for a damaged one, or an error for the reader to raise."""
        if isinstance(item, Frame) and item.time_s is not None:
            self._times_s.append(item.time_s)
        if self.items.full():
            with suppress(queue.Empty):
                self.items.get_nowait()
        self.items.put(item)


class FreeRunning:
    """Joins each frame with the other cameras' nearest. A reader that falls behind gets new frames, not old ones.

    Args:
        period_s: The time between the slowest camera's frames, as it states it.
        max_skew_s: A limit below what cameras out of phase can always meet.
    """

    def __init__(
        self, inboxes: Mapping[str, Inbox], losses: Losses, period_s: float, max_skew_s: float | None, clock: str
    ) -> None:
        self._inboxes, self._stated_period_s, self._max_skew_s = inboxes, period_s, max_skew_s or math.inf
        self.pairs = Synchroniser(list(inboxes), losses, 0.0, clock)
        self.discard()

    def discard(self) -> None:
        """Start from now, and count nothing before it as lost."""
        self.pairs.restart()
        self._newest_s = -math.inf

    def take(self, timeout_s: float) -> FrameSet:
        now = time.perf_counter()
        in_step = now - self._newest_s < MAX_LAG_S + self._period_s()
        if not in_step:
            self.pairs.discard()
            # A frame that arrives now was exposed up to a period ago.
            self._not_before_s = now + self._period_s()
        while (frames := self.pairs.pop()) is None:
            self.pairs.tolerance_s = self._tolerance_s(in_step and not self.pairs.unmatched)
            for name in self.pairs.wanting:
                try:
                    item = self._inboxes[name].items.get(timeout=max(0.0, now + timeout_s - time.perf_counter()))
                except queue.Empty:
                    apart = f"The cameras' frames are more than {self.pairs.tolerance_s * 1000:.1f} ms apart."
                    trouble = apart if self.pairs.unmatched > 1 else self._inboxes[name].trouble
                    raise CaptureError(f"No frame set came in {timeout_s:g} s. {trouble}") from None
                if isinstance(item, CaptureError):
                    raise item
                if item is None:
                    self.pairs.add_failed(name)
                elif item.time_s is not None and item.time_s >= self._not_before_s:
                    self._newest_s = item.time_s
                    self.pairs.add(name, item)
        return frames

    def _period_s(self) -> float:
        return max(self._stated_period_s, *(inbox.period_s for inbox in self._inboxes.values()))

    def _tolerance_s(self, in_step: bool) -> float:
        # N cameras can always be paired within 1 - 1/N of a period. Once they are, a wider margin keeps jitter from
        # changing partners back and forth, which costs a frame each time.
        spread = 1 - 1 / max(2, len(self._inboxes))
        return min(self._max_skew_s, (spread + (0.5 if in_step else 0.1) * (1 - spread)) * self._period_s())

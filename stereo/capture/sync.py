"""Decide which frames belong together, when cameras share neither a clock nor a count."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stereo.capture.frames import FrameInfo, FrameSet
from stereo.capture.source import Losses
from stereo.formats.images import Image


@dataclass(frozen=True)
class Frame:
    """One camera's image, with the start of its exposure on the clock that all cameras are compared on."""

    image: Image
    info: FrameInfo
    time_s: float | None


class FrameCounter:
    """Turns a camera's frame ids into a count from 0 that never wraps.

    Args:
        period: After how many frames the ids repeat.
    """

    def __init__(self, period: int) -> None:
        self.number = -1
        self._period = period
        self._last_id: int | None = None

    def expect_any_id(self) -> None:
        """Note that the camera may start its ids again. The count goes on."""
        self._last_id = None

    def advance(self, frame_id: int | None) -> int:
        """Count a frame, and return how many were skipped before it."""
        step = 1
        if frame_id is not None and self._last_id is not None:
            step = frame_id - self._last_id if frame_id > self._last_id else (frame_id - self._last_id) % self._period
        step = max(step, 1)
        if frame_id is not None:
            self._last_id = frame_id
        elif self._last_id is not None:
            self._last_id += 1
        self.number += step
        return step - 1


class DeviceClock:
    """Maps a camera's ticks to the host's clock, by comparing the two about once a second.

    Args:
        latch: Reads the camera's clock now.
        period: After how many ticks the camera's clock wraps.
    """

    REFRESH_S = 1.0
    READINGS = 3

    def __init__(
        self, latch: Callable[[], int], tick_hz: float, period: int, now: Callable[[], float] = time.perf_counter
    ) -> None:
        self._latch, self._tick_hz, self._period, self._now = latch, tick_hz, period, now
        self._device_s: deque[float] = deque(maxlen=64)
        self._offset_s: deque[float] = deque(maxlen=64)
        self._compared_at = -np.inf
        self._ticks = latch()
        self._round_trip_s = np.inf
        self.refresh()

    def refresh(self) -> None:
        """Compare the clocks again if that is due, so that drift never builds up."""
        if self._now() - self._compared_at < self.REFRESH_S:
            return
        # The camera latches at an unknown moment of the round trip, so the quickest is the most exact.
        round_trip_s, host_s, ticks = min(self._read() for _ in range(self.READINGS))
        if round_trip_s > 3 * self._round_trip_s:
            # The host was interrupted. Keep the last comparison, and be less choosy next time.
            self._round_trip_s *= 1.5
            return
        self._round_trip_s = max(round_trip_s, 1e-4)
        self._compared_at = host_s
        self._ticks = self._unwrap(ticks)
        if self._device_s and self._ticks / self._tick_hz <= self._device_s[-1]:  # The camera's clock was set back.
            self._device_s.clear()
            self._offset_s.clear()
        self._device_s.append(self._ticks / self._tick_hz)
        self._offset_s.append(host_s - self._device_s[-1])

    def device_s(self, ticks: int) -> float:
        return self._unwrap(ticks) / self._tick_hz

    def host_s(self, ticks: int) -> float:
        self.refresh()
        device_s = self.device_s(ticks)
        return device_s + float(np.interp(device_s, self._device_s, self._offset_s))

    def _read(self) -> tuple[float, float, int]:
        before = self._now()
        ticks = self._latch()
        after = self._now()
        return after - before, (before + after) / 2, ticks

    def _unwrap(self, ticks: int) -> int:
        return ticks + round((self._ticks - ticks) / self._period) * self._period


class Synchroniser:
    """Joins streams of frames by time. A frame with no partner in every other stream is counted and dropped.

    Add a frame for each camera in `wanting`, then `pop`.

    Args:
        tolerance_s: The largest skew of a set.
        clock: The name of the clock that the frames' times are on.
    """

    def __init__(self, names: Sequence[str], losses: Losses, tolerance_s: float, clock: str) -> None:
        self._names, self._losses, self.tolerance_s, self._clock = names, losses, tolerance_s, clock
        self._heads: dict[str, Frame] = {}
        self._moment = 0
        self._numbers: dict[str, int] = {}  # as of the last set
        self._came: Counter[str] = Counter()  # frames since the last set
        self.unmatched = 0  # moments since the last set

    @property
    def wanting(self) -> list[str]:
        return [name for name in self._names if name not in self._heads]

    def add(self, name: str, frame: Frame) -> None:
        self._heads[name] = frame
        self._came[name] += 1

    def add_failed(self, name: str) -> None:
        """Count a damaged frame. Its time can't be trusted, so it joins nothing."""
        self._losses.failed[name] += 1
        self._came[name] += 1

    def discard(self) -> None:
        """Let go of the waiting frames, which the next set counts as lost."""
        self._heads.clear()

    def restart(self) -> None:
        """Let go of the waiting frames, and count nothing as lost before the next that comes."""
        self._heads, self._numbers, self._came, self.unmatched = {}, {}, Counter(), 0

    def forget(self, names: Sequence[str]) -> None:
        """Note that these cameras' frame numbers start again."""
        self._numbers = {name: number for name, number in self._numbers.items() if name not in names}
        self._heads = {name: frame for name, frame in self._heads.items() if name not in names}

    def pop(self) -> FrameSet | None:
        """Give the earliest moment's frames if every camera has one, or else drop them."""
        if self.wanting:
            return None
        times = {name: self._heads[name].time_s or 0.0 for name in self._names}
        earliest_s = min(times.values())
        due = {name: self._heads.pop(name) for name in self._names if times[name] - earliest_s <= self.tolerance_s}
        if self._heads:
            self.unmatched += 1
            self._losses.dropped += 1
            return None
        self._count_losses({name: frame.info.number or 0 for name, frame in due.items()})
        self._moment += 1
        return FrameSet(
            {name: frame.image for name, frame in due.items()},
            key=f"{self._moment - 1:06d}",
            info={name: frame.info for name, frame in due.items()},
            skew_s=max(times.values()) - earliest_s,
            clock=self._clock,
        )

    def _count_losses(self, numbers: dict[str, int]) -> None:
        # A gap in a camera's numbers also shows the moments that no camera delivered.
        gaps = [numbers[name] - last - 1 for name, last in self._numbers.items()]
        lost = max(self.unmatched, max(self._came.values()) - 1, *gaps)
        self._losses.dropped += lost - self.unmatched
        self._losses.missing += Counter({name: lost + 1 - self._came[name] for name in self._names})
        self._moment += lost
        self._numbers, self._came, self.unmatched = numbers, Counter(), 0

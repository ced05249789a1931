"""Webcams as a source of frame sets."""

import queue
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import cv2

from stereo.capture.frames import FrameSet
from stereo.capture.live import TIMEOUT_S, LiveSource, check_cameras, close_within
from stereo.capture.splitting import HALVES, check_split, split_frames
from stereo.capture.sync import Synchroniser
from stereo.capture.uvc.devices import UvcDevice, find_uvc, list_uvc
from stereo.capture.uvc.reader import UvcReader
from stereo.support.errors import CaptureError

MAX_LAG_S = 0.2


class UvcSource(LiveSource):
    """Webcams, chosen by serial or port. They run free, so each frame pairs with the other cameras' nearest.

    A reader that falls behind gets new frames, not old ones, and those passed over count as dropped.

    Args:
        ids: Each camera's serial or port by its name, as `stereo devices` lists them.
        split: "side-by-side" or "top-bottom", for one device that holds both views.
        size: The (width, height) of the device's whole image.
        max_skew_s: By default, a little over half the time between frames.
    """

    def __init__(
        self,
        ids: Mapping[str, str],
        *,
        split: str | None = None,
        size: tuple[int, int] | None = None,
        rate_hz: float | None = None,
        max_skew_s: float | None = None,
        timeout_s: float = TIMEOUT_S,
        list_devices: Callable[[], Sequence[UvcDevice]] = list_uvc,
        open_capture: Callable[[int, int], Any] = cv2.VideoCapture,
    ) -> None:
        check_split(split, len(ids))
        present = list_devices()
        check_cameras({name: find_uvc(name, camera_id, present).port for name, camera_id in ids.items()})
        self.names = HALVES if split else tuple(ids)
        self._split, self._timeout_s = split, timeout_s
        self._readers: dict[str, UvcReader] = {}

        def find(name: str) -> UvcDevice:
            return find_uvc(name, ids[name], list_devices())

        self._openers = {
            name: partial(UvcReader, name, partial(find, name), open_capture, self.losses, size=size, rate_hz=rate_hz)
            for name in ids
        }
        self._connect()
        self._period_s = 1 / min(reader.rate_hz for reader in self._readers.values())
        # Two free-running cameras can always be half a period apart. More can spread further.
        self._tolerance_s = max_skew_s or (1.1 - 1 / max(2, len(ids))) * self._period_s
        self._pairs = Synchroniser(list(ids), self.losses, self._tolerance_s, "host")

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        return self._settings

    def __iter__(self) -> Iterator[FrameSet]:
        self._pairs.restart()
        not_before = self._earliest_fresh()
        while True:
            frames = self._take(not_before)
            yield split_frames(frames, self._split) if self._split else frames
            if time.monotonic() - self._newest_s > MAX_LAG_S + self._period_s:
                self._pairs.discard()
                not_before = self._earliest_fresh()

    def reconnect(self) -> None:
        self.close()
        self._connect()
        self.losses.reconnects += 1

    def close(self) -> None:
        close_within({name: reader.close for name, reader in self._readers.items()}, self._timeout_s / 2)
        self._readers = {}

    def _connect(self) -> None:
        try:
            for name, open_reader in self._openers.items():
                self._readers[name] = open_reader()
        except BaseException:
            self.close()
            raise
        readers = list(self._readers.values()) * (2 if self._split else 1)
        self._settings = {name: reader.settings for name, reader in zip(self.names, readers, strict=True)}

    def _earliest_fresh(self) -> float:
        # A frame that arrives now was exposed up to a period ago.
        return time.monotonic() + self._period_s

    def _take(self, not_before: float) -> FrameSet:
        if not self._readers:
            raise CaptureError("The cameras are closed. Read them inside the `with` block.")
        deadline = time.monotonic() + self._timeout_s
        while (frames := self._pairs.pop()) is None:
            for name in self._pairs.wanting:
                try:
                    frame = self._readers[name].frames.get(timeout=max(0.0, deadline - time.monotonic()))
                except queue.Empty:
                    apart = f"The cameras' frames are more than {self._tolerance_s * 1000:.1f} ms apart."
                    trouble = apart if self._pairs.came[name] > 1 else self._readers[name].trouble
                    raise CaptureError(f"No frame set came in {self._timeout_s:g} s. {trouble}") from None
                if frame.time_s is not None and frame.time_s >= not_before:
                    self._newest_s = frame.time_s
                    self._pairs.add(name, frame)
        return frames

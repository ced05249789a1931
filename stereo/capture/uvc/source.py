"""Webcams as a source of frame sets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import cv2

from stereo.capture.frames import FrameSet
from stereo.capture.free_running import FreeRunning, Inbox
from stereo.capture.live import TIMEOUT_S, LiveSource, check_cameras, close_within
from stereo.capture.splitting import HALVES, check_split, split_frames
from stereo.capture.uvc.devices import UvcDevice, find_uvc, list_uvc
from stereo.capture.uvc.reader import UvcReader
from stereo.support.errors import CaptureError


class UvcSource(LiveSource):
    """Webcams, chosen by serial or port. They run free, so each frame pairs with the other cameras' nearest.

    A reader that falls behind gets new frames, not old ones, and those passed over count as dropped.

    Args:
        ids: Each camera's serial or port by its name, as `stereo devices` lists them.
        split: "side-by-side" or "top-bottom", for one device that holds both views.
        size: The (width, height) of the device's whole image.
        max_skew_s: Drop sets exposed further apart. Two cameras are otherwise within 3/4 of a frame's time.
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

        inboxes = {name: Inbox() for name in ids}
        self._openers = {
            name: partial(
                UvcReader,
                name,
                partial(find, name),
                open_capture,
                inboxes[name],
                self.losses,
                size=size,
                rate_hz=rate_hz,
            )
            for name in ids
        }
        self._connect()
        period_s = 1 / min(reader.rate_hz for reader in self._readers.values())
        self._stream = FreeRunning(inboxes, self.losses, period_s, max_skew_s, "host")

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        return self._settings

    def __iter__(self) -> Iterator[FrameSet]:
        self._stream.discard()
        while self._readers:
            frames = self._stream.take(self._timeout_s).replace(origin=self.origin)
            yield split_frames(frames, self._split) if self._split else frames
        raise CaptureError("The cameras are closed. Read them inside the `with` block.")

    def reconnect(self) -> None:
        self.close()
        self._connect()
        self._stream.discard()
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

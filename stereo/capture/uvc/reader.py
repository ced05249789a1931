"""One webcam, read without pause so that its driver never holds old frames."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

import cv2

from stereo.capture.frames import FrameInfo
from stereo.capture.free_running import Inbox
from stereo.capture.source import Losses
from stereo.capture.sync import Frame
from stereo.capture.uvc.devices import UvcDevice
from stereo.support.errors import CaptureError

log = logging.getLogger(__name__)

DRIVER_QUEUE_S = 1.0
RETRY_S = 0.2
_MJPG = cv2.VideoWriter.fourcc(*"MJPG")


class UvcReader:
    """Moves a camera's frames to an inbox, and reopens it if it is unplugged."""

    def __init__(
        self,
        name: str,
        find: Callable[[], UvcDevice],
        open_capture: Callable[[int, int], Any],
        inbox: Inbox,
        losses: Losses,
        *,
        size: tuple[int, int] | None,
        rate_hz: float | None,
    ) -> None:
        self._name, self._find, self._open_capture, self._losses = name, find, open_capture, losses
        self._size, self._asked_rate_hz = size, rate_hz
        self._inbox = inbox
        inbox.trouble = f"Camera {name!r} sends no frame. Cameras on one USB hub may need a lower --resolution."
        self._closing = threading.Event()
        self._number = -1
        self._open()
        self._thread = threading.Thread(target=self._run, name=f"uvc-{name}", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _open(self) -> None:
        self._device = self._find()
        self._capture = self._open_capture(self._device.index, self._device.backend)
        try:
            self._configure(f"Camera {self._name!r} ({self._device.summary.id})")
        except CaptureError:
            self._capture.release()
            raise

    def _configure(self, label: str) -> None:
        capture = self._capture
        if capture.isOpened():
            # Uncompressed, two cameras rarely fit one USB 2 bus, and large sizes are slow.
            capture.set(cv2.CAP_PROP_FOURCC, _MJPG)
            capture.set(cv2.CAP_PROP_AUTOFOCUS, 0)  # Refocusing changes the focal length.
            if self._size:
                capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._size[0])
                capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._size[1])
            if self._asked_rate_hz:
                capture.set(cv2.CAP_PROP_FPS, self._asked_rate_hz)
            # Linux offers sizes and rates for the format set before them. DirectShow forgets it at each of them.
            capture.set(cv2.CAP_PROP_FOURCC, _MJPG)
        found, image = capture.read()
        if not found:
            raise CaptureError(
                f"{label} gives no image. It is busy in another program, its USB bus is full, or you may not use it."
            )
        size = image.shape[1], image.shape[0]
        if size != (self._size or size):
            raise CaptureError(f"{label} doesn't offer that resolution. The nearest is {size[0]}x{size[1]}.")
        self._size = size
        self.rate_hz = max(0.0, capture.get(cv2.CAP_PROP_FPS)) or self._asked_rate_hz or 30.0
        if self._asked_rate_hz and abs(self.rate_hz / self._asked_rate_hz - 1) > 0.02:
            raise CaptureError(f"{label} doesn't offer that rate. The nearest is {self.rate_hz:g} frames a second.")
        device = self._device.summary
        self.settings = {"model": device.model, "id": device.id, "size": list(size), "rate_hz": self.rate_hz}

    def _run(self) -> None:
        while not self._closing.is_set():
            found, image = self._capture.read()
            if found:
                self._keep(image)
            else:
                self._reopen()
        self._capture.release()

    def _keep(self, image: Any) -> None:
        now = time.perf_counter()
        # Linux stamps each buffer on this same clock. Elsewhere, arrival is all that is known.
        stamp_s = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        stamped = 0 <= now - stamp_s < DRIVER_QUEUE_S
        self._number += 1
        info = FrameInfo(serial=self._device.serial, number=self._number, host_time_s=time.time(), bit_depth=8)
        self._inbox.put(Frame(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), info, stamp_s if stamped else now))

    def _reopen(self) -> None:
        log.warning("Camera %r stopped sending. Reconnecting.", self._name)
        self._capture.release()
        lost_at = time.perf_counter()
        while not self._closing.wait(RETRY_S):
            try:
                self._open()
            except CaptureError as error:
                self._inbox.trouble = str(error)
            else:
                self._number += round((time.perf_counter() - lost_at) * self.rate_hz)
                self._losses.reconnects += 1
                return

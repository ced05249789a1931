"""Empty a free-running camera as its frames come."""

import math
import threading
import time
from dataclasses import replace

from stereo.capture.free_running import Inbox
from stereo.capture.genicam.camera import Camera, CameraLostError
from stereo.capture.live import POLL_S


class Pump:
    """Moves a camera's frames to an inbox. Those of a camera without a clock are timed by their arrival."""

    def __init__(self, camera: Camera, inbox: Inbox) -> None:
        self._camera, self._inbox = camera, inbox
        inbox.trouble = f"{camera.label} sends no frame. Check its cable and, for GigE, the firewall and packet size."
        self._period_s, self._last = 1 / camera.top_rate_hz, (0, math.inf)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"camera-{camera.name}", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop, and close the camera."""
        self._closing.set()
        self._thread.join()
        self._camera.close()

    def _arrival_s(self, number: int) -> float:
        """A frame came between the last look in vain and now. If that is long, the camera's pace tells when."""
        now, (last_number, last_s) = time.perf_counter(), self._last
        due_s = last_s + (number - last_number) * max(self._period_s, self._inbox.period_s)
        self._last = number, min(now, max(due_s, self._camera.empty_at or now))
        return self._last[1]

    def _run(self) -> None:
        camera = self._camera
        try:
            while not self._closing.is_set():
                if (shot := camera.grab(POLL_S)) is None:
                    continue
                arrived_s = self._arrival_s(shot.number)
                if shot.fault:
                    self._inbox.trouble = shot.fault
                    self._inbox.put(None)
                else:
                    frame = camera.develop(shot)
                    self._inbox.put(replace(frame, time_s=frame.time_s or arrived_s))
                camera.check_present()
        except CameraLostError as error:
            self._inbox.put(error)

"""Frame sets that something else triggers, paired by the cameras' timestamps."""

import time
from collections.abc import Mapping

from stereo.capture.frames import FrameSet
from stereo.capture.genicam.camera import Camera
from stereo.capture.genicam.triggers import Trigger
from stereo.capture.source import Losses
from stereo.capture.sync import Synchroniser
from stereo.support.errors import CaptureError


class Streaming:
    """Counts alone can't pair these frames: a camera that misses a pulse leaves no gap in its ids."""

    def __init__(self, cameras: Mapping[str, Camera], trigger: Trigger, losses: Losses, max_skew_s: float) -> None:
        self._cameras, self._trigger = cameras, trigger
        top_rate_hz = min(camera.top_rate_hz for camera in cameras.values())
        # Under half the shortest time between frames, a neighbour can't pass for the partner.
        self._tolerance_s = min(max_skew_s, 0.4 / top_rate_hz)
        self.pairs = Synchroniser(list(cameras), losses, self._tolerance_s, "device")

    def take(self, timeout_s: float) -> FrameSet:
        deadline = time.perf_counter() + timeout_s
        troubles = {
            name: f"{camera.label} sends no frame. {self._trigger.why_silent(first=False)}"
            for name, camera in self._cameras.items()
        }
        while (frames := self.pairs.pop()) is None:
            for name in self.pairs.wanting:
                camera, left_s = self._cameras[name], deadline - time.perf_counter()
                if left_s < 0 or (shot := camera.grab(left_s)) is None:
                    apart = f"The frames are over {self._tolerance_s * 1000:g} ms apart. Give all the same pulses."
                    trouble = apart if self.pairs.unmatched > 1 else troubles[name]
                    raise CaptureError(f"No frame set came in {timeout_s:g} s. {trouble}")
                if shot.fault:
                    self.pairs.add_failed(name)
                    troubles[name] = shot.fault
                    continue
                frame = camera.develop(shot)
                if frame.time_s is None and len(self._cameras) > 1:
                    raise CaptureError(
                        f"{camera.label} has no readable clock, so a missed pulse would shift every later pair "
                        "unnoticed. Let the first camera trigger the others, as in leader:Line2:Line1."
                    )
                self.pairs.add(name, frame)
        return frames

    def discard(self) -> None:
        """Let go of every frame taken so far."""
        self.pairs.restart()
        for camera in self._cameras.values():
            camera.arm()

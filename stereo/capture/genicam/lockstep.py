"""Frame sets that we trigger ourselves.

Only one trigger is ever under way, so a frame can belong to no other. Ids and timestamps then check that.
"""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from stereo.capture.frames import FrameSet
from stereo.capture.genicam.camera import Camera, Shot
from stereo.capture.genicam.configuring import drive_by_command
from stereo.capture.genicam.triggers import Trigger
from stereo.capture.source import Losses
from stereo.support.errors import CaptureError

log = logging.getLogger(__name__)

CLOCK_MARGIN_S = 0.005
PROJECTOR_SETTLING_S = 0.01


class SetLostError(CaptureError):
    """One set failed, and the next may not."""


@dataclass(frozen=True)
class _Firing:
    at: float
    skew_s: float | None


class Lockstep:
    """Fires a trigger, and gathers one frame from each camera.

    Args:
        wait_s: How long a frame may take after its exposure, before it counts as lost.
        arming_s: How long a camera may take to become ready for a trigger.
        projector: The first camera's output line that switches a pattern projector on.
    """

    def __init__(
        self,
        cameras: Sequence[Camera],
        trigger: Trigger,
        losses: Losses,
        *,
        wait_s: float,
        arming_s: float,
        max_skew_s: float,
        projector: str | None,
    ) -> None:
        self._cameras, self._trigger, self._losses = cameras, trigger, losses
        self._wait_s = wait_s + max(camera.exposure_s for camera in cameras)
        self._arming_s, self._max_skew_s, self._projector = arming_s, max_skew_s, projector
        self._firing: _Firing | None = None
        self._askers = ThreadPoolExecutor(len(cameras), "camera-ready")
        if projector:
            with cameras[0].talking():
                drive_by_command(cameras[0].nodes, projector)

    def take(self, key: str, *, fire_ahead: bool = False) -> FrameSet:
        """Give the next set, or raise `SetLostError`.

        Args:
            fire_ahead: Trigger the set after it as soon as possible, so that exposing and copying overlap.
        """
        if self._projector is None:
            return self._expose(key, fire_ahead)
        plain = self._expose(key)
        try:
            self._light(True)
            plain.pattern = self._expose(key)
        finally:
            self._light(False)
        return plain

    def discard(self) -> None:
        """Let go of a set that was triggered ahead."""
        if self._firing is not None:
            self._firing = None
            if not all(camera.grab(self._wait_s) for camera in self._cameras):
                self._restart()

    def _restart(self) -> None:
        """Flush frames that may still be on their way, which must never answer the next trigger."""
        # All cameras, because an emulated one rewinds the images that it plays.
        for camera in self._cameras:
            camera.arm()

    def _light(self, on: bool) -> None:
        with self._cameras[0].talking():
            self._cameras[0].nodes.set("UserOutputValue", on)
        time.sleep(PROJECTOR_SETTLING_S)

    def _fire(self) -> _Firing:
        # Each question is a round trip to the camera, so all are asked at once.
        answers = [self._askers.submit(camera.is_ready, self._arming_s) for camera in self._cameras]
        wait(answers)
        for camera, is_ready in zip(self._cameras, answers, strict=True):
            if not is_ready.result():
                self._restart()
                raise SetLostError(f"{camera.label} is not ready for a trigger after {self._arming_s:g} s.")
        for camera in self._cameras:
            while camera.grab(0) is not None:
                log.warning("%s took a frame unasked, which was discarded. Check its trigger line.", camera.label)
        at = time.perf_counter()
        return _Firing(at, self._trigger.fire(self._cameras))

    def _expose(self, key: str, fire_ahead: bool = False) -> FrameSet:
        firing, self._firing = self._firing or self._fire(), None
        shots = self._gather(firing)
        if fire_ahead:
            self._firing = self._fire()
        frames = {camera.name: camera.develop(shot) for camera, shot in zip(self._cameras, shots, strict=True)}
        shared = self._trigger.shared_clock
        stamps = [frame.info.device_time_s if shared else frame.time_s for frame in frames.values()]
        times = [stamp for stamp in stamps if stamp is not None]
        skew_s, clock = firing.skew_s, None if firing.skew_s is None else "host"
        if len(times) == len(frames):
            skew_s, clock = max(times) - min(times), shared or "device"
        if skew_s is not None and skew_s > self._max_skew_s:
            raise SetLostError(
                f"The cameras exposed {skew_s * 1000:.1f} ms apart, and {self._max_skew_s * 1000:g} ms is allowed. "
                "Use a tighter trigger, or allow more with --max-skew (max_skew_s in Python)."
            )
        images = {name: frame.image for name, frame in frames.items()}
        info = {name: frame.info for name, frame in frames.items()}
        return FrameSet(images, key=key, info=info, skew_s=skew_s, clock=clock)

    def _gather(self, firing: _Firing) -> list[Shot]:
        deadline = time.perf_counter() + self._wait_s
        shots, troubles, in_doubt = [], [], False
        for camera in self._cameras:
            camera.check_present()
        for camera in self._cameras:
            shot = self._answer(camera, firing, deadline)
            if shot is None or shot.skipped:
                self._losses.missing[camera.name] += 1
                in_doubt = True
                why = self._trigger.why_silent(first=camera is self._cameras[0])
                troubles.append(f"{camera.label} " + ("took frames unasked." if shot else f"sends no frame. {why}"))
            elif shot.fault:
                self._losses.failed[camera.name] += 1
                troubles.append(shot.fault)
            else:
                shots.append(shot)
        if in_doubt:
            self._restart()
        if troubles:
            raise SetLostError(troubles[0])
        return shots

    def _answer(self, camera: Camera, firing: _Firing, deadline: float) -> Shot | None:
        while shot := camera.grab(deadline - time.perf_counter()):
            exposed_at = None if shot.fault else camera.exposed_at(shot)
            if exposed_at is None or exposed_at > firing.at - CLOCK_MARGIN_S:
                return shot
        return None

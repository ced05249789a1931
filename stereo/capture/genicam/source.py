"""A rig of GenICam cameras as a source of frame sets."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from stereo.capture.frames import FrameSet
from stereo.capture.free_running import FreeRunning, Inbox
from stereo.capture.genicam.bandwidth import share_links
from stereo.capture.genicam.camera import Camera, CameraLostError, Found
from stereo.capture.genicam.lockstep import Lockstep, SetLostError
from stereo.capture.genicam.pump import Pump
from stereo.capture.genicam.streaming import Streaming
from stereo.capture.genicam.triggers import PTP_TIMEOUT_S, LineTrigger, NoTrigger, has_software_trigger, parse_trigger
from stereo.capture.live import TIMEOUT_S, LiveSource, check_cameras, close_within
from stereo.capture.settings import CameraSettings
from stereo.support.errors import CaptureError, InputError

log = logging.getLogger(__name__)

ATTEMPTS = 3
FRAME_WAIT_S = 1.0
QUICK_READER_S = 0.05
RETRY_S = 0.2


class GenicamSource(LiveSource):
    """Cameras that are chosen by serial and triggered together. `BaslerSource` describes the arguments.

    Args:
        open_camera: Opens a camera by its name and serial, through some transport.
        trigger: None is "software" if every camera has that, or else "free".
    """

    reconnects_singly = True

    def __init__(
        self,
        open_camera: Callable[[str, str, Found], Camera],
        serials: Mapping[str, str],
        settings: CameraSettings | Mapping[str, CameraSettings] | None = None,
        *,
        trigger: str | None,
        rate_hz: float | None = None,
        projector: str | None = None,
        max_skew_s: float | None = None,
        link_gbps: float | None = None,
        timeout_s: float = TIMEOUT_S,
        ptp_timeout_s: float = PTP_TIMEOUT_S,
        reconnect: bool = True,
    ) -> None:
        self._serials = {name: str(serial) for name, serial in serials.items()}
        check_cameras(self._serials)
        self.names = tuple(serials)
        self._asked = (
            settings if isinstance(settings, Mapping) else dict.fromkeys(serials, settings or CameraSettings())
        )
        self._open_camera = open_camera
        self._trigger = parse_trigger(trigger or "software", rate_hz, ptp_timeout_s)
        self._may_run_free = trigger is None and not projector
        if strangers := [name for name in self._asked if name not in serials]:
            raise InputError(f"There are settings for {strangers[0]!r}, but the cameras are {', '.join(serials)}.")
        if max_skew_s is not None and not max_skew_s > 0:
            raise InputError(f"The largest skew must be a positive time, not {max_skew_s} s.")
        if not all(limit is None or 0 < limit < math.inf for limit in (rate_hz, link_gbps, timeout_s)):
            raise InputError("The rate, the link's speed and the timeout must be positive numbers.")
        if projector and not self._trigger.ours:
            raise InputError("A projector needs two triggers a set. Trigger by software, a leader or PTP.")
        self._rate_hz, self._projector, self._link_gbps = rate_hz, projector, link_gbps
        self._max_skew_s = max_skew_s
        self._timeout_s, self._reconnects = timeout_s, reconnect
        self.cameras: dict[str, Camera] = {}
        self._found = {name: Found() for name in self.names}
        self._settings: dict[str, dict[str, Any]] = {}
        self._streaming: Streaming | FreeRunning | None = None
        self._inboxes = {name: Inbox() for name in self.names}
        self._pumps: dict[str, Pump] = {}
        self._triggers = 0
        self._unread = True
        try:
            self._connect(self.names)
        except BaseException:
            self.close()
            raise

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        return self._settings

    def __iter__(self) -> Iterator[FrameSet]:
        # The first reader gets every pulse since the cameras were armed. Later ones start from now.
        fresh, self._unread = not self._unread, False
        due_at, reader_s, late = time.perf_counter(), math.inf, 0
        while True:
            if self._rate_hz and self._trigger.ours:
                early_s = due_at - time.perf_counter()
                time.sleep(max(0.0, early_s))
                due_at = max(due_at + 1 / self._rate_hz, time.perf_counter())
                late += early_s < -0.1 / self._rate_hz
                if late == 10:
                    late += 1
                    log.warning("The cameras or their reader can't keep up with %g sets a second.", self._rate_hz)
            # A set triggered ahead for a slow reader would be stale by the time it is read.
            frames = self._take(fresh=fresh, fire_ahead=not self._rate_hz and reader_s < QUICK_READER_S)
            fresh, yielded_at = False, time.perf_counter()
            yield frames.replace(origin=self.origin)
            reader_s = time.perf_counter() - yielded_at

    def from_now(self) -> Iterator[FrameSet]:
        self._unread = False
        return iter(self)

    def reconnect(self, names: Sequence[str] | None = None) -> None:
        """Close cameras, find them again by serial, and restore their settings."""
        names = names if names and self.reconnects_singly else self.names
        deadline = time.perf_counter() + self._timeout_s
        while True:
            self._disconnect(names)
            try:
                self._connect(names)
                break
            except CaptureError as error:
                if time.perf_counter() > deadline:
                    self.close()
                    raise CaptureError(f"Gave up reconnecting after {self._timeout_s:g} s. {error}") from error
                time.sleep(RETRY_S)
        if self._streaming:
            self._streaming.pairs.forget(names)
        self.losses.reconnects += 1

    def close(self) -> None:
        self._disconnect(self.names)

    def _take(self, *, fresh: bool, fire_ahead: bool) -> FrameSet:
        if not self.cameras:
            raise CaptureError("The cameras are closed. Read them inside the `with` block.")
        deadline, attempts = time.perf_counter() + self._timeout_s, 0
        while True:
            try:
                if fresh:
                    fresh = False
                    (self._streaming or self._lockstep).discard()
                if self._streaming:
                    return self._streaming.take(self._timeout_s)
                self._triggers += 1
                return self._lockstep.take(f"{self._triggers - 1:06d}", fire_ahead=fire_ahead)
            except (SetLostError, CameraLostError) as error:
                attempts += 1
                self.losses.dropped += self._streaming is None  # A stream counts its own.
                if attempts >= ATTEMPTS and time.perf_counter() > deadline:
                    raise CaptureError(f"No frame set came in {self._timeout_s:g} s. {error}") from error
                if isinstance(error, CameraLostError):
                    self._recover(error)

    def _recover(self, error: CameraLostError) -> None:
        if self._streaming is None:
            self.losses.missing[error.name] += 1
        if not self._reconnects:
            raise error
        log.warning("%s Reconnecting.", error)
        # In a stream the other cameras stay armed, so that their ids count the pulses meanwhile.
        self.reconnect([error.name] if self._streaming else self.names)

    def _connect(self, names: Sequence[str]) -> None:
        for name in names:
            camera = self.cameras[name] = self._open_camera(name, self._serials[name], self._found[name])
            camera.configure(self._asked.get(name, CameraSettings()))
        rig, opened = [self.cameras[name] for name in self.names], [self.cameras[name] for name in names]
        if self._may_run_free and (lacking := [camera for camera in rig if not has_software_trigger(camera)]):
            log.warning("%s has no trigger, so the cameras run free. Keep the scene still.", lacking[0].label)
            self._trigger = NoTrigger(self._rate_hz)
        self._may_run_free = False
        for camera in opened:
            with camera.talking():
                self._trigger.configure(camera, first=camera is rig[0])
        self._trigger.prepare(rig)
        transfer_s = share_links(rig, self._rate_hz and self._rate_hz * (2 if self._projector else 1), self._link_gbps)
        for camera in opened:
            self._settings[camera.name] = camera.read_settings()
            camera.follow_clock()
            if isinstance(self._trigger, LineTrigger):
                camera.reserve_buffers()
        if self._trigger.ours:
            self._lockstep = Lockstep(
                rig,
                self._trigger,
                self.losses,
                wait_s=min(FRAME_WAIT_S, self._timeout_s / ATTEMPTS) + 2 * transfer_s,
                arming_s=self._timeout_s / ATTEMPTS,
                max_skew_s=self._max_skew_s or self._trigger.max_skew_s,
                projector=self._projector,
            )
        elif self._streaming is None:
            self._streaming = self._new_stream(rig)
        for camera in opened:
            camera.arm()
            if isinstance(self._trigger, NoTrigger):
                self._pumps[camera.name] = Pump(camera, self._inboxes[camera.name])

    def _new_stream(self, rig: Sequence[Camera]) -> Streaming | FreeRunning:
        if not isinstance(self._trigger, NoTrigger):
            return Streaming(self.cameras, self._trigger, self.losses, self._max_skew_s or self._trigger.max_skew_s)
        period_s = 1 / min(camera.top_rate_hz for camera in rig)
        clock = "device" if all(camera.clock for camera in rig) else "host"
        return FreeRunning(self._inboxes, self.losses, period_s, self._max_skew_s, clock)

    def _disconnect(self, names: Sequence[str]) -> None:
        cameras = {name: self.cameras.pop(name) for name in names if name in self.cameras}
        closers = {name: (self._pumps.pop(name, None) or camera).close for name, camera in cameras.items()}
        close_within(closers, self._timeout_s / 2)

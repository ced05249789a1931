"""One open camera."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import cv2
from pypylon import genicam, pylon

from stereo.capture.basler import configuring
from stereo.capture.basler.bus import Bus, cause
from stereo.capture.basler.nodes import Nodes
from stereo.capture.basler.pixels import PixelFormat
from stereo.capture.frames import FrameInfo
from stereo.capture.live import POLL_S
from stereo.capture.settings import CameraSettings
from stereo.capture.sync import DeviceClock, Frame, FrameCounter
from stereo.support.errors import CaptureError

BUFFER_BYTES = 256 * 2**20
GIGE_BLOCK_IDS = 65_535  # They run from 1, and 0 means none.
_NO_BLOCK_ID = 2**64 - 1
_DAMAGE_REMEDY = "For GigE, use jumbo packets or a lower rate. For USB, try a shorter cable or a port of its own."
_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}


class CameraLostError(CaptureError):
    """A camera was unplugged, or stopped answering."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


@dataclass(frozen=True)
class Shot:
    """A frame that still lies in pylon's buffer."""

    grabbed: Any
    number: int
    skipped: int  # frames that the camera sent before it, and that never came
    ticks: int | None
    arrived_at: float
    fault: str | None


class BaslerCamera:
    """A camera that is left as it was found when it closes.

    Attributes:
        device: pypylon's `InstantCamera`.
        found_as: Its settings when it was first opened. A reconnected camera gets them back, then ours.
    """

    def __init__(self, bus: Bus, name: str, serial: str, found_as: str | None = None) -> None:
        self.name, self.serial, self.label = name, serial, f"Camera {name!r} ({serial})"
        self._bus = bus
        self.device = bus.open(name, serial)
        self.nodes = Nodes(self.device.GetNodeMap(), self.label)
        self.found_as = found_as
        self.clock: DeviceClock | None = None
        self._counter = FrameCounter(GIGE_BLOCK_IDS)

    @contextmanager
    def talking(self) -> Iterator[None]:
        """Report pylon's errors as the loss of this camera. A GigE camera times out before pylon sees it gone."""
        try:
            yield
        except genicam.GenericException as error:
            raise CameraLostError(self.name, f"{self.label} stopped answering: {cause(error)}.") from error

    def configure(self, settings: CameraSettings) -> None:
        with self.talking():
            if self.found_as is None:
                self.found_as = self._bus.save_features(self.device)
            else:
                self._bus.load_features(self.device, self.found_as)
            if settings.pfs is not None:
                self._load_pfs(settings)
            # Triggers set the pace. A limit left in the camera would make it ignore some.
            self.nodes.set_if_present("AcquisitionFrameRateEnable", False)
            configuring.apply_settings(self.nodes, settings)
            self.nodes.set_if_present("AcquisitionMode", "Continuous")
            self._mirrored = configuring.take_over_mirroring(self.nodes)
            self._readout = configuring.read_readout(self.nodes, self._mirrored)
            self._format = PixelFormat.named(self.nodes.get("PixelFormat"), self.label)
            self._is_gige = self.device.IsGigE()
            self._can_tell_ready = self.device.CanWaitForFrameTriggerReady()
            self.exposure_s = self.nodes.get("ExposureTime", 0) / 1e6

    def _load_pfs(self, settings: CameraSettings) -> None:
        try:
            self._bus.load_features(self.device, configuring.read_pfs(settings.pfs or ""))
        except genicam.GenericException as error:
            raise CaptureError(
                f"{self.label} refuses {settings.pfs}: {cause(error)}. Save the file from a camera of the same model."
            ) from error

    def read_settings(self) -> dict[str, Any]:
        with self.talking():
            return {"serial": self.serial, **configuring.read_settings(self.nodes), "mirrored": list(self._mirrored)}

    @property
    def tick_hz(self) -> int:
        """Older GigE cameras tick at 125 MHz, or 1 GHz under PTP, and say so. USB cameras count nanoseconds."""
        return self.nodes.get("GevTimestampTickFrequency", 10**9)

    @property
    def top_rate_hz(self) -> float:
        """The most frames a second that the present settings allow."""
        with self.talking():
            return self.nodes.get("BslResultingAcquisitionFrameRate") or 1.0

    def latch_ticks(self) -> int:
        self.nodes.run("TimestampLatch")
        return self.nodes.get("TimestampLatchValue")

    def follow_clock(self) -> None:
        """Start comparing the camera's clock with the host's, if it can be read."""
        with self.talking():
            if self.nodes.has("TimestampLatch"):
                period = self.nodes.find("TimestampLatchValue").GetMax() + 1
                self.clock = DeviceClock(self.latch_ticks, self.tick_hz, period)

    def reserve_buffers(self) -> None:
        """Let pylon hold a burst of frames, for triggers that come whether or not we are ready."""
        with self.talking():
            self.device.MaxNumBuffer.SetValue(max(10, min(256, BUFFER_BYTES // self.nodes.get("PayloadSize"))))

    def arm(self) -> None:
        """Throw away any frame on its way, and wait for triggers afresh."""
        with self.talking():
            self.device.StopGrabbing()
            self.device.StartGrabbing(pylon.GrabStrategy_OneByOne)
        self._counter.expect_any_id()

    def is_ready(self, timeout_s: float) -> bool:
        """Wait until a trigger would be acted on. A camera silently ignores one that comes sooner."""
        deadline = time.perf_counter() + timeout_s
        with self.talking():
            while self._can_tell_ready and not self.device.WaitForFrameTriggerReady(
                round(POLL_S * 1000), pylon.TimeoutHandling_Return
            ):
                self.check_present()
                if time.perf_counter() > deadline:
                    return False
        return True

    def trigger(self) -> None:
        with self.talking():
            self.device.ExecuteSoftwareTrigger()

    def grab(self, timeout_s: float) -> Shot | None:
        """Take the oldest waiting frame, or None if none comes in time."""
        deadline = time.perf_counter() + timeout_s
        with self.talking():
            while True:
                wait_ms = round(1000 * min(POLL_S, max(0.0, deadline - time.perf_counter())))
                grabbed = self.device.RetrieveResult(wait_ms, pylon.TimeoutHandling_Return)
                if grabbed.IsValid():
                    return self._shot(grabbed)
                if wait_ms:
                    self.check_present()
                if time.perf_counter() >= deadline:
                    return None

    def _shot(self, grabbed: Any) -> Shot:
        block_id = grabbed.GetBlockID()
        known = block_id != _NO_BLOCK_ID and not (self._is_gige and block_id == 0)
        skipped = self._counter.advance(block_id if known else None)
        # A failed buffer's pixels can still be read, and are partly those of an earlier frame.
        fault = None
        if not grabbed.GrabSucceeded():
            why = grabbed.GetErrorDescription().split(". ")[0].rstrip(".")
            fault = f"{self.label} sends damaged frames: {why}. {_DAMAGE_REMEDY}"
        return Shot(grabbed, self._counter.number, skipped, grabbed.GetTimeStamp() or None, time.time(), fault)

    def exposed_at(self, shot: Shot) -> float | None:
        """When the exposure began, by `time.perf_counter`, if the camera can tell."""
        with self.talking():
            return self.clock.host_s(shot.ticks) if self.clock and shot.ticks else None

    def develop(self, shot: Shot) -> Frame:
        with self.talking():
            image = self._format.decode(shot.grabbed)
        shot.grabbed.Release()
        info = FrameInfo(
            serial=self.serial,
            number=shot.number,
            device_time_s=self.clock.device_s(shot.ticks) if self.clock and shot.ticks else None,
            host_time_s=shot.arrived_at,
            bit_depth=self._format.bit_depth,
            readout=self._readout,
        )
        flip = _FLIP_CODES.get(self._mirrored)
        return Frame(image if flip is None else cv2.flip(image, flip), info, self.exposed_at(shot))

    def close(self) -> None:
        with suppress(genicam.GenericException):
            self.device.StopGrabbing()
            if self.found_as is not None and not self.device.IsCameraDeviceRemoved():
                self._bus.load_features(self.device, self.found_as)
        with suppress(genicam.GenericException):
            self.device.DestroyDevice()

    def check_present(self) -> None:
        """Raise if the camera is gone. Asking can take a millisecond, so ask while waiting anyway."""
        if self.device.IsCameraDeviceRemoved():
            raise CameraLostError(self.name, f"{self.label} was unplugged, or lost its power or link.")

"""One open camera."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

import cv2

from stereo.capture import linux_usb
from stereo.capture.frames import FrameInfo
from stereo.capture.genicam import configuring
from stereo.capture.genicam.nodes import Changes, Nodes, Parameter, cause
from stereo.capture.genicam.pixels import PixelFormat
from stereo.capture.live import POLL_S
from stereo.capture.settings import CameraSettings
from stereo.capture.sync import DeviceClock, Frame, FrameCounter
from stereo.formats.images import Image
from stereo.support.errors import CaptureError
from stereo.support.files import PathLike

BUFFERS, MAX_BUFFERS = 10, 256
BUFFER_BYTES = 256 * 2**20
GIGE_BLOCK_IDS = 65_535  # They run from 1, and 0 means none.
_DAMAGE_REMEDY = "For GigE, use jumbo packets or a lower rate. For USB, try a shorter cable or a port of its own."
_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}


class CameraLostError(CaptureError):
    """A camera was unplugged, or stopped answering."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


@dataclass
class Found:
    """How a camera was when it was first opened. It outlasts a reconnection.

    Attributes:
        features: Its settings, in the transport's own form.
        changes: What we changed since. That covers what saved settings leave out, such as PTP.
    """

    features: Any = None
    changes: Changes = field(default_factory=list)


@dataclass(frozen=True)
class Delivery:
    """A buffer, as the transport hands it over."""

    buffer: Any
    frame_id: int | None = None
    ticks: int | None = None
    damage: str | None = None


@dataclass(frozen=True)
class Shot:
    """A frame that still lies in the transport's buffer."""

    buffer: Any
    number: int
    skipped: int  # frames that the camera sent before it, and that never came
    ticks: int | None
    arrived_at: float
    fault: str | None


class Camera(ABC):
    """A camera that is left as it was found when it closes. Each transport fills in the abstract methods.

    Attributes:
        empty_at: When the transport was last seen to hold no frame, by `time.perf_counter`, if it is polled.
        port: The computer's network port that a GigE camera is on. None for any other camera.
    """

    errors: ClassVar[tuple[type[Exception], ...]]  # what the transport's library raises
    port: str | None
    is_usb: bool
    empty_at: float | None = None

    def __init__(self, name: str, serial: str, found: Found) -> None:
        self.name, self.serial, self.label = name, serial, f"Camera {name!r} ({serial})"
        self.nodes = Nodes(self._parameter, self.label, found.changes)
        self.clock: DeviceClock | None = None
        self._found = found
        self._counter = FrameCounter(GIGE_BLOCK_IDS)
        self._buffers, self._payload_bytes = BUFFERS, 0

    @abstractmethod
    def _parameter(self, name: str) -> Parameter | None: ...

    @abstractmethod
    def _save_features(self) -> Any: ...

    @abstractmethod
    def _load_features(self, features: Any) -> None: ...

    @abstractmethod
    def _load_pfs(self, path: PathLike) -> None: ...

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _stop(self) -> None: ...

    @abstractmethod
    def _wait_until_ready(self, timeout_s: float) -> bool: ...

    @abstractmethod
    def _trigger(self) -> None: ...

    @abstractmethod
    def _retrieve(self, timeout_ms: int) -> Delivery | None: ...

    @abstractmethod
    def _image(self, buffer: Any) -> Image:
        """Give a delivery's pixels as RGB or grey, in an array that the camera won't fill again."""

    @abstractmethod
    def _is_removed(self) -> bool: ...

    @abstractmethod
    def _release(self) -> None: ...

    @abstractmethod
    def schedule_action(self, device_key: int, group_key: int, mask: int, at_ns: int) -> None:
        """Broadcast an action command on this camera's network port."""

    def allow_transfer(self, seconds: float) -> None:  # noqa: B027
        """Tell the transport how long a frame's packets may take."""

    def _pixel_format(self, name: str) -> PixelFormat:
        return PixelFormat.named(name, self.label)

    @contextmanager
    def talking(self) -> Iterator[None]:
        """Report the library's errors as the loss of this camera. A GigE camera times out before it is seen gone."""
        try:
            yield
        except self.errors as error:
            message = f"{self.label} stopped answering: {cause(error)}. {self._usb_advice()}"
            raise CameraLostError(self.name, message.strip()) from error

    def _usb_advice(self) -> str:
        return linux_usb.memory_advice(self._buffers * self._payload_bytes) if self.is_usb else ""

    def configure(self, settings: CameraSettings) -> None:
        with self.talking():
            if self._found.features is None:
                self._found.features = self._save_features()
            else:
                self._load_features(self._found.features)
            if settings.pfs is not None:
                self._load_pfs(settings.pfs)
            configuring.apply_settings(self.nodes, settings)
            self._mirrored = configuring.take_over_mirroring(self.nodes)
            self._readout = configuring.read_readout(self.nodes, self._mirrored)
            self._format = self._pixel_format(self.nodes.get("PixelFormat"))
            self._payload_bytes = self.nodes.get("PayloadSize", 0)
            self.exposure_s = self.nodes.get("ExposureTime", 0) / 1e6

    def read_settings(self) -> dict[str, Any]:
        with self.talking():
            return {"serial": self.serial, **configuring.read_settings(self.nodes), "mirrored": list(self._mirrored)}

    @property
    def tick_hz(self) -> int:
        """Older GigE cameras tick at 125 MHz, or 1 GHz under PTP, and say so. USB cameras count nanoseconds."""
        return self.nodes.get("GevTimestampTickFrequency") or 10**9

    @property
    def top_rate_hz(self) -> float:
        """The most frames a second that the present settings allow."""
        with self.talking():
            return self.nodes.get("BslResultingAcquisitionFrameRate") or self.nodes.get("AcquisitionFrameRate") or 1.0

    def latch_ticks(self) -> int:
        self.nodes.run("TimestampLatch")
        return self.nodes.get("TimestampLatchValue")

    def follow_clock(self) -> None:
        """Start comparing the camera's clock with the host's, if it can be read."""
        with self.talking():
            if self.nodes.has("TimestampLatch") and (latched := self.nodes.find("TimestampLatchValue")) is not None:
                self.clock = DeviceClock(self.latch_ticks, self.tick_hz, latched.limits[1] + 1)

    def reserve_buffers(self) -> None:
        """Let the transport hold a burst of frames, for triggers that come whether or not we are ready."""
        self._buffers = max(BUFFERS, min(MAX_BUFFERS, BUFFER_BYTES // max(1, self._payload_bytes)))

    def arm(self) -> None:
        """Throw away any frame on its way, and wait for triggers afresh."""
        with self.talking():
            self._stop()
            self._start()
        self._counter.expect_any_id()

    def is_ready(self, timeout_s: float) -> bool:
        """Wait until a trigger would be acted on. A camera silently ignores one that comes sooner."""
        deadline = time.perf_counter() + timeout_s
        with self.talking():
            while not self._wait_until_ready(POLL_S):
                self.check_present()
                if time.perf_counter() > deadline:
                    return False
        return True

    def trigger(self) -> None:
        with self.talking():
            self._trigger()

    def grab(self, timeout_s: float) -> Shot | None:
        """Take the oldest waiting frame, or None if none comes in time."""
        deadline = time.perf_counter() + timeout_s
        with self.talking():
            while True:
                wait_ms = round(1000 * min(POLL_S, max(0.0, deadline - time.perf_counter())))
                if (delivery := self._retrieve(wait_ms)) is not None:
                    return self._shot(delivery)
                if wait_ms:
                    self.check_present()
                if time.perf_counter() >= deadline:
                    return None

    def _shot(self, delivery: Delivery) -> Shot:
        skipped = self._counter.advance(None if self.port and delivery.frame_id == 0 else delivery.frame_id)
        # A failed buffer's pixels can still be read, and are partly those of an earlier frame.
        fault = None
        if delivery.damage is not None:
            fault = f"{self.label} sends damaged frames: {delivery.damage}. {self._usb_advice() or _DAMAGE_REMEDY}"
        return Shot(delivery.buffer, self._counter.number, skipped, delivery.ticks or None, time.time(), fault)

    def exposed_at(self, shot: Shot) -> float | None:
        """When the exposure began, by `time.perf_counter`, if the camera can tell."""
        with self.talking():
            return self.clock.host_s(shot.ticks) if self.clock and shot.ticks else None

    def develop(self, shot: Shot) -> Frame:
        with self.talking():
            image = self._image(shot.buffer)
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
        with suppress(*self.errors):
            self._stop()
            if self._found.features is not None and not self._is_removed():
                self.nodes.undo()
                self._load_features(self._found.features)
        with suppress(*self.errors):
            self._release()

    def check_present(self) -> None:
        """Raise if the camera is gone. Asking can take a millisecond, so ask while waiting anyway."""
        if self._is_removed():
            raise CameraLostError(self.name, f"{self.label} was unplugged, or lost its power or link.")

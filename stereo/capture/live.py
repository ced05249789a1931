"""What sources of live frames share."""

import logging
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from stereo.capture.frames import FrameSet
from stereo.capture.linux_usb import access_advice
from stereo.capture.source import Source
from stereo.support.errors import CaptureError, InputError
from stereo.support.limits import check_camera_count

log = logging.getLogger(__name__)

TIMEOUT_S = 10.0
POLL_S = 0.05


@dataclass(frozen=True)
class Device:
    """A camera that is plugged in. `id` is what selects it."""

    kind: str
    id: str
    model: str
    connection: str
    busy: bool = False


class LiveSource(Source):
    """Cameras. Iteration goes on until you stop it, and raises `CaptureError` if no set comes in time."""

    live = True

    @abstractmethod
    def reconnect(self) -> None:
        """Close the cameras, find them again by their ids, and restore their settings."""

    def snapshot(self) -> FrameSet:
        """Give one set that was exposed after this call began."""
        return next(self.from_now())


def check_cameras(ids: Mapping[str, str]) -> None:
    """Refuse an empty rig, and one camera in two roles."""
    check_camera_count(len(ids))
    roles: dict[str, str] = {}
    for name, camera_id in ids.items():
        if roles.setdefault(camera_id, name) != name:
            raise InputError(f"{roles[camera_id]!r} and {name!r} are both camera {camera_id}. Give each its own.")


def absent(name: str, camera_id: str, present: Iterable[Device]) -> CaptureError:
    if advice := access_advice(camera_id):
        return CaptureError(f"Camera {name!r} ({camera_id}) can't be reached. {advice}")
    listed = ", ".join(f"{device.id} ({device.model})" for device in present)
    return CaptureError(
        f"Camera {name!r} ({camera_id}) is not connected. "
        + (f"These are: {listed}." if listed else "No camera of its kind is: check the cables and the power.")
    )


def busy(name: str, serial: str) -> CaptureError:
    if access_advice(serial):  # A driver reports both as denied access.
        return unopened(name, serial, "access is denied")
    return CaptureError(
        f"Camera {name!r} ({serial}) is busy: another program has it open. Close that program, such as the pylon "
        "Viewer. After a crash, a GigE camera frees itself within a few seconds."
    )


def unopened(name: str, serial: str, cause: str) -> CaptureError:
    return CaptureError(f"Camera {name!r} ({serial}) can't be opened: {cause}. {access_advice(serial)}".strip())


def close_within(closers: Mapping[str, Callable[[], None]], timeout_s: float) -> None:
    """Close cameras side by side, and leave behind any that hangs, as an unplugged one can."""
    threads = {name: threading.Thread(target=close, daemon=True) for name, close in closers.items()}
    for thread in threads.values():
        thread.start()
    deadline = time.perf_counter() + timeout_s
    for name, thread in threads.items():
        thread.join(max(0.0, deadline - time.perf_counter()))
        if thread.is_alive():
            log.warning("Camera %r did not close within %.1f s. If it stays busy, unplug it once.", name, timeout_s)

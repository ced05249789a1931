"""Identities for webcams that outlast a restart, which their indices don't."""

import hashlib
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2

from stereo.capture.linux_usb import attribute
from stereo.capture.live import Device, absent
from stereo.support.extras import needs_extra

SYSFS = Path("/sys/class/video4linux")
_USB_INTERFACE = re.compile(r"\d+-[\d.:]+")


@dataclass(frozen=True)
class UvcDevice:
    """A webcam. `index` is what OpenCV opens today, and `port` where it is plugged in."""

    index: int
    model: str
    port: str
    serial: str | None = None
    backend: int = cv2.CAP_V4L2

    @property
    def summary(self) -> Device:
        return Device("uvc", self.serial or self.port, self.model, f"USB port {self.port}")


def list_uvc(sysfs: Path | None = None) -> list[UvcDevice]:
    """List the webcams. Cheap ones share one serial, which then identifies none of them."""
    devices = _from_sysfs(sysfs or SYSFS) if sysfs or sys.platform == "linux" else _from_system()
    uses = Counter(device.serial for device in devices)
    return [device if uses[device.serial] == 1 else replace(device, serial=None) for device in devices]


def find_uvc(name: str, camera_id: str, devices: Sequence[UvcDevice]) -> UvcDevice:
    found = next((device for device in devices if camera_id in (device.serial, device.port)), None)
    if found is None:
        raise absent(name, camera_id, [device.summary for device in devices])
    return found


def _from_sysfs(sysfs: Path) -> list[UvcDevice]:
    devices = []
    for node in sorted(sysfs.glob("video*")):
        interface = (node / "device").resolve()  # such as .../1-2/1-2:1.0
        # A camera's second node carries metadata. Codecs and image processors have nodes too, but no USB interface.
        if attribute(node / "index") == "0" and _USB_INTERFACE.fullmatch(interface.name):
            model, serial = attribute(node / "name") or "webcam", attribute(interface.parent / "serial")
            devices.append(UvcDevice(int(node.name.removeprefix("video")), model, interface.name, serial))
    return devices


def _from_system() -> list[UvcDevice]:
    with needs_extra("uvc"):
        from cv2_enumerate_cameras import enumerate_cameras

    backend = cv2.CAP_DSHOW if sys.platform == "win32" else cv2.CAP_AVFOUNDATION
    # The system's path follows the serial or else the port, but is too long to type.
    return [
        UvcDevice(found.index, found.name, hashlib.sha256(found.path.encode()).hexdigest()[:8], None, backend)
        for found in enumerate_cameras(backend)
        if found.path
    ]

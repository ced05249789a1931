"""The two settings of Linux that keep USB3 Vision cameras from working."""

import os
from pathlib import Path

ROOT = Path("/")
_MEMORY_LIMIT = "sys/module/usbcore/parameters/usbfs_memory_mb"
_ADVISED_MB = 1000
_CAMERAS = 2  # The limit is for all together.


def attribute(path: Path) -> str | None:
    """The text of a file of sysfs, if there is one."""
    return path.read_text(errors="replace").strip() or None if path.is_file() else None


def memory_advice(buffer_bytes: int) -> str:
    """What to do if the kernel allows too little memory for cameras with such buffers. Empty if it allows enough."""
    limit_mb = int(attribute(ROOT / _MEMORY_LIMIT) or 0)  # 0 is no limit.
    needed_mb = _CAMERAS * buffer_bytes // 2**20 + 1
    if not limit_mb or limit_mb >= needed_mb:
        return ""
    return (
        f"Linux allows all USB transfers only {limit_mb} MB. Raise that: "
        f"echo {max(_ADVISED_MB, needed_mb)} | sudo tee /{_MEMORY_LIMIT}"
    )


def access_advice(serial: str) -> str:
    """What to do if the USB device with this serial is plugged in but closed to this user. Empty otherwise."""
    for device in (ROOT / "sys/bus/usb/devices").glob("*"):
        if attribute(device / "serial") == serial:
            bus, number = (int(attribute(device / name) or 0) for name in ("busnum", "devnum"))
            if not os.access(ROOT / f"dev/bus/usb/{bus:03d}/{number:03d}", os.R_OK | os.W_OK):
                rule = f'SUBSYSTEM=="usb", ATTRS{{idVendor}}=="{attribute(device / "idVendor")}", GROUP="plugdev"'
                return (
                    "It is plugged in, but this user may not open it. Install the maker's udev rules, or put "
                    f"{rule} in /etc/udev/rules.d/69-cameras.rules, join that group, and plug it in again."
                )
    return ""

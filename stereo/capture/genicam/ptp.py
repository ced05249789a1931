"""Bring cameras onto one PTP clock."""

import logging
import time
from collections.abc import Collection

from stereo.capture.genicam.camera import Camera
from stereo.support.errors import CaptureError

log = logging.getLogger(__name__)

MAX_OFFSET_NS = 100_000
_POLL_S = 0.25


def enable_ptp(camera: Camera) -> None:
    nodes = camera.nodes
    name, on = ("PtpEnable", True) if nodes.has("PtpEnable") else ("PtpMode", "Auto")
    if not nodes.has(name):
        raise CaptureError(f"{camera.label} has no PTP. Trigger by software or by a line instead.")
    if nodes.get(name) in (False, "Off"):  # Enabling it again would restart the negotiation.
        nodes.set(name, on)


def wait_for_ptp(cameras: Collection[Camera], timeout_s: float) -> None:
    """Return once all cameras follow one master closely."""
    deadline = time.perf_counter() + timeout_s
    if _trouble(cameras):
        log.info("Waiting up to %g s for the cameras' clocks to agree.", timeout_s)
    while trouble := _trouble(cameras):
        if time.perf_counter() > deadline:
            raise CaptureError(f"The cameras' PTP clocks did not agree within {timeout_s:g} s. {trouble}")
        time.sleep(_POLL_S)


def _trouble(cameras: Collection[Camera]) -> str | None:
    masters = []
    for camera in cameras:
        with camera.talking():
            if camera.nodes.has("PtpDataSetLatch"):
                camera.nodes.run("PtpDataSetLatch")
            status = camera.nodes.get("PtpStatus")
            offset_ns = abs(camera.nodes.get("PtpOffsetFromMaster", 0))
            locked = camera.nodes.get("PtpServoStatus", "Locked") == "Locked"
        if status == "Master":
            masters.append(repr(camera.name))
        elif status != "Slave":
            return f"{camera.label} is still {status}. Check that the switch passes PTP's multicast packets."
        elif offset_ns > MAX_OFFSET_NS or not locked:
            return f"{camera.label} is {offset_ns / 1000:g} µs from its master and unsettled. Use a PTP-aware switch."
    if len(masters) > 1:
        return (
            f"Cameras {' and '.join(masters)} are each Master, so they don't hear one another. Put them on one "
            "switch: PTP doesn't cross between a computer's ports unless a boundary clock runs there."
        )
    return None

"""The ways to make all cameras expose at once."""

import secrets
import time
from collections.abc import Sequence

from stereo.capture.basler import ptp
from stereo.capture.basler.bus import Bus
from stereo.capture.basler.camera import BaslerCamera
from stereo.capture.basler.configuring import drive_line, select_line
from stereo.support.errors import InputError

PTP_TIMEOUT_S = 60.0


class Trigger:
    """By software: one command to each camera in turn."""

    ours = True  # We say when to expose.
    shared_clock: str | None = None
    max_skew_s = 0.05

    def configure(self, camera: BaslerCamera, *, first: bool) -> None:
        _wait_for(camera, "Software")

    def prepare(self, cameras: Sequence[BaslerCamera]) -> None:
        """Do what needs every camera to be configured."""

    def fire(self, cameras: Sequence[BaslerCamera]) -> float | None:
        """Trigger all cameras, and return the skew as far as the host can tell it."""
        started = time.perf_counter()
        for camera in cameras:
            camera.trigger()
        return time.perf_counter() - started if len(cameras) > 1 else 0.0

    def why_silent(self, *, first: bool) -> str:
        return "It took the software trigger, so check its cable and, for GigE, the firewall and the packet size."


class LineTrigger(Trigger):
    """By pulses from elsewhere, on an input of every camera."""

    ours = False
    max_skew_s = 0.005

    def __init__(self, line: str) -> None:
        self._input = line

    def configure(self, camera: BaslerCamera, *, first: bool) -> None:
        select_line(camera.nodes, self._input, "Input")
        _wait_for(camera, self._input)

    def why_silent(self, *, first: bool) -> str:
        return (
            f"No trigger came on its {self._input}. Check the wiring, the common ground and the signal's level. "
            "If triggers are rare, allow longer with --timeout (timeout_s in Python)."
        )


class NoTrigger(Trigger):
    """Each camera runs free, as fast as it can or at a given rate."""

    ours = False

    def __init__(self, rate_hz: float | None) -> None:
        self._rate_hz = rate_hz

    def configure(self, camera: BaslerCamera, *, first: bool) -> None:
        _switch_triggers_off(camera)
        if self._rate_hz:
            camera.nodes.set_if_present("AcquisitionFrameRateEnable", True)
            camera.nodes.set("AcquisitionFrameRate", self._rate_hz)


class LeaderTrigger(Trigger):
    """By software for the first camera, whose output is wired to an input of the others."""

    max_skew_s = 0.005

    def __init__(self, output: str, line: str) -> None:
        self._output, self._input = output, line

    def configure(self, camera: BaslerCamera, *, first: bool) -> None:
        if first:
            drive_line(camera.nodes, self._output, "ExposureActive")
        else:
            select_line(camera.nodes, self._input, "Input")
        _wait_for(camera, "Software" if first else self._input)

    def fire(self, cameras: Sequence[BaslerCamera]) -> float | None:
        cameras[0].trigger()
        return None

    def why_silent(self, *, first: bool) -> str:
        if first:
            return super().why_silent(first=first)
        return f"No trigger came on its {self._input}. Check the wire from the first camera's {self._output}."


class ActionTrigger(Trigger):
    """By one broadcast that names a moment on the cameras' shared PTP clock."""

    shared_clock = "ptp"
    max_skew_s = 0.001
    LEAD_NS = 10_000_000  # for the broadcast to reach every camera
    RECHECK_S = 5.0
    GROUP = 1

    def __init__(self, bus: Bus, timeout_s: float) -> None:
        self._bus, self._timeout_s = bus, timeout_s
        self._key = 1 + secrets.randbelow(2**31 - 1)  # Another rig on the network must not fire with ours.

    def configure(self, camera: BaslerCamera, *, first: bool) -> None:
        ptp.enable_ptp(camera)
        camera.nodes.set("ActionDeviceKey", self._key)
        camera.nodes.set("ActionGroupKey", self.GROUP)
        camera.nodes.set("ActionGroupMask", self.GROUP)
        _wait_for(camera, "Action1")

    def prepare(self, cameras: Sequence[BaslerCamera]) -> None:
        ptp.wait_for_ptp(cameras, self._timeout_s)
        self._checked_at = time.perf_counter()
        self._subnets = {camera.device.GetDeviceInfo().GetSubnetAddress() for camera in cameras}

    def fire(self, cameras: Sequence[BaslerCamera]) -> float | None:
        # Two masters would each stamp the scheduled time on frames taken apart.
        if time.perf_counter() - self._checked_at > self.RECHECK_S:
            self.prepare(cameras)
        with cameras[0].talking():
            at_ns = cameras[0].latch_ticks() + self.LEAD_NS
            for subnet in self._subnets:
                self._bus.schedule_action(self._key, self.GROUP, self.GROUP, at_ns, subnet)
        return None

    def why_silent(self, *, first: bool) -> str:
        return "The action command did not fire it. Check that the firewall and the switch pass UDP broadcasts."


def parse_trigger(text: str, bus: Bus, rate_hz: float | None, ptp_timeout_s: float) -> Trigger:
    kind, *lines = (part.strip() for part in text.split(":"))
    match kind.lower(), lines:
        case "software", []:
            return Trigger()
        case "line", []:
            return LineTrigger("Line1")
        case "line", [line]:
            return LineTrigger(line)
        case "leader", [output, line]:
            return LeaderTrigger(output, line)
        case "free", []:
            return NoTrigger(rate_hz)
        case "ptp", []:
            return ActionTrigger(bus, ptp_timeout_s)
    raise InputError(f"{text!r} is not a trigger. Use software, line:Line1, leader:Line2:Line1, ptp or free.")


def _switch_triggers_off(camera: BaslerCamera) -> None:
    # A settings file may have left any of them on, which would hold frames back.
    for selector in camera.nodes.choices("TriggerSelector"):
        camera.nodes.set("TriggerSelector", selector)
        camera.nodes.set_if_present("TriggerMode", "Off")


def _wait_for(camera: BaslerCamera, source: str) -> None:
    _switch_triggers_off(camera)
    camera.nodes.set("TriggerSelector", "FrameStart")
    camera.nodes.set("TriggerSource", source)
    camera.nodes.set("TriggerMode", "On")

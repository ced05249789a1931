"""The ways to make all cameras expose at once."""

import secrets
import time
from collections.abc import Sequence

from stereo.capture.genicam import ptp
from stereo.capture.genicam.camera import Camera
from stereo.capture.genicam.configuring import drive_line, select_line
from stereo.support.errors import CaptureError, InputError

PTP_TIMEOUT_S = 60.0
_LINE_SETTLING_S = 0.01
_STARTS = ("FrameStart", "ExposureStart")  # Makers give the trigger of a frame either name.


class Trigger:
    """By software: one command to each camera in turn."""

    ours = True  # We say when to expose.
    shared_clock: str | None = None
    max_skew_s = 0.05

    def configure(self, camera: Camera, *, first: bool) -> None:
        _wait_for(camera, "Software")

    def prepare(self, cameras: Sequence[Camera]) -> None:
        """Do what needs every camera to be configured."""

    def fire(self, cameras: Sequence[Camera]) -> float | None:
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

    def configure(self, camera: Camera, *, first: bool) -> None:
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

    def configure(self, camera: Camera, *, first: bool) -> None:
        _switch_triggers_off(camera)
        if self._rate_hz:
            camera.nodes.set_if_present("AcquisitionFrameRateEnable", True)
            camera.nodes.set_if_present("AcquisitionFrameRateAuto", "Off")
            camera.nodes.set("AcquisitionFrameRate", self._rate_hz)


class LeaderTrigger(Trigger):
    """By software for the first camera, whose output is wired to an input of the others."""

    max_skew_s = 0.005

    def __init__(self, output: str, line: str) -> None:
        self._output, self._input = output, line

    def configure(self, camera: Camera, *, first: bool) -> None:
        if first:
            drive_line(camera.nodes, self._output, "ExposureActive")
        else:
            select_line(camera.nodes, self._input, "Input")
            camera.nodes.set_if_present("LineInverter", False)
        _wait_for(camera, "Software" if first else self._input)

    def prepare(self, cameras: Sequence[Camera]) -> None:
        """Fire on the edge that leaves the wire's idle level. That is the exposure's start however it is wired."""
        time.sleep(_LINE_SETTLING_S)
        for follower in cameras[1:]:
            with follower.talking():
                follower.nodes.set("LineSelector", self._input)
                edge = "FallingEdge" if follower.nodes.get("LineStatus") else "RisingEdge"
                if follower.nodes.get("TriggerActivation", "RisingEdge") != edge:
                    follower.nodes.set("TriggerActivation", edge)

    def fire(self, cameras: Sequence[Camera]) -> float | None:
        cameras[0].trigger()
        return None

    def why_silent(self, *, first: bool) -> str:
        if first:
            return super().why_silent(first=first)
        return (
            f"No trigger came on its {self._input}. Check the wire from the first camera's {self._output}, its "
            "pull-up resistor and the common ground."
        )


class ActionTrigger(Trigger):
    """By one broadcast that names a moment on the cameras' shared PTP clock."""

    shared_clock = "ptp"
    max_skew_s = 0.001
    LEAD_NS = 10_000_000  # for the broadcast to reach every camera
    RECHECK_S = 5.0
    GROUP = 1

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._key = 1 + secrets.randbelow(2**31 - 1)  # Another rig on the network must not fire with ours.

    def configure(self, camera: Camera, *, first: bool) -> None:
        ptp.enable_ptp(camera)
        camera.nodes.set("ActionDeviceKey", self._key)
        camera.nodes.set("ActionGroupKey", self.GROUP)
        camera.nodes.set("ActionGroupMask", self.GROUP)
        _wait_for(camera, "Action")

    def prepare(self, cameras: Sequence[Camera]) -> None:
        ptp.wait_for_ptp(cameras, self._timeout_s)
        self._checked_at = time.perf_counter()

    def fire(self, cameras: Sequence[Camera]) -> float | None:
        # Two masters would each stamp the scheduled time on frames taken apart.
        if time.perf_counter() - self._checked_at > self.RECHECK_S:
            self.prepare(cameras)
        with cameras[0].talking():
            at_ns = cameras[0].latch_ticks() + self.LEAD_NS
            for sender in {camera.port: camera for camera in cameras}.values():
                sender.schedule_action(self._key, self.GROUP, self.GROUP, at_ns)
        return None

    def why_silent(self, *, first: bool) -> str:
        return "The action command did not fire it. Check that the firewall and the switch pass UDP broadcasts."


def parse_trigger(text: str, rate_hz: float | None, ptp_timeout_s: float) -> Trigger:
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
            return ActionTrigger(ptp_timeout_s)
    raise InputError(f"{text!r} is not a trigger. Use software, line:Line1, leader:Line2:Line1, ptp or free.")


def has_software_trigger(camera: Camera) -> bool:
    with camera.talking():
        return camera.nodes.has("TriggerMode") and "Software" in camera.nodes.choices("TriggerSource")


def _switch_triggers_off(camera: Camera) -> None:
    # A settings file may have left any of them on, which would hold frames back.
    for selector in camera.nodes.choices("TriggerSelector"):
        camera.nodes.set("TriggerSelector", selector)
        camera.nodes.set_if_present("TriggerMode", "Off")
    camera.nodes.set_if_present("TriggerMode", "Off")  # of a camera with one trigger, and no selector


def _wait_for(camera: Camera, source: str) -> None:
    _switch_triggers_off(camera)
    nodes = camera.nodes
    if not nodes.has("TriggerMode"):
        raise CaptureError(f"{camera.label} has no trigger. Let it run free, with --trigger free.")
    if selectors := nodes.choices("TriggerSelector"):
        nodes.set("TriggerSelector", next((name for name in _STARTS if name in selectors), _STARTS[0]))
    if source == "Action":  # Makers count actions from 0 or from 1.
        source = next((name for name in nodes.choices("TriggerSource") if name.startswith(source)), "Action1")
    nodes.set("TriggerSource", source)
    nodes.set("TriggerMode", "On")

"""Cameras with what pylon's emulator lacks: clocks, PTP, action commands, wired lines, hangs and lost frames.

Every pixel of a frame holds the number of the moment that it shows, so a wrong pair can't hide.
"""

import threading
import time
from collections import deque
from types import SimpleNamespace

import numpy as np
from pypylon import genicam, pylon

from stereo.capture.basler import Bus
from tests.stereo.capture.fake_nodes import LOCKED_WHILE_GRABBING, Integer, NodeMap, node_map

LIT = 10_000


class FakeCamera:
    """`faults` maps a moment to "lose", "damage", "ignore", "late", "double" or "unplug"."""

    def __init__(self, serial, generation="ace 2", *, offset_s=0.0, has_clock=True, faults=None, **behaviour):
        self.serial, self.generation, self.offset_s, self.has_clock = serial, generation, offset_s, has_clock
        self.is_old = generation in ("ace", "allied")
        self.faults = faults or {}
        self.arming_s = behaviour.get("arming_s", 0.0)
        self.away_s = behaviour.get("away_s", 0.0)
        self.first_id = behaviour.get("first_id", 0 if generation == "usb" else 1)
        self.ptp_states = list(behaviour.get("ptp_states", ["Slave"]))
        self.port = behaviour.get("port", "eth0")
        self.busy = self.hangs = self.removed = self.grabbing = False
        self._runs_free_on_open = True
        self.back_at = self.ready_at = 0.0
        self.nodes, self.stream_nodes = node_map(self), NodeMap({"FrameRetention": Integer(200, 1, 100_000)})
        self.MaxNumBuffer = Integer(10)
        self._waiting, self._late = deque(), []

    def value(self, name):
        return self.nodes.GetNode(name).value

    @property
    def uses_ptp(self):
        return self.value("PtpEnable") or self.value("GevIEEE1588") or self.value("PtpMode") == "Auto"

    def state(self):
        return {key: node.value for key, node in self.nodes.leaves() if node.writable and node.readable}

    def tick_hz(self):
        return 125_000_000 if self.is_old and not self.uses_ptp else 10**9

    def ticks(self, at=None):
        return round(((at or time.perf_counter()) + (1e6 if self.uses_ptp else self.offset_s)) * self.tick_hz())

    def expose(self, source, at):
        armed = [name for name, mode in self.nodes["TriggerMode"].items() if mode.value == "On"] == ["FrameStart"]
        listens = self.nodes["TriggerSource"]["FrameStart"].value.startswith(source)
        if not (armed and self.grabbing and listens and at >= self.ready_at):
            return
        fault = self.faults.pop(self.bus.moment, None)
        if fault == "unplug":
            self.removed, self.grabbing, self.back_at = True, False, time.perf_counter() + self.away_s
        if fault in ("ignore", "unplug"):
            return
        self._waiting.extend(self._late)
        self._late = []
        for _ in range(1 + (fault == "double")):
            frame = self._frame(at, succeeded=fault != "damage")
            if fault != "lose" and len(self._waiting) < self.MaxNumBuffer.value:
                (self._late if fault == "late" else self._waiting).append(frame)
        if self._is("LineSource", "Line2", "ExposureActive") and self.bus.wired:
            exposure_s = (self.value("ExposureTime") or self.value("ExposureTimeAbs")) / 1e6
            for follower in self.bus.cameras[1:]:
                rises = follower._is("TriggerActivation", "FrameStart", "RisingEdge")
                at_end = (rises != follower.nodes["LineInverter"]["Line1"].value) == self.bus.idle_level
                follower.expose("Line1", at + 20e-6 + at_end * exposure_s)

    def _is(self, name, selected, value):
        return any(key.endswith(selected) and node.value == value for key, node in self.nodes.get(name, {}).items())

    def _lock(self, locked):
        for name in self.nodes.keys() & LOCKED_WHILE_GRABBING:
            self.nodes[name].writable = not locked

    def _frame(self, at, succeeded):
        block_id, ticks = self._next_id, self.ticks(at) if self.has_clock else 0
        self._next_id = block_id + 1 if self.generation == "usb" else block_id % 65_535 + 1
        lit = self.bus.cameras[0]._is("UserOutputValue", "1", True)
        image = np.full((self.value("Height"), self.value("Width")), self.bus.moment + LIT * lit, np.uint16)
        return SimpleNamespace(
            IsValid=lambda: True,
            GrabSucceeded=lambda: succeeded,
            GetErrorDescription=lambda: "The buffer was incompletely grabbed. This can be caused by...",
            GetBlockID=lambda: block_id,
            GetTimeStamp=lambda: ticks,
            GetArray=lambda: image if succeeded else image - 1,
            Release=lambda: None,
        )

    # What follows is pypylon's InstantCamera and DeviceInfo.

    def RegisterConfiguration(self, configuration, mode, cleanup):
        self._runs_free_on_open = configuration is not None or mode != pylon.RegistrationMode_ReplaceAll

    def Open(self):
        for mode in self.nodes["TriggerMode"].values() if self._runs_free_on_open else ():
            mode.value = "Off"
        if self.busy:
            raise genicam.RuntimeException("The device is controlled by another application.")
        if self.removed:  # It lost its power, and with it every setting.
            self.removed, self.nodes = False, node_map(self)

    def StartGrabbing(self, strategy):
        assert strategy == pylon.GrabStrategy_OneByOne
        self._lock(True)
        self.grabbing, self._next_id = True, self.first_id
        self.ready_at = time.perf_counter() + self.arming_s

    def StopGrabbing(self):
        if self.hangs and self.removed:
            threading.Event().wait(5)
            return
        self._lock(False)
        self.grabbing = False
        self._waiting.clear()

    def WaitForFrameTriggerReady(self, timeout_ms, _):
        time.sleep(min(timeout_ms / 1000, max(0, self.ready_at - time.perf_counter())))
        return time.perf_counter() >= self.ready_at

    def ExecuteSoftwareTrigger(self):
        self.bus.moment += self is self.bus.cameras[0]
        self.expose("Software", time.perf_counter())

    def RetrieveResult(self, timeout_ms, _):
        if not self._waiting and timeout_ms:
            time.sleep(min(timeout_ms, 5) / 1000)
        return self._waiting.popleft() if self._waiting else SimpleNamespace(IsValid=lambda: False)

    def GetNodeMap(self):
        return self.nodes

    def GetStreamGrabberNodeMap(self):
        return self.stream_nodes

    def IsGigE(self):
        return self.generation != "usb"

    def IsCameraDeviceRemoved(self):
        return self.removed

    def CanWaitForFrameTriggerReady(self):
        return True

    def DestroyDevice(self):
        pass

    def GetDeviceInfo(self):
        return self

    def GetSerialNumber(self):
        return self.serial

    def GetModelName(self):
        return self.generation

    def GetDeviceClass(self):
        return "BaslerGigE" if self.IsGigE() else "BaslerUsb"

    def GetInterface(self):
        return self.port

    def GetIpAddress(self):
        return f"address of {self.serial}"

    def GetSubnetAddress(self):
        return f"subnet of {self.port}"


class FakeBus(Bus):
    """The leader's output is an open collector: `pulled_up` says that conducting takes the wire low, not high."""

    def __init__(self, *cameras, wired=True, pulled_up=True):
        self.pulled_up = pulled_up
        self.cameras, self.wired, self.moment = cameras, wired, -1
        self.serials = {name: camera.serial for name, camera in zip(("left", "right", "top"), cameras, strict=False)}
        self._factory = self
        self._pulsed_at = 0.0
        for camera in cameras:
            camera.bus = self

    @property
    def idle_level(self):
        return self.pulled_up != self.cameras[0].nodes["LineInverter"]["Line2"].value

    def pulse(self, count, period_s=0.01):
        for _ in range(count):
            self.moment += 1
            self._pulsed_at = max(self._pulsed_at + period_s, time.perf_counter())
            for camera in self.cameras:
                camera.expose("Line1", self._pulsed_at)

    def schedule_action(self, device_key, group_key, mask, at_ns, subnet):
        self.moment += 1
        for camera in self.cameras:
            keys = camera.value("ActionDeviceKey"), camera.value("ActionGroupKey"), camera.GetSubnetAddress()
            if keys == (device_key, group_key, subnet) and mask & camera.value("ActionGroupMask"):
                camera.expose("Action", at_ns / 1e9 - 1e6)

    def save_features(self, camera):
        """A real camera's saved features leave out PTP."""
        return {key: value for key, value in camera.state().items() if key[0] not in ("PtpEnable", "GevIEEE1588")}

    def load_features(self, camera, features):
        for key, node in camera.nodes.leaves():
            node.value = features.get(key, node.value)

    def EnumerateDevices(self):
        return [camera for camera in self.cameras if time.perf_counter() >= camera.back_at]

    def IsDeviceAccessibleInfo(self, camera):
        return not camera.busy, pylon.Accessibility_OpenedExclusively if camera.busy else pylon.Accessibility_Ok

    def _create(self, camera):
        return camera

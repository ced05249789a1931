"""A camera that a GenTL producer has opened."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from genicam import genapi, gentl
from harvesters.core import Callback, ImageAcquirer

from stereo.capture.genicam.camera import Camera, Delivery, Found
from stereo.capture.genicam.nodes import Kind, Nodes, RefusedError
from stereo.capture.gentl.producer import ERRORS, Producer
from stereo.formats.images import Image
from stereo.support.errors import CaptureError, InputError
from stereo.support.files import PathLike

_TYPES = genapi.EInterfaceType
_KINDS: dict[int, Kind] = {
    _TYPES.intfIEnumeration: "choice",
    _TYPES.intfIBoolean: "flag",
    _TYPES.intfIInteger: "integer",
    _TYPES.intfIFloat: "float",
    _TYPES.intfIString: "text",
    _TYPES.intfICommand: "command",
}
_ONE_LOOK_S = 2e-4  # To Harvesters, a timeout of 0 means for ever.
_POLL_S = 1e-3
_PRESENT_FOR_S = 0.5
_RESTORING_PASSES = 2  # One setting can limit another, as an offset does a width.


class _Parameter:
    def __init__(self, node: Any) -> None:
        self._node = node
        self.kind = _KINDS.get(node.node.principal_interface_type, "other")
        access = node.get_access_mode()
        self.readable = access in (genapi.EAccessMode.RO, genapi.EAccessMode.RW)
        self.writable = access in (genapi.EAccessMode.WO, genapi.EAccessMode.RW)

    value = property(lambda self: self._node.value)
    choices = property(lambda self: tuple(self._node.symbolics))
    limits = property(lambda self: (self._node.min, self._node.max))
    step = property(lambda self: self._node.inc)
    unit = property(lambda self: self._node.unit)
    is_done = property(lambda self: self._node.is_done())

    def write(self, text: str) -> None:
        try:
            self._node.from_string(text)
        except (genapi.InvalidArgumentException, genapi.OutOfRangeException, genapi.AccessException) as error:
            raise RefusedError(error) from error

    def run(self) -> None:
        self._node.execute()


def _parameter_in(node_map: Any, name: str) -> Any:
    return _Parameter(node_map.get_node(name)) if node_map is not None and node_map.has_node(name) else None


class _Damage(Callback):
    """Harvesters puts a damaged buffer back at once, and says so only here."""

    seen = False

    def emit(self, context: object = None) -> None:
        self.seen = True


class GentlCamera(Camera):
    """A camera that is reached through a GenTL producer.

    Attributes:
        device: Harvesters' `ImageAcquirer`.
    """

    errors = ERRORS

    def __init__(self, producer: Producer, name: str, serial: str, found: Found) -> None:
        super().__init__(name, serial, found)
        self.device = producer.open(name, serial)
        self._node_map = self.device.remote_device.node_map
        self.port = self.device.interface.id_ if self.device.device.tl_type == "GEV" else None
        self.is_usb = self.device.device.tl_type == "U3V"
        self._damage = _Damage()
        self.device.add_callback(ImageAcquirer.Events.INCOMPLETE_BUFFER, self._damage)
        self.device.timeout_period_on_update_event_data_call = 0
        self._heard_at = -math.inf

    def _parameter(self, name: str) -> Any:
        return _parameter_in(self._node_map, name)

    def _save_features(self) -> dict[str, Any]:
        kept = [node.node for node in self._node_map.nodes if node.node.is_feature() and node.node.is_streamable()]
        # Selectors come first, because they say what the values after them belong to.
        names = [node.name for node in sorted(kept, key=lambda node: not node.is_selector())]
        nodes = {name: self._parameter(name) for name in names}
        return {
            name: node.value for name, node in nodes.items() if node.readable and node.kind not in ("command", "other")
        }

    def _load_features(self, features: dict[str, Any]) -> None:
        for name, value in _RESTORING_PASSES * list(features.items()):
            self.nodes.put_back(name, value)

    def _load_pfs(self, path: PathLike) -> None:
        raise InputError(f"{path} needs pylon. Use --basler, or load a user set with --set UserSetLoad=1.")

    def _start(self) -> None:
        self._can_tell_ready = "FrameTriggerWait" in self.nodes.choices("AcquisitionStatusSelector")
        if self._can_tell_ready:
            self.nodes.set("AcquisitionStatusSelector", "FrameTriggerWait")
        self.device.num_buffers = max(self._buffers, self.device.min_num_buffers)
        self.device.start()

    def _stop(self) -> None:
        self.device.stop()

    def _wait_until_ready(self, timeout_s: float) -> bool:
        deadline = time.perf_counter() + timeout_s
        while self._can_tell_ready and not self._node_map.get_node("AcquisitionStatus").get_value(ignore_cache=True):
            if time.perf_counter() > deadline:
                return False
            time.sleep(_POLL_S)
        return True

    def _trigger(self) -> None:
        self.nodes.run("TriggerSoftware")

    def _retrieve(self, timeout_ms: int) -> Delivery | None:
        self._damage.seen = False
        deadline = time.perf_counter() + timeout_ms / 1000
        # The library holds the interpreter's lock while it waits, which would stop every other camera's thread.
        while (fetched := self._look()) is None and not self._damage.seen and time.perf_counter() < deadline:
            time.sleep(_POLL_S)
        if isinstance(fetched, list):
            raise CaptureError(f"{self.label} sends several streams at once. Rigsight reads cameras with one.")
        if fetched is None:
            return Delivery(None, damage="The buffer is incomplete") if self._damage.seen else None
        self._heard_at = time.perf_counter()
        # The producer never gets back a buffer that is merely dropped, so each is copied and returned at once.
        try:
            frame_id, ticks = _if_given(lambda: fetched.module.frame_id), _if_given(lambda: fetched.module.timestamp)
            return Delivery(self._copy(fetched.payload.components[0]), frame_id, ticks)
        finally:
            fetched.queue()

    def _look(self) -> Any:
        now, waiting = time.perf_counter(), _if_given(lambda: self.device.data_streams[0].num_awaiting_delivery)
        fetched = None if waiting == 0 else self.device.try_fetch(timeout=_ONE_LOOK_S)
        if fetched is None:
            self.empty_at = now
        return fetched

    def _copy(self, part: Any) -> Image:
        channels = self._format.channels
        rows, row_length = part.data.reshape(part.height, -1), part.width * channels
        if rows.shape[1] != row_length and self._format.packed:
            raise CaptureError(f"{self.label} pads its packed rows. Give --pixel-format one that isn't packed.")
        pixels = rows[:, :row_length].reshape((part.height, part.width, channels)[: 2 + (channels > 1)])
        image = self._format.develop(pixels)
        return image.copy() if image is pixels else image

    def _image(self, buffer: Image) -> Image:
        return buffer

    def _is_removed(self) -> bool:
        """GenTL has no notice of removal that all producers give, so ask a camera that has been silent."""
        if time.perf_counter() - self._heard_at > _PRESENT_FOR_S:
            try:
                self._node_map.get_node("Width").get_value(ignore_cache=True)
            except ERRORS:
                return True
            self._heard_at = time.perf_counter()
        return False

    def _release(self) -> None:
        self._node_map = None
        self.device.destroy()

    def schedule_action(self, device_key: int, group_key: int, mask: int, at_ns: int) -> None:
        node_map = self.device.interface.node_map
        port = Nodes(lambda name: _parameter_in(node_map, name), f"The network port of camera {self.name!r}")
        if not (port.has("ActionCommand") and port.has("ActionScheduledTimeEnable")):
            raise CaptureError(f"{port.label} sends no scheduled action commands. Trigger by software or by a line.")
        port.set("ActionDeviceKey", device_key)
        port.set("ActionGroupKey", group_key)
        port.set("ActionGroupMask", mask)
        port.set("ActionScheduledTimeEnable", True)
        port.set("ActionScheduledTime", at_ns)
        port.run("ActionCommand")


def _if_given(read: Callable[[], int]) -> int | None:
    """A producer need not give a buffer's id and time, or the length of its queue."""
    with suppress(gentl.NotAvailableException, gentl.NotImplementedException, gentl.NoDataException):
        return read()
    return None

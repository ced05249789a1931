"""A camera that pylon has opened."""

from pathlib import Path
from typing import Any

from pypylon import genicam, pylon

from stereo.capture.basler.bus import Bus
from stereo.capture.genicam.camera import Camera, Delivery, Found
from stereo.capture.genicam.nodes import Kind, RefusedError, cause
from stereo.capture.genicam.pixels import PixelFormat
from stereo.formats.images import Image
from stereo.support.errors import CaptureError, InputError
from stereo.support.files import PathLike

MAX_PFS_BYTES = 16 * 2**20
_PFS_MARK = "05D8C294-F295-4dfb-9D01-096BD04049F4"
_NO_BLOCK_ID = 2**64 - 1
_CONVERTED = ("YUV", "YCbCr", "BGRA8")  # pixel formats that pylon turns into RGB
_KINDS: dict[type, Kind] = {
    genicam.IEnumeration: "choice",
    genicam.IBoolean: "flag",
    genicam.IInteger: "integer",
    genicam.IFloat: "float",
    genicam.IString: "text",
    genicam.ICommand: "command",
}


class _Parameter:
    """pypylon gives a placeholder for any name, which is neither readable nor writable."""

    def __init__(self, node: Any) -> None:
        self._node = node
        self.kind = next((kind for base, kind in _KINDS.items() if isinstance(node, base)), "other")
        self.readable, self.writable = node.IsReadable(), node.IsWritable()

    value = property(lambda self: self._node.GetValue())
    choices = property(lambda self: tuple(self._node.GetSymbolics()))
    limits = property(lambda self: (self._node.GetMin(), self._node.GetMax()))
    step = property(lambda self: self._node.GetInc())
    unit = property(lambda self: self._node.GetUnit())
    is_done = property(lambda self: self._node.IsDone())

    def write(self, text: str) -> None:
        try:
            self._node.FromString(text)
        except (genicam.InvalidArgumentException, genicam.OutOfRangeException, genicam.AccessException) as error:
            raise RefusedError(error) from error

    def run(self) -> None:
        self._node.Execute()


class BaslerCamera(Camera):
    """A camera that is reached through pylon.

    Attributes:
        device: pypylon's `InstantCamera`.
    """

    errors = (genicam.GenericException,)

    def __init__(self, bus: Bus, name: str, serial: str, found: Found) -> None:
        super().__init__(name, serial, found)
        self._bus = bus
        self.device = bus.open(name, serial)
        self._node_map, self._info = self.device.GetNodeMap(), self.device.GetDeviceInfo()
        self.port = self._info.GetInterface() if self.device.IsGigE() else None
        self.is_usb = self._info.GetDeviceClass() == "BaslerUsb"
        self._can_tell_ready = self.device.CanWaitForFrameTriggerReady()

    def _parameter(self, name: str) -> Any:
        return _Parameter(self._node_map.GetNode(name))

    def _save_features(self) -> str:
        return self._bus.save_features(self.device)

    def _load_features(self, features: str) -> None:
        self._bus.load_features(self.device, features)

    def _load_pfs(self, path: PathLike) -> None:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            features = file.read(MAX_PFS_BYTES)
        # pylon loads any text without complaint.
        if _PFS_MARK not in features or len(features) == MAX_PFS_BYTES:
            raise InputError(f"{path} is not a pylon feature file. In the pylon Viewer, use Camera > Save Features.")
        try:
            self._load_features(features)
        except genicam.GenericException as error:
            raise CaptureError(
                f"{self.label} refuses {path}: {cause(error)}. Save the file from a camera of the same model."
            ) from error

    def _pixel_format(self, name: str) -> PixelFormat:
        self._converts = name.startswith(_CONVERTED)
        return super()._pixel_format("RGB8" if self._converts else name)

    def _start(self) -> None:
        self.device.MaxNumBuffer.SetValue(self._buffers)
        self.device.StartGrabbing(pylon.GrabStrategy_OneByOne)

    def _stop(self) -> None:
        self.device.StopGrabbing()

    def _wait_until_ready(self, timeout_s: float) -> bool:
        return not self._can_tell_ready or self.device.WaitForFrameTriggerReady(
            round(timeout_s * 1000), pylon.TimeoutHandling_Return
        )

    def _trigger(self) -> None:
        self.device.ExecuteSoftwareTrigger()

    def _retrieve(self, timeout_ms: int) -> Delivery | None:
        grabbed = self.device.RetrieveResult(timeout_ms, pylon.TimeoutHandling_Return)
        if not grabbed.IsValid():
            return None
        block_id = grabbed.GetBlockID()
        damage = None if grabbed.GrabSucceeded() else grabbed.GetErrorDescription().split(". ")[0].rstrip(".")
        return Delivery(grabbed, None if block_id == _NO_BLOCK_ID else block_id, grabbed.GetTimeStamp(), damage)

    def _image(self, buffer: Any) -> Image:
        if self._converts:
            converter = pylon.ImageFormatConverter()
            converter.OutputPixelFormat = pylon.PixelType_RGB8packed
            pixels = converter.Convert(buffer).GetArray()
        else:
            pixels = buffer.GetArray()  # It copies, and unpacks 10 and 12-bit formats.
        buffer.Release()
        return self._format.develop(pixels)

    def _is_removed(self) -> bool:
        return self.device.IsCameraDeviceRemoved()

    def _release(self) -> None:
        self.device.DestroyDevice()

    def schedule_action(self, device_key: int, group_key: int, mask: int, at_ns: int) -> None:
        self._bus.schedule_action(device_key, group_key, mask, at_ns, self._info.GetSubnetAddress())

    def allow_transfer(self, seconds: float) -> None:
        # pylon gives up on a frame whose packets take longer than this.
        retention = self.device.GetStreamGrabberNodeMap().GetNode("FrameRetention")
        if retention.IsWritable():
            retention.SetValue(min(retention.GetMax(), max(retention.GetValue(), round(2000 * seconds))))

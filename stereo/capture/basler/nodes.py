"""Read and write a camera's parameters, whose names differ between generations."""

import math
from typing import Any

from pypylon import genicam

from stereo.capture.basler.bus import cause
from stereo.support.errors import CaptureError

# The current name of a parameter, and its names on older cameras.
_OLDER_NAMES = {
    "AcquisitionFrameRate": ("AcquisitionFrameRateAbs",),
    "BalanceRatio": ("BalanceRatioAbs",),
    "BslResultingAcquisitionFrameRate": ("ResultingFrameRate", "ResultingFrameRateAbs"),
    "ExposureTime": ("ExposureTimeAbs",),
    "Gain": ("GainAbs",),
    "PtpDataSetLatch": ("GevIEEE1588DataSetLatch",),
    "PtpEnable": ("GevIEEE1588",),
    "PtpOffsetFromMaster": ("GevIEEE1588OffsetFromMaster",),
    "PtpStatus": ("GevIEEE1588StatusLatched",),
    "SensorHeight": ("HeightMax",),
    "SensorWidth": ("WidthMax",),
    "TimestampLatch": ("GevTimestampControlLatch",),
    "TimestampLatchValue": ("GevTimestampValue",),
}
# Sensors round a time to whole rows, and a gain to their own steps.
_ROUNDING = 0.05


class Nodes:
    """One camera's parameters, by their current names."""

    def __init__(self, node_map: Any, label: str) -> None:
        self._map = node_map
        self.label = label

    def find(self, name: str) -> Any:
        """The parameter, or None. pypylon gives a placeholder for any name, so only access tells."""
        nodes = (self._map.GetNode(each) for each in (name, *_OLDER_NAMES.get(name, ())))
        return next((node for node in nodes if node.IsReadable() or node.IsWritable()), None)

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        node = self.find(name)
        return node.GetValue() if node is not None and node.IsReadable() else default

    def choices(self, name: str) -> tuple[str, ...]:
        node = self.find(name)
        return tuple(node.GetSymbolics()) if node is not None else ()

    def run(self, name: str) -> None:
        self._writable(name).Execute()

    def set(self, name: str, value: str | float, *, slack: float = 0.0) -> None:
        """Write a value, and refuse to go on unless the camera reads it back, within `slack` if it is a float."""
        node = self._writable(name)
        if isinstance(node, genicam.IEnumeration):
            value = next((choice for choice in node.GetSymbolics() if choice.lower() == str(value).lower()), value)
        elif isinstance(node, genicam.IBoolean):
            value = {"true": 1, "on": 1, "false": 0, "off": 0}.get(str(value).lower(), value)
        try:
            node.FromString(str(value))
        except (genicam.InvalidArgumentException, genicam.OutOfRangeException, genicam.AccessException) as error:
            raise CaptureError(f"{self.label} can't set {name} to {value}. {_allowed(node, error)}") from error
        if node.IsReadable() and not _agrees(actual := node.GetValue(), value, slack):
            raise CaptureError(f"{self.label} reads {name} back as {actual} after it was set to {value}. Use {actual}.")

    def set_if_present(self, name: str, value: str | float) -> None:
        node = self.find(name)
        if node is not None and node.IsWritable():
            self.set(name, value)

    def _writable(self, name: str) -> Any:
        node = self.find(name)
        if node is None:
            raise CaptureError(f"{self.label} has no setting {name}, or not in its present mode. Leave it out.")
        if not node.IsWritable():
            raise CaptureError(f"{self.label} can't change {name}: it is read-only, or another setting locks it.")
        return node


def _agrees(actual: Any, asked: str | float, slack: float) -> bool:
    if isinstance(actual, float):
        return math.isclose(actual, float(asked), rel_tol=_ROUNDING, abs_tol=slack)
    if isinstance(actual, int):
        return str(asked).lower().startswith("0x") or actual == float(asked)
    return actual == str(asked)


def _allowed(node: Any, error: Exception) -> str:
    if isinstance(node, genicam.IEnumeration):
        return f"It offers {', '.join(node.GetSymbolics())}."
    if isinstance(node, genicam.IInteger):
        return f"It takes {node.GetMin()} to {node.GetMax()} in steps of {node.GetInc()}."
    if isinstance(node, genicam.IFloat):
        return f"It takes {node.GetMin():g} to {node.GetMax():g} {node.GetUnit()}".rstrip() + "."
    return f"{cause(error)}."

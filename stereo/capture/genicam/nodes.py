"""Read and write a camera's parameters, whose names differ between makers and generations."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, Protocol

from stereo.support.errors import CaptureError

# The current name of a parameter, and its names on other cameras.
_OTHER_NAMES = {
    "AcquisitionFrameRate": ("AcquisitionFrameRateAbs",),
    "AcquisitionFrameRateEnable": ("AcquisitionFrameRateEnabled",),
    "BalanceRatio": ("BalanceRatioAbs",),
    "BslResultingAcquisitionFrameRate": (
        "ResultingFrameRate",
        "ResultingFrameRateAbs",
        "AcquisitionResultingFrameRate",
    ),
    "ExposureTime": ("ExposureTimeAbs",),
    "Gain": ("GainAbs",),
    "PtpDataSetLatch": ("GevIEEE1588DataSetLatch",),
    "PtpEnable": ("GevIEEE1588",),
    "PtpOffsetFromMaster": ("GevIEEE1588OffsetFromMaster", "GevIEEE1588OffsetFromMasterLatched"),
    "PtpStatus": ("GevIEEE1588StatusLatched", "GevIEEE1588Status"),
    "SensorHeight": ("HeightMax",),
    "SensorWidth": ("WidthMax",),
    "TimestampLatch": ("GevTimestampControlLatch",),
    "TimestampLatchValue": ("GevTimestampValue", "Timestamp"),
}
# Sensors round a time to whole rows, and a gain to their own steps.
_ROUNDING = 0.05
_COMMAND_S = 5.0
_POLL_S = 0.01

Kind = Literal["choice", "flag", "integer", "float", "text", "command", "other"]
Changes = list[tuple[str, Any]]
"""Each parameter that was written, with the value that it had, in order."""


class RefusedError(Exception):
    """A parameter doesn't take a value."""


class Parameter(Protocol):
    """One GenICam node, as a transport's library gives it."""

    @property
    def kind(self) -> Kind: ...
    @property
    def readable(self) -> bool: ...
    @property
    def writable(self) -> bool: ...
    @property
    def value(self) -> Any: ...
    @property
    def choices(self) -> tuple[str, ...]: ...
    @property
    def limits(self) -> tuple[Any, Any]: ...
    @property
    def step(self) -> int: ...
    @property
    def unit(self) -> str: ...
    @property
    def is_done(self) -> bool: ...
    def write(self, text: str) -> None:
        """Raise `RefusedError` for a value that it doesn't take."""

    def run(self) -> None: ...


def cause(error: Exception) -> str:
    """GenICam's message, without its place in the library's source."""
    return " ".join(str(error).split(" : ")[0].split()).rstrip(".")


class Nodes:
    """One camera's parameters, by their current names.

    Args:
        changes: Gets what `set` replaces, for `undo`.
    """

    def __init__(self, lookup: Callable[[str], Parameter | None], label: str, changes: Changes | None = None) -> None:
        self._lookup, self.label = lookup, label
        self._changes = [] if changes is None else changes

    def find(self, name: str) -> Parameter | None:
        """The parameter, if the camera has it in its present mode."""
        nodes = map(self._lookup, (name, *_OTHER_NAMES.get(name, ())))
        # Some cameras give a parameter's name to a category.
        return next(
            (node for node in nodes if node and node.kind != "other" and (node.readable or node.writable)), None
        )

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        node = self.find(name)
        return node.value if node is not None and node.readable else default

    def choices(self, name: str) -> tuple[str, ...]:
        node = self.find(name)
        return node.choices if node is not None else ()

    def run(self, name: str) -> None:
        self._writable(name).run()

    def set(self, name: str, value: str | float, *, slack: float = 0.0) -> None:
        """Write a value, and refuse to go on unless the camera reads it back, within `slack` if it is a float.

        A command is run, and waited for.
        """
        node = self._writable(name)
        if node.kind == "choice":
            value = next((choice for choice in node.choices if choice.lower() == str(value).lower()), value)
        elif node.kind in ("flag", "command"):
            value = {"true": 1, "on": 1, "false": 0, "off": 0}.get(str(value).lower(), value)
        if node.kind == "command":
            self._run_to_end(name, node, value)
            return
        # Of a parameter that is switched again and again, the first value is enough.
        if node.readable and [name] != [changed for changed, _ in self._changes[-1:]]:
            self._changes.append((name, node.value))
        try:
            node.write(str(value))
        except RefusedError as error:
            raise CaptureError(f"{self.label} can't set {name} to {value}. {_allowed(node, error)}") from error
        if node.readable and not _agrees(actual := node.value, value, slack):
            raise CaptureError(f"{self.label} reads {name} back as {actual} after it was set to {value}. Use {actual}.")

    def set_if_present(self, name: str, value: str | float) -> None:
        node = self.find(name)
        if node is not None and node.writable:
            self.set(name, value)

    def put_back(self, name: str, value: Any) -> None:
        """Give a parameter an earlier value, if it differs and the camera takes it."""
        node = self.find(name)
        if node is not None and node.writable and node.readable and node.value != value:
            with suppress(RefusedError):
                node.write(str(int(value) if isinstance(value, bool) else value))

    def undo(self) -> None:
        """Take back every change, the last first, so that each finds its selector as it was."""
        while self._changes:
            self.put_back(*self._changes[-1])
            self._changes.pop()

    def _writable(self, name: str) -> Parameter:
        node = self.find(name)
        if node is None:
            raise CaptureError(f"{self.label} has no setting {name}, or not in its present mode. Leave it out.")
        if not node.writable:
            raise CaptureError(f"{self.label} can't change {name}: it is read-only, or another setting locks it.")
        return node

    def _run_to_end(self, name: str, node: Parameter, value: str | float) -> None:
        if str(value) != "1":
            raise CaptureError(f"{self.label} has {name} as a command, which takes no {value}. Run it with {name}=1.")
        node.run()
        deadline = time.perf_counter() + _COMMAND_S
        while not node.is_done:
            if time.perf_counter() > deadline:
                raise CaptureError(f"{self.label} did not finish {name} within {_COMMAND_S:g} s.")
            time.sleep(_POLL_S)


def _agrees(actual: Any, asked: str | float, slack: float) -> bool:
    if not isinstance(actual, int | float):
        return actual == str(asked)
    try:
        number = int(str(asked), 16) if str(asked).lower().startswith("0x") else float(asked)
    except ValueError:  # GenICam reads as much of a number as it can, so it takes "5ms" for 5.
        return False
    return (
        math.isclose(actual, number, rel_tol=_ROUNDING, abs_tol=slack)
        if isinstance(actual, float)
        else actual == number
    )


def _allowed(node: Parameter, error: Exception) -> str:
    if node.kind == "choice":
        return f"It offers {', '.join(node.choices)}."
    if node.kind == "integer":
        return f"It takes {node.limits[0]} to {node.limits[1]} in steps of {node.step}."
    if node.kind == "float":
        return f"It takes {node.limits[0]:g} to {node.limits[1]:g} {node.unit}".rstrip() + "."
    return f"{cause(error)}."

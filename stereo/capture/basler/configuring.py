"""Apply settings to a camera, and read back what it made of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stereo.capture.basler.nodes import Nodes
from stereo.capture.settings import CameraSettings
from stereo.geometry import Readout
from stereo.support.errors import CaptureError, InputError
from stereo.support.files import PathLike

MAX_PFS_BYTES = 16 * 2**20
_PFS_MARK = "05D8C294-F295-4dfb-9D01-096BD04049F4"
_COLOURS = ("Red", "Green", "Blue")
_REGION = ("OffsetX", "OffsetY", "Width", "Height")
_AXES = ("Horizontal", "Vertical")


def read_pfs(path: PathLike) -> str:
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        features = file.read(MAX_PFS_BYTES)
    # pylon loads any text without complaint.
    if _PFS_MARK not in features or len(features) == MAX_PFS_BYTES:
        raise InputError(f"{path} is not a pylon feature file. In the pylon Viewer, use Camera > Save Features.")
    return features


def apply_settings(nodes: Nodes, settings: CameraSettings) -> None:
    # The format and the binning change the ranges of what follows.
    if settings.pixel_format is not None:
        nodes.set("PixelFormat", _own_format_name(nodes, settings.pixel_format))
    if settings.binning is not None and (settings.binning != 1 or nodes.has("BinningHorizontal")):
        for axis in _AXES:
            nodes.set(f"Binning{axis}", settings.binning)
    if settings.region is not None:
        _set_region(nodes, settings.region)
    if settings.exposure_s is not None:
        nodes.set_if_present("ExposureAuto", "Off")
        nodes.set_if_present("ExposureMode", "Timed")
        nodes.set("ExposureTime", settings.exposure_s * 1e6, slack=40)
    if settings.gain_db is not None or settings.gain_raw is not None:
        _set_gain(nodes, settings)
    if settings.white_balance is not None:
        _set_white_balance(nodes, settings.white_balance)
    if settings.strobe is not None:
        drive_line(nodes, settings.strobe, "ExposureActive")
    for name, value in settings.nodes.items() if isinstance(settings.nodes, Mapping) else settings.nodes:
        nodes.set(name, value)


def _own_format_name(nodes: Nodes, name: str) -> str:
    # RGB8 was RGB8Packed. Mono12p and Mono12Packed are different layouts, but unpack to the same image.
    stem = name.lower().removesuffix("packed").removesuffix("p")
    same = (stem, f"{stem}packed") if stem in ("rgb8", "bgr8") else (f"{stem}p", f"{stem}packed")
    offered = {choice.lower(): choice for choice in nodes.choices("PixelFormat")}
    if name.lower() in offered or name.lower() not in same:
        return name
    return next((offered[each] for each in same if each in offered), name)


def _set_region(nodes: Nodes, region: tuple[int, int, int, int]) -> None:
    for axis in "XY":
        nodes.set_if_present(f"Center{axis}", False)
        nodes.set(f"Offset{axis}", 0)
    for name, value in reversed(list(zip(_REGION, region, strict=True))):
        nodes.set(name, value)


def _set_gain(nodes: Nodes, settings: CameraSettings) -> None:
    nodes.set_if_present("GainAuto", "Off")
    if settings.gain_raw is not None:
        nodes.set("GainRaw", settings.gain_raw)
    elif not nodes.has("Gain") and (raw := nodes.find("GainRaw")) is not None:
        raise CaptureError(
            f"{nodes.label} has no gain in dB, and its raw unit depends on the model. Give {raw.GetMin()} to "
            f"{raw.GetMax()}, as in --gain {raw.GetMin()}raw (gain_raw={raw.GetMin()} in Python)."
        )
    elif settings.gain_db is not None:
        nodes.set("Gain", settings.gain_db, slack=0.3)


def _set_white_balance(nodes: Nodes, balance: str | tuple[float, float, float]) -> None:
    if not nodes.has("BalanceWhiteAuto") and not nodes.has("BalanceRatio"):
        raise CaptureError(f"{nodes.label} has no white balance, as a mono camera hasn't. Leave it out.")
    if isinstance(balance, str):
        nodes.set("BalanceWhiteAuto", balance)
        return
    nodes.set_if_present("BalanceWhiteAuto", "Off")
    for colour, ratio in zip(_COLOURS, balance, strict=True):
        nodes.set("BalanceRatioSelector", colour)
        nodes.set("BalanceRatio", ratio)


def drive_line(nodes: Nodes, line: str, signal: str) -> str:
    """Make a line an output of the first signal whose name starts with `signal`, and return that name."""
    select_line(nodes, line, "Output")
    source = next((choice for choice in nodes.choices("LineSource") if choice.startswith(signal)), signal)
    nodes.set("LineSource", source)
    return source


def select_line(nodes: Nodes, line: str, mode: str) -> None:
    nodes.set("LineSelector", line)
    if nodes.get("LineMode", mode) != mode:
        nodes.set("LineMode", mode)


def take_over_mirroring(nodes: Nodes) -> tuple[bool, bool]:
    """Switch the camera's mirroring off, and say which axes the host must mirror in its place.

    Whether a mirrored camera's region moves on the sensor depends on the model, so its geometry would be unknown.
    """
    mirrored = bool(nodes.get("ReverseX")), bool(nodes.get("ReverseY"))
    for axis, on in zip("XY", mirrored, strict=True):
        if on:
            nodes.set(f"Reverse{axis}", False)
    return mirrored


def read_readout(nodes: Nodes, mirrored: tuple[bool, bool]) -> Readout | None:
    """Where the image lies on the sensor, or None if decimation or scaling hides that."""
    if any(nodes.get(f"{kind}{axis}", 1) != 1 for kind in ("Decimation", "Scaling") for axis in _AXES):
        return None
    across, down = (nodes.get(f"Binning{axis}", 1) for axis in _AXES)
    origin = nodes.get("OffsetX", 0) * across, nodes.get("OffsetY", 0) * down
    return Readout((nodes.get("SensorWidth"), nodes.get("SensorHeight")), origin, (across, down), mirrored)


def read_settings(nodes: Nodes) -> dict[str, Any]:
    exposure_us = nodes.get("ExposureTime")
    found = {
        "model": nodes.get("DeviceModelName"),
        "firmware": nodes.get("DeviceFirmwareVersion"),
        "pixel_format": nodes.get("PixelFormat"),
        "region": [nodes.get(name, 0) for name in _REGION],
        "binning": [nodes.get(f"Binning{axis}", 1) for axis in _AXES],
        "exposure_s": exposure_us and exposure_us / 1e6,
        "exposure_auto": nodes.get("ExposureAuto"),
        "gain_db": nodes.get("Gain"),
        "gain_raw": None if nodes.has("Gain") else nodes.get("GainRaw"),
        "gain_auto": nodes.get("GainAuto"),
        "white_balance": [_balance_ratio(nodes, colour) for colour in _COLOURS] if nodes.has("BalanceRatio") else None,
        "white_balance_auto": nodes.get("BalanceWhiteAuto"),
        "trigger_source": nodes.get("TriggerSource"),
    }
    return {name: value for name, value in found.items() if value is not None}


def _balance_ratio(nodes: Nodes, colour: str) -> float:
    nodes.set("BalanceRatioSelector", colour)
    return nodes.get("BalanceRatio")

"""Apply settings to a camera, and read back what it made of them."""

from collections.abc import Mapping
from typing import Any

from stereo.capture.genicam.nodes import Nodes
from stereo.capture.settings import CameraSettings
from stereo.geometry import Readout
from stereo.support.errors import CaptureError, InputError

_COLOURS = ("Red", "Green", "Blue")
_REGION = ("OffsetX", "OffsetY", "Width", "Height")
_AXES = ("Horizontal", "Vertical")
# With any other value, an image is no single evenly spaced part of the sensor, or comes in a form that we can't read.
_WHOLE_IMAGE = {
    **dict.fromkeys([f"Scaling{axis}{suffix}" for axis in _AXES for suffix in ("", "Abs")], 1),
    "BslScalingFactor": 1,
    **dict.fromkeys(["BslMultipleROIRowsEnable", "BslMultipleROIColumnsEnable", "StackedZoneImagingEnable"], 0),
    "ImageCompressionMode": "Off",
}


def apply_settings(nodes: Nodes, settings: CameraSettings) -> None:
    others = list(settings.nodes.items() if isinstance(settings.nodes, Mapping) else settings.nodes)
    # A user set replaces all that was set before it, so it and its selector come first.
    for name, value in others if "UserSetLoad" in dict(others) else ():
        if name in ("UserSetSelector", "UserSetLoad"):
            nodes.set(name, value)
    # Triggers set the pace. A limit left in the camera would make it ignore some.
    nodes.set_if_present("AcquisitionFrameRateEnable", False)
    nodes.set_if_present("ImageCompressionMode", "Off")
    nodes.set_if_present("GenDCStreamingMode", "Off")
    # A sequencer gives each frame its own region and exposure.
    nodes.set_if_present("SequenceEnable", False)
    nodes.set_if_present("SequencerMode", "Off")
    # In its legacy mode, a Basler scout has no FrameStart trigger.
    nodes.set_if_present("TriggerControlImplementation", "Standard")
    _apply_fields(nodes, settings)
    for name, value in others:
        if name != "UserSetLoad":
            nodes.set(name, value)
    nodes.set_if_present("AcquisitionMode", "Continuous")
    _refuse_pieced_images(nodes)


def _apply_fields(nodes: Nodes, settings: CameraSettings) -> None:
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


def _refuse_pieced_images(nodes: Nodes) -> None:
    remedies = [f"{name}={plain}" for name, plain in _WHOLE_IMAGE.items() if nodes.get(name, plain) != plain]
    for zone in nodes.choices("ROIZoneSelector"):
        nodes.set("ROIZoneSelector", zone)
        if nodes.get("ROIZoneMode") == "On":
            remedies += [f"ROIZoneSelector={zone}", "ROIZoneMode=Off"]
    if remedies:
        raise CaptureError(
            f"{nodes.label} scales, compresses or pieces together its image, which no calibration describes. "
            f"Switch that off with --set {' --set '.join(remedies)}, and use --region or --binning instead."
        )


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
        nodes.set_if_present(f"Offset{axis}", 0)
    for name, value in reversed(list(zip(_REGION, region, strict=True))):
        if value:
            nodes.set(name, value)


def _set_gain(nodes: Nodes, settings: CameraSettings) -> None:
    nodes.set_if_present("GainAuto", "Off")
    if settings.gain_raw is not None:
        nodes.set("GainRaw", settings.gain_raw)
    elif not nodes.has("Gain") and (raw := nodes.find("GainRaw")) is not None:
        raise CaptureError(
            f"{nodes.label} has no gain in dB, and its raw unit depends on the model. Give {raw.limits[0]} to "
            f"{raw.limits[1]}, as in --gain {raw.limits[0]}raw (gain_raw={raw.limits[0]} in Python)."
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
    offered = nodes.choices("BalanceRatioSelector")
    green = 1 if "Green" in offered else balance[1]  # Some cameras fix it at 1.
    for colour, ratio in zip(_COLOURS, balance, strict=True):
        if colour != "Green" or colour in offered:
            nodes.set("BalanceRatioSelector", colour)
            nodes.set("BalanceRatio", ratio / green)


def drive_line(nodes: Nodes, line: str, signal: str) -> str:
    """Make a line an output of the first signal whose name starts with `signal`, and return that name.

    Args:
        line: "Line2" is high while the signal is active, and "Line2:low" is pulled low.
    """
    line, _, level = (part.strip() for part in line.partition(":"))
    if level.lower() not in ("", "high", "low"):
        raise InputError(f"An output is {line}, which is high while active, or {line}:low. It can't be {level!r}.")
    select_line(nodes, line, "Output")
    # An open collector conducts while its signal is active, which pulls the line low.
    nodes.set_if_present("LineInverter", level.lower() != "low")
    source = next((choice for choice in nodes.choices("LineSource") if choice.startswith(signal)), signal)
    nodes.set("LineSource", source)
    return source


def drive_by_command(nodes: Nodes, line: str) -> None:
    """Make a line follow `UserOutputValue`, and switch it off."""
    signal = drive_line(nodes, line, "UserOutput")
    # Makers spell the selector's entries differently. On older Baslers the signal has no number, and OutN has the Nth.
    number = signal.removeprefix("UserOutput") or line.partition(":")[0].strip().lower().removeprefix("out")
    for name in (f"UserOutput{number}", f"UserOutputValue{number}"):
        if name in nodes.choices("UserOutputSelector"):
            nodes.set("UserOutputSelector", name)
    nodes.set("UserOutputValue", False)


def select_line(nodes: Nodes, line: str, mode: str) -> None:
    if mode == "Input" and not nodes.has("LineSelector"):  # Its lines can't be changed, and are inputs by name.
        return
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
    """Where the image lies on the sensor, or None if the camera doesn't give the sensor's size."""
    if not (nodes.has("SensorWidth") and nodes.has("SensorHeight")):
        return None
    # Decimation spaces pixels as binning does, to within half of one.
    across, down = (nodes.get(f"Binning{axis}", 1) * nodes.get(f"Decimation{axis}", 1) for axis in _AXES)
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
    if colour not in nodes.choices("BalanceRatioSelector"):
        return 1.0
    nodes.set("BalanceRatioSelector", colour)
    return nodes.get("BalanceRatio")

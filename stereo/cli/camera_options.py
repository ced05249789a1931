"""Camera settings as people type them."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from stereo.capture import CameraSettings

_SECONDS = {"us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0}
# A comma before exactly three digits may be a thousands separator.
_NUMBER = r"(\d+(?:\.\d*|,(?!\d{3}(?!\d))\d+)?|0,\d+|\.\d+)"


def _read(pattern: str, text: str, option: str, example: str) -> tuple[str, ...]:
    found = re.fullmatch(pattern, text.strip().lower())
    if found is None:
        raise typer.BadParameter(f"Can't read {text!r}. Write it like {example}.", param_hint=option)
    return tuple(part and part.replace(",", ".") for part in found.groups())


def parse_seconds(text: str, option: str) -> float:
    number, unit = _read(rf"{_NUMBER}\s*({'|'.join(_SECONDS)})", text, option, "500us, 2.5ms or 10s")
    if not float(number):
        raise typer.BadParameter("A time must be more than zero.", param_hint=option)
    return float(number) * _SECONDS[unit]


def parse_size(text: str, option: str) -> tuple[int, int]:
    width, height = _read(r"(\d+)\s*[x×*]\s*(\d+)", text, option, "2560x720")  # noqa: RUF001
    return int(width), int(height)


def _gain(text: str) -> dict[str, Any]:
    if text.strip().lower().endswith("raw"):
        return {"gain_raw": int(*_read(r"(\d+)\s*raw", text, "--gain", "300raw"))}
    return {"gain_db": float(*_read(rf"{_NUMBER}\s*(?:db)?", text, "--gain", "6dB, or 300raw on older GigE cameras"))}


def _region(text: str) -> dict[str, Any]:
    width, height, x, y = _read(r"(\d+)\s*x\s*(\d+)(?:\+(\d+)\+(\d+))?", text, "--region", "1600x1200+64+32")
    return {"region": (int(x or 0), int(y or 0), int(width), int(height))}


def _white_balance(text: str) -> dict[str, Any]:
    if text.lower() in ("once", "continuous"):
        return {"white_balance": text.lower()}
    ratios = _read(":".join([_NUMBER] * 3), text, "--white-balance", "once, continuous or 1.4:1:1.9")
    return {"white_balance": tuple(map(float, ratios))}


_READERS: dict[str, Callable[[str], dict[str, Any]]] = {
    "pfs": lambda text: {"pfs": Path(text)},
    "exposure": lambda text: {"exposure_s": parse_seconds(text, "--exposure")},
    "gain": _gain,
    "region": _region,
    "binning": lambda text: {"binning": int(*_read(r"(\d)(?:x\1)?", text, "--binning", "2"))},
    "pixel_format": lambda text: {"pixel_format": text},
    "white_balance": _white_balance,
    "strobe": lambda text: {"strobe": text},
}
SETTING_OPTIONS = (*_READERS, "set_nodes")


def parse_settings(typed: Mapping[str, Sequence[str] | None], names: Sequence[str]) -> dict[str, "CameraSettings"]:
    """Give each camera the values typed for all, then those typed as NAME=VALUE for it alone."""
    from stereo.capture import CameraSettings

    fields: dict[str, dict[str, Any]] = {name: {"nodes": []} for name in names}
    for option, read in _READERS.items():
        for text in sorted(typed[option] or [], key=lambda text: "=" in text):
            owner, value = text.split("=", 1) if "=" in text else ("", text)
            # One strobe serves the whole rig.
            for name in _owners(owner, names[:1] if option == "strobe" and not owner else names, f"--{option}"):
                fields[name] |= read(value.strip())
    for text in typed["set_nodes"] or []:
        target, equals, value = text.partition("=")
        owner, _, node = target.strip().rpartition(".")
        if not equals or not node:
            raise typer.BadParameter(f"Write {text!r} like Gamma=0.8 or left.Gamma=0.8.", param_hint="--set")
        for name in _owners(owner, names, "--set"):
            fields[name]["nodes"].append((node, value.strip()))
    return {name: CameraSettings(**own) for name, own in fields.items()}


def _owners(owner: str, names: Sequence[str], option: str) -> Sequence[str]:
    if owner and owner.strip() not in names:
        message = f"No camera is named {owner!r}. They are {', '.join(names)}."
        raise typer.BadParameter(message, param_hint=option.replace("_", "-"))
    return [owner.strip()] if owner else names

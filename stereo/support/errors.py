"""Errors that a user can act on. Each message names the cause and the remedy."""

import logging
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

NOTICES = logging.getLogger("stereo.notices")
"""Explains a wait. Its records are warnings only so that they show where logging isn't set up."""


class RigsightError(Exception):
    """The base of every expected failure. Commands print its message without a traceback."""


class InputError(RigsightError, ValueError):
    """A file, folder or value can't be used as given."""


class UnfitRigError(InputError):
    """The images show that a rig no longer holds its calibration, or isn't theirs."""


class CalibrationError(RigsightError):
    """The views don't give a calibration that can be trusted."""


class CaptureError(RigsightError):
    """A camera is absent, busy, misconfigured or silent."""


class MissingExtraError(RigsightError, ImportError):
    """An optional dependency isn't installed, or can't be loaded."""


def first_fault(error: "ValidationError") -> str:
    """Say where a validation failed and why, as in `cameras[0].matrix: Field required`."""
    fault = error.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).removeprefix(".")
    return ": ".join(filter(None, [place, fault["msg"].removeprefix("Value error, ").rstrip(".")]))

"""Errors that a user can act on. Each message names the cause and the remedy."""


class RigsightError(Exception):
    """The base of every expected failure. Commands print its message without a traceback."""


class InputError(RigsightError, ValueError):
    """A file, folder or value can't be used as given."""


class CalibrationError(RigsightError):
    """The views don't give a calibration that can be trusted."""


class CaptureError(RigsightError):
    """A camera is absent, busy, misconfigured or silent."""


class MissingExtraError(RigsightError, ImportError):
    """An optional dependency isn't installed, or can't be loaded."""

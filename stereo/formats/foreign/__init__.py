"""The calibration files of other tools."""

from stereo.formats.foreign.converting import FORMATS, read_calibration, write_calibration

__all__ = ["FORMATS", "read_calibration", "write_calibration"]

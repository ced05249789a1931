"""Exports to ONNX and OpenVINO, in float and int8."""

from detection.exporting.checked import Export, ExportError, export

__all__ = ["Export", "ExportError", "export"]

"""The only place that imports the runtimes, because their telemetry must be off before they load."""

import importlib
import importlib.util
import os
from typing import Any

from stereo.support.extras import needs_extra

_NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1", "ORT_DISABLE_TELEMETRY": "1"}


def is_installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def load_library(name: str) -> Any:
    """Import a library of the `deploy` extra."""
    os.environ.update(_NO_TELEMETRY)
    with needs_extra("deploy"):
        library = importlib.import_module(name)
    if name == "onnxruntime":
        library.disable_telemetry_events()  # Windows's own tracing ignores the variable.
    return library

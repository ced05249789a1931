import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STEREO = ["support", "geometry", "formats", "capture", "calibration", "depth", "measuring", "mapping"]
STEREO += ["simulation", "guidance", "cli"]
DETECTION = [
    "boxes",
    "patches",
    "detections",
    "views",
    "visibility",
    "card",
    "presets",
    "layers",
    "models",
    "data",
    "inference",
    "evaluation",
]
DETECTION += ["exporting", "training", "anomaly", "shape", "findings", "reporting", "alerts", "inspection", "site"]
DETECTION += ["demo", "cli"]
LAYERS = [f"stereo.{part}" for part in STEREO] + [f"detection.{part}" for part in DETECTION]
# Rig.load and Rig.save hand over to the file format when called.
ALLOWED = {("stereo.geometry.rig", "stereo.formats.rig_file")}


def layer(module):
    """A top-level name such as `stereo.Rig` may come from any part, so it ranks with its package's commands."""
    package, part, *_ = module.split(".")
    return LAYERS.index(f"{package}.{part}" if f"{package}.{part}" in LAYERS else f"{package}.cli")


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module in {"stereo", "detection"}:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def test_each_part_imports_only_from_those_before_it():
    upward = set()
    for path in [*ROOT.glob("stereo/**/*.py"), *ROOT.glob("detection/**/*.py")]:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for imported in imported_modules(path):
            if imported.startswith(("stereo.", "detection.")) and layer(imported) > layer(module):
                upward.add((module, imported))
    assert upward == ALLOWED


def loaded_by(code):
    probe = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", probe], text=True).split())


def test_only_the_basler_source_loads_an_optional_dependency():
    code = "import stereo\n[getattr(stereo, name) for name in stereo.__all__ if name != 'BaslerSource']"
    assert not {"torch", "kornia", "open3d", "pypylon", "flask", "detection"} & loaded_by(code)


@pytest.mark.parametrize("package", ["stereo", "detection"])
def test_help_loads_no_heavy_library(package):
    loaded = loaded_by(f"from {package}.cli import app\napp(['--help'], standalone_mode=False)")
    assert not {"numpy", "cv2", "numba", "scipy", "torch", "matplotlib", "pydantic"} & loaded


def test_every_public_name_of_detection_resolves():
    assert "torch" in loaded_by("from detection import *")

"""Simulated recordings on disk, with their truth beside them."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from stereo.capture import Recorder
from stereo.simulation.defects import DEFECT_LABELS
from stereo.simulation.rendering import View
from stereo.simulation.scene import Scene
from stereo.simulation.source import SimulatedSource
from stereo.support.files import PathLike, atomic_folder
from stereo.support.progress import progress

TRUTH_VERSION = 1


def save_simulation(
    source: SimulatedSource, folder: PathLike, *, count: int | None = None, overwrite: bool = False
) -> list[dict[str, Any]]:
    """Write a recording, with `true_rig.json`, `truth.json`, and the first camera's exact depth and YOLO labels.

    Args:
        count: How many scenes to expect, for the progress bar.

    Returns:
        The `frame_sets` of `truth.json`.
    """
    frame_sets = []
    with atomic_folder(folder, overwrite=overwrite) as draft, Recorder(draft, compress=True) as recorder:
        for name in ("true_depth", "labels"):
            (draft / name).mkdir(exist_ok=True)
        for frames, scene, views in progress(source.with_truth(), "Rendering", count or source.count):
            recorder.write(frames)
            view = views[source.names[0]]
            np.save(draft / "true_depth" / f"{frames.key}.npy", view.z_m)
            write_yolo_labels(view, draft / "labels" / f"{frames.key}.txt")
            pose = scene.rig_from_scene.matrix.tolist()
            frame_sets.append({"key": frames.key, "rig_from_scene": pose, "defects": describe_defects(scene, view)})
        source.rig.save(draft / "true_rig.json")
        (draft / "labels" / "classes.txt").write_text("\n".join(DEFECT_LABELS) + "\n")
        (draft / "truth.json").write_text(json.dumps({"version": TRUTH_VERSION, "frame_sets": frame_sets}, indent=2))
    return frame_sets


def write_yolo_labels(view: View, path: Path) -> None:
    """Write a view's boxes, with classes numbered as in `DEFECT_LABELS`. Other kinds get no box."""
    known = [index for index, label in enumerate(view.labels) if label in DEFECT_LABELS]
    corners = view.xyxy[known].reshape(-1, 2, 2) / view.z_m.shape[::-1]
    class_ids = [DEFECT_LABELS.index(view.labels[index]) for index in known]
    rows = np.column_stack([class_ids, corners.mean(axis=1), np.ptp(corners, axis=1)])
    np.savetxt(path, rows, fmt="%d %.6f %.6f %.6f %.6f")


def describe_defects(scene: Scene, view: View) -> list[dict[str, Any]]:
    """The truth about each defect in sight, ready for JSON."""
    return [
        {
            "label": defect.label,
            "xyxy": box.tolist(),
            "position_in_rig_m": scene.position_in_rig_m(defect).tolist(),
            "size_m": defect.size_m,
            "relief_m": defect.relief_m,
        }
        for defect, box in zip(view.defects, view.xyxy, strict=True)
    ]

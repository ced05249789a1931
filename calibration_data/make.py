"""Render the simulated photos in this folder again."""

import json
from pathlib import Path

import stereo
from stereo import simulation

FOLDER = Path(__file__).parent
BOARD = stereo.Chessboard(inner_corners=(9, 6), square_m=0.03)
CABINET_DEFECTS = [("condensation", "dent", "loose_part"), ("crack", "fouling", "missing_part")]

rig = simulation.stereo_rig()
rig.save(FOLDER / "true_rig.json", overwrite=True)
poses = simulation.board_poses(rig, BOARD, 14)
scenes = {
    "boards": [simulation.board_scene(BOARD, pose, seed=seed) for seed, pose in enumerate(poses)],
    "cabinets": [simulation.cabinet_scene(seed, defects=labels) for seed, labels in enumerate(CABINET_DEFECTS)],
}

true_defects = {}
for kind in scenes:
    for number, (frames, scene, views) in enumerate(simulation.SimulatedSource(rig, scenes[kind]).with_truth(), 1):
        for name, image in frames.items():
            stereo.write_image(FOLDER / kind / f"{name}{number:02d}.jpg", image, overwrite=True)
        if kind == "cabinets":
            true_defects[f"{number:02d}"] = simulation.describe_defects(scene, views["left"])
(FOLDER / "true_defects.json").write_text(json.dumps(true_defects, indent=2) + "\n")

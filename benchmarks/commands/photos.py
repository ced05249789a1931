"""Render the photos that timing.py runs on: python photos.py WORK. No setting was chosen on them."""

import sys
from pathlib import Path

import numpy as np

import stereo
from stereo import simulation

BOARD = stereo.Chessboard((9, 6), 0.025)
SEED = 2027


def render(work):
    rig = simulation.stereo_rig(image_size=(1280, 960))
    rig.save(work / "rig.json")
    stereo.write_calibration(rig, work / "rig.yml", "opencv")
    boards = (simulation.board_scene(BOARD, pose) for pose in simulation.board_poses(rig, BOARD, 15, SEED))
    cabinets = (simulation.cabinet_scene(SEED + number, distance_m=0.9) for number in range(2))
    for name, scenes in [("boards", boards), ("cabinets", cabinets)]:
        for frames in simulation.SimulatedSource(rig, scenes):
            for camera, image in frames.items():
                stereo.write_image(work / name / camera / f"{frames.key}.jpg", image)
    random = np.random.default_rng(SEED)
    (work / "labelled").mkdir()
    for number in range(20_000):
        (work / "labelled" / f"{number}.pgm").write_bytes(b"P5 64 64 255\n" + random.bytes(64 * 64))


if __name__ == "__main__":
    render(Path(sys.argv[1]))

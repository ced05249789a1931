"""The drift check on real calibration photos: with each rig as calibrated, and turned by 0.1 degree."""

import argparse
import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import stereo
from stereo.calibration import parse_board
from stereo.depth import Rectifier, check_drift

SETS = {
    "calibration/opencv-samples": "chessboard:9x6:25mm",
    "calibration/i3dr-industrial": "chessboard:10x6:39mm",
    "calibration/mindvision-sbs": "chessboard:11x8:35mm",
    "calibration/sourishg-fisheye": "chessboard:9x6:24.23mm",
    "calibration/boofcv-trinocular": "chessboard:13x9:30mm",
    "calibration/yl-3cam-hires": "chessboard:7x10:22.564mm",
    "calibration/wagh-wide-charuco": "charuco:31x16:49.33mm:38.46mm:4x4_250",
    "depth/raw-rig/calib": "chessboard:7x6:60.5mm",
}
TURNS_DEG = {"undisturbed": (0, 0, 0), "pitched": (0.1, 0, 0), "rolled": (0, 0, 0.1)}


def turned(rig, name, turn_deg):
    pose = stereo.Pose.from_rotation_vector(np.radians(turn_deg)) @ rig[name].camera_from_rig
    return replace(rig, cameras={**rig, name: replace(rig[name], camera_from_rig=pose)})


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="The folder that holds calibration/ and depth/.")
parser.add_argument("--rigs", type=Path, default=Path("drift-rigs"), help="Where calibrations are kept between runs.")
parser.add_argument("--only", nargs="+", choices=SETS, default=list(SETS), metavar="SET")
arguments = parser.parse_args()
logging.disable(logging.WARNING)

print("Frame sets found ok / unknown / drifted one by one; then the verdict on the first eight together.\n")
print(f"| Set | {' | '.join(TURNS_DEG)} |\n|---|---|---|---|")
for folder in arguments.only:
    recording = stereo.Recording(arguments.data / folder, split="side-by-side" if folder.endswith("sbs") else None)
    kept = arguments.rigs / f"{folder.split('/')[1]}.json"
    if not kept.exists():
        stereo.calibrate(stereo.find_corners(recording, parse_board(SETS[folder]))).rig.save(kept)
    rig, frame_sets, cells = stereo.Rig.load(kept), list(recording), []
    cameras = [name for name in rig if name.startswith("stereo")] or rig.names[:2]
    for turn_deg in TURNS_DEG.values():
        rectified = list(map(Rectifier(turned(rig, cameras[1], turn_deg), cameras), frame_sets))
        counts = Counter(check_drift(each).status for each in rectified)
        cells.append(f"{counts['ok']} / {counts['unknown']} / {counts['drifted']}; {check_drift(rectified[:8]).status}")
    print(f"| {kept.stem} | {' | '.join(cells)} |")

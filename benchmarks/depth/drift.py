"""The rig check on real photos: with each rig as calibrated, and with a fault put into the rig or the images."""

import argparse
import logging
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from datasets import SETS as RECTIFIED_SETS
from datasets import read_scenes

import stereo
from stereo.calibration import parse_board
from stereo.depth import Rectifier, check_drift

BOARD_SETS = {
    "calibration/opencv-samples": "chessboard:9x6:25mm",
    "calibration/i3dr-industrial": "chessboard:10x6:39mm",
    "calibration/mindvision-sbs": "chessboard:11x8:35mm",
    "calibration/sourishg-fisheye": "chessboard:9x6:24.23mm",
    "calibration/boofcv-trinocular": "chessboard:13x9:30mm",
    "calibration/yl-3cam-hires": "chessboard:7x10:22.564mm",
    "calibration/wagh-wide-charuco": "charuco:31x16:49.33mm:38.46mm:4x4_250",
    "depth/raw-rig/calib": "chessboard:7x6:60.5mm",
}
FAULTY_SETS_EACH = 6


def changed(rig, turn_deg=(0, 0, 0), zoom=1.0, shift_px=(0, 0), k1=0.0, camera=1):
    name = rig.names[camera]
    old = rig[name]
    matrix = old.matrix @ np.diag([zoom, zoom, 1])
    matrix[:2, 2] += shift_px
    pose = stereo.Pose.from_rotation_vector(np.radians(turn_deg)) @ old.camera_from_rig
    distortion = old.distortion + k1 * np.eye(len(old.distortion))[0]
    return stereo.Rig({**rig, name: replace(old, matrix=matrix, distortion=distortion, camera_from_rig=pose)})


def another_unit(rig, random):
    """The file of another rig of the same make."""
    for camera in (0, 1):
        shift_px = random.normal(0, 0.01 * rig[rig.names[0]].image_size[0], 2)
        turn_deg = random.normal(0, 0.3, 3) * camera
        rig = changed(rig, turn_deg, random.normal(1, 0.005), shift_px, random.normal(0, 0.01), camera)
    return rig


def faults(rig, random):
    """By name: a rig, what happens to the two images, and the right status."""
    return {
        "Pitched by 0.1 degree": (changed(rig, (0.1, 0, 0)), None, "drifted"),
        "Rolled by 0.1 degree": (changed(rig, (0, 0, 0.1)), None, "drifted"),
        "Pitched by 1 and rolled by 2": (changed(rig, (1, 0, -2)), None, "drifted"),
        "Yawed by 2": (changed(rig, (0, 2, 0)), None, "mismatched"),
        "Focal length off by 0.5%": (changed(rig, zoom=1.005), None, "refocused"),
        "Focal length off by 2%": (changed(rig, zoom=0.98), None, "refocused"),
        "Another unit's file": (another_unit(rig, random), None, "mismatched"),
        "Swapped": (rig, lambda first, second: (second, first), "swapped"),
        "One image mirrored": (rig, lambda first, second: (first, cv2.flip(second, 1)), "mirrored"),
    }


def board_sets(data, kept_rigs):
    for folder, board in BOARD_SETS.items():
        recording = stereo.Recording(data / folder, split="side-by-side" if folder.endswith("sbs") else None)
        kept = kept_rigs / f"{folder.split('/')[1]}.json"
        if not kept.exists():
            stereo.calibrate(stereo.find_corners(recording, parse_board(board))).rig.save(kept)
        yield stereo.Rig.load(kept), list(recording)


def unseen_sets(data, potholes):
    for scene in (scene for name in RECTIFIED_SETS for scene in read_scenes(data / "depth" / name, "all")):
        height, width = scene.left.shape[:2]
        focal_px = (0.58 if scene.is_kitti else 1.2) * width  # Near enough to each set's own.
        matrix = [[focal_px, 0, width / 2], [0, focal_px, height / 2], [0, 0, 1]]
        rig = stereo.Rig.from_opencv(matrix, [], matrix, [], np.eye(3), [-0.2, 0, 0], image_size=(width, height))
        yield rig, [{"left": scene.left, "right": scene.right}]
    for folder in sorted(potholes.glob("model*")) if potholes else ():
        cameras = {"left": "left images", "right": "right images"}
        yield stereo.Rig.load(potholes / "rig.json"), list(stereo.Recording(folder, cameras=cameras))


def print_table(title, sets):
    counts, seconds, random = defaultdict(Counter), defaultdict(list), np.random.default_rng(1)
    for rig, frame_sets in sets:
        for rectified in map(Rectifier(rig), frame_sets):
            started = time.process_time()
            status = check_drift(rectified).status
            seconds[rectified.camera.image_size].append((time.process_time() - started) / (len(rig) - 1))
            counts["None"][status if status in ("ok", "unknown") else "other"] += 1
        names = rig.names[:2]
        for fault, (faulty, mix_up, right) in faults(stereo.Rig({name: rig[name] for name in names}), random).items():
            rectify = Rectifier(faulty)
            for frames in frame_sets[:FAULTY_SETS_EACH]:
                images = [frames[name] for name in names]
                status = check_drift(
                    rectify(dict(zip(names, mix_up(*images) if mix_up else images, strict=True)))
                ).status
                counts[fault][
                    "named" if status == right else status if status in ("ok", "unknown", "drifted") else "other"
                ] += 1
    print(f"\n{title}\n\n| Fault | Named rightly | Called drifted | Refused as another fault | unknown | ok |")
    print("|---" * 6 + "|")
    for fault, count in counts.items():
        print(f"| {fault} |", *(f"{count[key]} |" for key in ("named", "drifted", "other", "unknown", "ok")))
    print(*(f"{w}x{h}: {1000 * np.median(each):.1f} ms" for (w, h), each in seconds.items() if len(each) > 9), sep=", ")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="The folder that holds calibration/ and depth/.")
parser.add_argument("--potholes", type=Path, help="The pothole set of Fan and others, with a rig.json.")
parser.add_argument("--rigs", type=Path, default=Path("drift-rigs"), help="Where calibrations are kept between runs.")
arguments = parser.parse_args()
logging.disable(logging.WARNING)
cv2.setNumThreads(1)
print_table("Sets that chose nothing", unseen_sets(arguments.data, arguments.potholes))
print_table("Sets on which the limits were chosen", board_sets(arguments.data, arguments.rigs))

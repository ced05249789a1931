"""Boxes on real surfaces with ground truth: python benchmarks/inspection/surfaces.py DATA [--split tuning]

A box is drawn at random, and kept if the true disparities in it lie on one plane. The truth is the distance at
which that plane meets the ray through the box's centre. DATA holds the sets of benchmarks/depth.
"""

import argparse
import re
import runpy
from pathlib import Path

import numpy as np

import stereo
from stereo.measuring import locate

DATASETS = runpy.run_path(str(Path(__file__).parents[1] / "depth" / "datasets.py"))
# The older Middlebury sets have no calibration. Shares of the distance don't depend on the one assumed.
KITTI_FOCAL_PX, ASSUMED_FOCAL_PX, BASELINE_M = 721.5, 700.0, 0.16
SIDES_PX, FLAT_PX, MIN_DISPARITY_PX = (16, 80), 0.5, 8


def rig_of(scene, folder):
    """An ideal rig for a rectified pair, and the disparity that its principal points take off."""
    focal_px, offset_px = KITTI_FOCAL_PX if scene.is_kitti else ASSUMED_FOCAL_PX, 0.0
    if (calibration := folder / scene.name / "calib.txt").exists():
        focal_px, offset_px = (
            float(re.search(rf"{key}\s*([\d.]+)", calibration.read_text())[1]) for key in (r"cam0=\[", "doffs=")
        )
    height, width = scene.truth.shape
    left, right = (
        np.array([[focal_px, 0, (width - 1) / 2 + shift], [0, focal_px, (height - 1) / 2], [0, 0, 1]])
        for shift in (0, offset_px)
    )
    return stereo.Rig.from_opencv(
        left, np.zeros(5), right, np.zeros(5), np.eye(3), [-BASELINE_M, 0, 0], image_size=(width, height)
    ), offset_px


def boxes_on_surfaces(scene, offset_px, count, seed):
    """Yield boxes that both cameras see, each with the true parallax at its centre."""
    random, (height, width) = np.random.default_rng(seed), scene.truth.shape
    for _ in range(40 * count):
        sides = random.integers(*SIDES_PX, 2)
        x, y = random.integers(0, np.subtract((width, height), sides))
        truth = scene.truth[y : y + sides[1], x : x + sides[0]]
        rows, columns = np.nonzero(np.isfinite(truth))
        if len(rows) < truth.size * (0.2 if scene.is_kitti else 0.95) or x < np.nanmax(truth):
            continue
        terms = np.column_stack([np.ones(len(rows)), columns - (sides[0] - 1) / 2, rows - (sides[1] - 1) / 2])
        plane = np.linalg.lstsq(terms, truth[rows, columns])[0]
        if np.std(terms @ plane - truth[rows, columns]) < FLAT_PX and plane[0] + offset_px > MIN_DISPARITY_PX:
            yield [x, y, x + sides[0], y + sides[1]], plane[0] + offset_px
            if not (count := count - 1):
                return


def cases(folder, split, count):
    """Yield each scene's name, depth map, boxes and their true distances."""
    for seed, scene in enumerate(DATASETS["read_scenes"](folder, split)):
        rig, offset_px = rig_of(scene, folder)
        depth = stereo.DepthEstimator(rig, threads=1)({"left": scene.left, "right": scene.right})
        boxes, parallax = map(np.array, zip(*boxes_on_surfaces(scene, offset_px, count, seed), strict=True))
        rays = rig["left"].unproject(boxes.reshape(-1, 2, 2).mean(axis=1) - 0.5)
        true_m = rig["left"].matrix[0, 0] * BASELINE_M / parallax / rays[:, 2] * np.linalg.norm(rays, axis=1)
        yield scene.name, depth, depth.pair.rectification.boxes_to_rectified("left", boxes), true_m


def summary(name, rows):
    found_m, interval_m, true_m = np.array(rows, float).T
    measured = np.isfinite(found_m)
    error_m, interval_m, true_m = np.abs(found_m - true_m)[measured], interval_m[measured], true_m[measured]
    gross = np.sum((error_m > 0.1 * true_m) & (error_m > 5 * interval_m))
    shares = f"{measured.mean():.1%} | {np.mean(error_m <= interval_m):.1%}"
    medians = f"{np.median(error_m / true_m):.2%} | {np.median(interval_m / true_m):.2%}"
    return f"| {name} | {len(rows)} | {shares} | {gross} | {medians} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="held-out", choices=("held-out", "tuning", "all"))
    parser.add_argument("--boxes", type=int, default=100, help="in each scene")
    args = parser.parse_args()
    print("| Set | Boxes | Measured | Covered | Off by a tenth and five intervals | Median error | Median interval |")
    print("|---" * 7 + "|")
    everything = []
    for name in DATASETS["SETS"]:
        rows = [
            (place.distance_m, place.distance_interval_m, truth)
            for _, depth, boxes, true_m in cases(args.data / name, args.split, args.boxes)
            for place, truth in zip(locate(boxes, depth, box_error=0), true_m, strict=True)
        ]
        everything += rows
        print(summary(name, rows), flush=True)
    print(summary("All", everything))


if __name__ == "__main__":
    main()

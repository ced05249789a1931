"""Locate a box around the board in public photos: python benchmarks/inspection/boards.py DATA [SET ...]

A board repeats, so it invites false matches. The truth is the distance to the mean of its triangulated corners.
"""

import argparse
from pathlib import Path

import numpy as np

import stereo
from stereo.calibration import parse_board
from stereo.measuring import depth_around, locate

# Where a set gives no square size, 25 mm stands in.
SETS = {
    "opencv-samples": ("chessboard:9x6:25mm", None),
    "i3dr-industrial": ("chessboard:10x6:39mm", None),
    "mindvision-sbs": ("chessboard:11x8:35mm", "side-by-side"),
    "sourishg-fisheye": ("chessboard:9x6:24.23mm", None),
    "yl-3cam-hires": ("chessboard:7x10:22.564mm", None),
    "boofcv-trinocular": ("chessboard:13x9:25mm", None),
    "wagh-wide-charuco": ("charuco:31x16:49.33mm:38.46mm:4x4_250", None),
}


def views_with_truth(folder, board_text, split):
    """Yield the rectified pair, a box and the true distance, for each view that shows the whole board."""
    recording, board = stereo.Recording(folder, split=split), parse_board(board_text)
    observations = stereo.find_corners(recording, board)
    rig = stereo.calibrate(observations).rig
    first, second = rig.names[:2]
    estimator = stereo.DepthEstimator(rig, cameras=(first, second))
    for frames in recording:
        view = observations.keys.index(frames.key)
        here, there = (observations.pixels[name][view] for name in (first, second))
        tries = [stereo.triangulate(rig, {first: here, second: there[order]}) for order in board.symmetries]
        found = min(tries, key=lambda one: np.nansum(one.error_px))
        points = found.points_in_rig[np.isfinite(found.error_px)]
        if len(points) >= 20:
            edges = estimator.camera.project(estimator.camera.camera_from_rig.apply(points)) + 0.5
            box = np.concatenate([edges.min(axis=0), edges.max(axis=0)])
            if box.min() >= 0 and (box[2:] <= estimator.camera.image_size).all():
                yield estimator, frames, box, np.linalg.norm(points.mean(axis=0))


def tally(rows):
    found_m, interval_m, true_m = np.array(rows, float).T
    error_m = np.abs(found_m - true_m)
    counts = error_m <= 0.01 * true_m, error_m > 0.01 * true_m, error_m > interval_m, np.isnan(error_m)
    return f"{' | '.join(str(count.sum()) for count in counts)} | {np.fmax.reduce(error_m / true_m, initial=0):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    args = parser.parse_args()
    print("| Set | Views | Within 1% | Off by more | Outside its interval | Unmeasurable | Worst |")
    print("|---" * 7 + "|")
    for name in args.sets:
        ours = []
        for estimator, frames, box, true_m in views_with_truth(args.data / "calibration" / name, *SETS[name]):
            depth = depth_around([box], estimator, estimator.rectify(frames))
            [place] = locate([box], depth)
            ours.append((place.distance_m, place.distance_interval_m, true_m))
        print(f"| {name} | {len(ours)} | {tally(ours)} |", flush=True)


if __name__ == "__main__":
    main()

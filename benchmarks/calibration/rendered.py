"""From rendered photos of a sagging board to errors against the truth: python benchmarks/calibration/rendered.py CACHE

Rendering takes most of the time, so the images are kept in the folder CACHE.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import peers
from intervals import LABELS, covered, shares
from real_sets import in_order_of
from simulated import errors, errors_of, rms, solvers
from tables import print_table

import stereo
from stereo.formats.images import to_grey
from stereo.simulation import board_poses, board_scene, render, stereo_rig

SEEDS = range(20)
VIEWS, SAG, BLUR_PX, NOISE = 12, 0.001, 0.8, 2.0
BOARD = stereo.Chessboard(inner_corners=(9, 6), square_m=0.03)


def photos(truth, seed, cache):
    for view, pose in enumerate(board_poses(truth, BOARD, VIEWS, seed)):
        paths = {name: cache / f"{seed}-{view}-{name}.png" for name in truth}
        if not all(path.exists() for path in paths.values()):
            scene = board_scene(BOARD, pose, sag=SAG, seed=seed * VIEWS + view)
            for index, name in enumerate(truth):
                image = render(
                    scene, truth[name], noise=NOISE, blur_px=BLUR_PX, seed=2 * (seed * VIEWS + view) + index
                ).image
                stereo.write_image(paths[name], to_grey(image), overwrite=True)
        yield {name: stereo.read_image(path) for name, path in paths.items()}


def run(seed, cache):
    truth = stereo_rig(image_size=(640, 480), seed=seed)
    views = list(photos(truth, seed, cache))
    observations = stereo.find_corners(views, BOARD)
    ours = stereo.calibrate(observations)
    found = {
        "Rigsight": errors(ours.rig, truth),
        "Rigsight, board held flat": errors(stereo.calibrate(observations, flat_board=True).rig, truth),
    }
    for finder in peers.FINDERS:
        pixels = {name: [peers.opencv_corners(view[name], BOARD, finder) for view in views] for name in truth}
        theirs = in_order_of(stereo.Observations(BOARD, pixels, observations.image_sizes), ours.pixels)
        for method, solve in list(solvers(truth).items())[1:]:
            found[f"{method}, {finder}"] = errors_of(solve, theirs, truth)
    return found, covered(ours, truth)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    runs, hits = zip(*(run(seed, Path(sys.argv[1])) for seed in SEEDS), strict=True)
    table = {method: np.transpose([found[method] for found in runs]) for method in runs[0]}
    print_table(
        ["Method", "Focal px, RMS", "median", "Baseline mm, RMS", "median"],
        [
            [method, rms(focal), np.median(focal), rms(baseline), np.median(baseline)]
            for method, (focal, baseline) in table.items()
        ],
    )
    print_table(["Intervals that hold the truth", *LABELS], [[f"{len(hits)} runs", *shares(hits)]])

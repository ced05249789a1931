"""Held-out 3D error with 6 x 4 corners in images 640 wide: python benchmarks/calibration/small_boards.py DATA

Public photos are shrunk to that width, and a window of 6 x 4 corners stands in for a small board. Each corner of the
real board gives a window, and each window is fitted on the even views and on the odd ones.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import peers
from real_sets import SETS, best_of, in_order_of, only, seen
from tables import print_table

import stereo
from stereo.calibration.finding import remeasure
from stereo.formats.images import to_grey

NAMES = ("opencv-samples", "i3dr-industrial", "mindvision-sbs", "yl-3cam-hires", "boofcv-trinocular", "raw-rig")
WIDTH_PX, WINDOW = 640, (6, 4)


def shrunk(image):
    scale = min(WIDTH_PX / image.shape[1], 1)
    return cv2.resize(to_grey(image), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def find_all(data, photos):
    """Give the first two cameras' corners by our finder, and by each of OpenCV's, all in one order."""
    recording, board = stereo.Recording(data / photos.folder, split=photos.split), stereo.parse_board(photos.board)
    sets = [{name: shrunk(frames[name]) for name in recording.names[:2]} for frames in recording]
    ours = stereo.find_corners(sets, board)
    whole = stereo.calibrate(ours)
    found = {"ours": remeasure(ours, whole.rig)}
    for finder in peers.FINDERS:
        pixels = {name: [peers.opencv_corners(images[name], board, finder) for images in sets] for name in ours.names}
        found[finder] = stereo.Observations(board, pixels, ours.image_sizes)
    return {finder: in_order_of(observations, whole.pixels) for finder, observations in found.items()}


def window(observations, at_bottom, at_right):
    (columns, rows), board = WINDOW, observations.board
    grid = np.arange(len(board.points_m)).reshape(board.grid_size[::-1])
    corners = (grid[-rows:] if at_bottom else grid[:rows])[:, slice(-columns, None) if at_right else slice(columns)]
    pixels = {name: views[:, corners.ravel()] for name, views in observations.pixels.items()}
    return stereo.Observations(replace(board, inner_corners=WINDOW), pixels, observations.image_sizes)


def splits(found):
    """Yield, by finder, the corners to fit and those to test on. Only views that every finder saw are used."""
    for at_bottom, at_right, start in product((False, True), (False, True), (0, 1)):
        small = {finder: window(observations, at_bottom, at_right) for finder, observations in found.items()}
        common = np.all([seen(observations) for observations in small.values()], axis=0)
        views = np.flatnonzero(common.any(axis=2).all(axis=0))
        train, test = (np.isin(np.arange(common.shape[1]), views[first::2])[:, None] for first in (start, 1 - start))
        yield {finder: (only(each, common & train), only(each, common & test)) for finder, each in small.items()}


def opencv_errors_mm(split):
    """One for each of three finders, with the lenses freed and fixed in `stereoCalibrate`."""
    solvers = [lambda train, joint=joint: peers.opencv(train, joint=joint) for joint in (True, False)]
    return [best_of([solve], *split[finder]) for finder in peers.FINDERS for solve in solvers]


def compare(data, name):
    found = list(splits(find_all(data, SETS[name])))
    ours = np.array([best_of([peers.rigsight], *split["ours"]) for split in found])
    fitted = ~np.isnan(ours)
    theirs = np.array([opencv_errors_mm(split) for split in found])[fitted]
    ours, by_setting, by_fit = (
        np.exp(np.log(errors).mean(axis=0)) for errors in (ours[fitted], theirs, np.nanmin(theirs, axis=1))
    )
    return [name, int(fitted.sum()), ours, np.nanmin(by_setting), ours / np.nanmin(by_setting), ours / by_fit]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=NAMES)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    header = ["Set", "Fits, of 8", "Rigsight mm", "OpenCV's best setting mm", "Ratio", "To its best in each fit"]
    print_table(header, (compare(arguments.data, name) for name in arguments.sets))

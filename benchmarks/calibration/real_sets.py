"""Calibration error on public photos: python benchmarks/calibration/real_sets.py DATA [SET ...]

Each method fits the even views, from its own corners. The odd views' corners are then triangulated, the ideal board is
aligned to them rigidly, and the RMS distance is the held-out 3D error.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import peers
from tables import print_table

import stereo
from stereo.calibration import Chessboard, parse_board
from stereo.calibration.finding import remeasure
from stereo.formats.images import to_grey
from stereo.geometry.rotations import align_points


class Photos(NamedTuple):
    folder: str
    board: str
    lenses: tuple[str, ...] = ("brown", "rational")
    """The models that the peers may choose from."""
    split: str | None = None


# Where a set gives no square size, 25 mm stands in.
SETS = {
    "opencv-samples": Photos("calibration/opencv-samples", "chessboard:9x6:25mm"),
    "i3dr-industrial": Photos("calibration/i3dr-industrial", "chessboard:10x6:39mm"),
    "mindvision-sbs": Photos("calibration/mindvision-sbs", "chessboard:11x8:35mm", split="side-by-side"),
    "sourishg-fisheye": Photos("calibration/sourishg-fisheye", "chessboard:9x6:24.23mm", ("fisheye", "rational")),
    "yl-3cam-hires": Photos("calibration/yl-3cam-hires", "chessboard:7x10:22.564mm"),
    "boofcv-trinocular": Photos("calibration/boofcv-trinocular", "chessboard:13x9:25mm"),
    "wagh-wide-charuco": Photos(
        "calibration/wagh-wide-charuco", "charuco:31x16:49.33mm:38.46mm:4x4_250", ("rational", "fisheye")
    ),
    "raw-rig": Photos("depth/raw-rig/calib", "chessboard:7x6:60.5mm"),
    "caliscope-4cam": Photos("calibration/caliscope-4cam", "charuco:4x5:54mm:40.5mm:4x4_1000"),
    "boofcv-circles": Photos("calibration/boofcv-circles", "circles:10x8:25mm:15mm"),
}


def find_all(data, photos):
    """Give our observations, and OpenCV's for each of its finders."""
    recording = stereo.Recording(data / photos.folder, split=photos.split)
    ours = stereo.find_corners(recording, parse_board(photos.board))
    # OpenCV is told how a ChArUco board is printed.
    board = ours.board
    finders = peers.FINDERS if isinstance(board, Chessboard) else ("default",)
    pixels = {finder: {name: [] for name in ours.names} for finder in finders}
    for frames in recording:
        for finder in finders:
            for name in ours.names:
                pixels[finder][name].append(peers.opencv_corners(to_grey(frames[name]), board, finder))
    return ours, {finder: stereo.Observations(board, pixels[finder], ours.image_sizes) for finder in finders}


def in_order_of(observations, reference):
    """Repair the corner order, which the peers can't do for themselves, against (cameras, views, corners, 2) pixels."""
    pixels = np.array(list(observations.pixels.values()))
    turned = np.array([pixels[:, :, order] for order in observations.board.symmetries])
    best = np.nansum(np.abs(turned - reference), axis=(3, 4)).argmin(axis=0)
    chosen = np.take_along_axis(turned, best[None, ..., None, None], axis=0)[0]
    return replace(observations, pixels=dict(zip(observations.names, chosen, strict=True)))


def only(observations, kept):
    """Keep the corners that a (cameras, views, corners) mask marks."""
    pixels = np.where(kept[..., None], list(observations.pixels.values()), np.nan)
    return replace(observations, pixels=dict(zip(observations.names, pixels, strict=True)))


def seen(observations):
    return ~np.isnan(np.array(list(observations.pixels.values()))[..., 0])


def board_error_mm(rig, observations):
    found = stereo.triangulate(rig, observations.pixels, max_error_px=np.inf).points_in_rig
    if np.isnan(found[seen(observations).sum(axis=0) > 1]).any():
        return np.nan
    misses = []
    for points in found:
        if (known := ~np.isnan(points[:, 0])).sum() >= 6:
            ideal = observations.board.points_m[known]
            misses.append(stereo.Pose.from_matrix(align_points(ideal, points[known])).apply(ideal) - points[known])
    return 1000 * float(np.sqrt(np.mean(np.sum(np.vstack(misses) ** 2, axis=1))))


def undistorted_by_opencv(rig, observations):
    """A peer's rational lens may have a pole inside the image, where our cameras stop and OpenCV's function goes on."""
    cameras, pixels = dict(rig), dict(observations.pixels)
    for name, camera in rig.items():
        if camera.lens == "rational":
            arguments = pixels[name].reshape(-1, 1, 2), camera.matrix, camera.distortion
            ideal = cv2.undistortPoints(*arguments, P=camera.matrix, criteria=(cv2.TERM_CRITERIA_COUNT, 200, 0))
            cameras[name], pixels[name] = replace(camera, distortion=()), ideal.reshape(pixels[name].shape)
    return stereo.Rig(cameras), replace(observations, pixels=pixels)


def best_of(solvers, train, test):
    """Give a peer the benefit of hindsight: the lowest error among its settings."""
    errors = []
    for solve in solvers:
        try:
            rig = solve(train).rig
            errors += [board_error_mm(rig, test), board_error_mm(*undistorted_by_opencv(rig, test))]
        except peers.FAILURES:
            errors.append(np.nan)
    return float(np.fmin.reduce(errors))


def held_out_errors(ours, theirs, whole, lenses):
    """Give our error, OpenCV's with each finder, and mrcal's on the corners of OpenCV's best."""
    common = np.all([seen(observations) for observations in (ours, *theirs.values())], axis=0)
    views = np.flatnonzero(common.any(axis=2).sum(axis=0) >= min(3, len(common)))
    even, odd = (np.isin(np.arange(common.shape[1]), views[start::2])[:, None] for start in (0, 1))
    rig = stereo.calibrate(only(ours, seen(ours) & even)).rig
    our_error = board_error_mm(rig, only(in_order_of(remeasure(ours, rig), whole.pixels), common & odd))

    focal_px = [camera.matrix[0, 0] for camera in whole.rig.values()]
    settings = [(lens, joint) for lens in lenses for joint in ([True, False] if len(rig) == 2 else [False])]
    opencv = [
        lambda train, lens=lens, joint=joint: peers.opencv(train, lens, joint=joint, focal_px=focal_px[0])
        for lens, joint in settings
    ]
    splits = {finder: (only(found, seen(found) & even), only(found, common & odd)) for finder, found in theirs.items()}
    by_finder = {finder: best_of(opencv, *split) for finder, split in splits.items()}
    best = min(by_finder, key=lambda finder: np.nan_to_num(by_finder[finder], nan=np.inf))
    mrcal = [lambda train, lens=lens: peers.mrcal(train, lens, focal_px=focal_px) for lens in ("brown", "rational")]
    return len(views), our_error, by_finder[best], best, best_of(mrcal, *splits[best]) if peers.has_mrcal() else None


def same_corners_rms(whole, lens):
    """Give OpenCV's RMS on the images and corners that we fitted."""
    corners = replace(whole.observations, pixels=dict(zip(whole.rig, whole.pixels, strict=True)))
    try:
        return peers.opencv(corners, lens, focal_px=whole.rig[whole.rig.names[0]].matrix[0, 0]).rms_px
    except peers.FAILURES:
        return np.nan


def compare(found):
    fits, errors = [], []
    for name, (ours, theirs) in found:
        whole, lenses = stereo.calibrate(ours), SETS[name].lenses
        models = ", ".join(dict.fromkeys(camera.lens for camera in whole.rig.values()))
        their_rms_px = same_corners_rms(whole, lenses[0]) if len(whole.rig) <= 2 else None
        fits.append([name, models, whole.rms_px, f"{whole.outliers:.1%}", whole.verdict.held_out_px, their_rms_px])
        if len(whole.rig) > 1:
            theirs = {finder: in_order_of(observations, whole.pixels) for finder, observations in theirs.items()}
            views, our_error, their_error, finder, mrcal_error = held_out_errors(ours, theirs, whole, lenses)
            errors.append([name, views, our_error, their_error, finder, mrcal_error, our_error / their_error])
    print_table(["Set", "Lens chosen", "RMS px", "Dropped", "Held out px", "OpenCV's RMS on our corners"], fits)
    ratio = float(np.exp(np.nanmean(np.log([row[-1] for row in errors]))))
    header = ["Set", "Views", "Rigsight mm", "OpenCV mm", "Its best finder", "mrcal mm", "Rigsight / OpenCV"]
    print_table(header, [*errors, ["Geometric mean", *[None] * 5, ratio]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    compare((name, find_all(arguments.data, SETS[name])) for name in arguments.sets)

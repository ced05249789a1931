"""Registering two views, against OpenCV's SIFT, SGBM and solvePnPRansac: registration.py CACHE POTHOLES [FIRST LAST]"""

import sys
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from scenes import ESTIMATOR, pothole_estimator, pothole_pair, visit

from stereo.geometry import Pose
from stereo.mapping import PoseEstimate, register


def opencv(view, reference, shrink, nearest_m=0.4):
    """Depth for the reference alone, only over the disparities that occur, and a final fit to the inliers."""
    geometry = reference.pair.rectification
    moved, left, right = (
        cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None, fx=1 / shrink, fy=1 / shrink, interpolation=3)
        for image in (view.image, reference.pair.first, reference.pair.second)
    )
    matrix = geometry.camera.matrix.copy()
    matrix[:2, 2] -= (shrink - 1) / 2
    matrix[:2] /= shrink
    scale, offset = matrix[0, 0] * geometry.baseline_m, geometry.offset_px / shrink
    least = int(scale / 1.6 + offset)
    levels = 16 * int(np.ceil((scale / nearest_m + offset - least) / 16))
    matcher = cv2.StereoSGBM.create(least, levels, 5, 200, 800, 1, 0, 10, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY)
    disparity = matcher.compute(left, right) / 16
    sift = cv2.SIFT.create(2000, enable_precise_upscale=True)
    (own, own_codes), (other, other_codes) = (sift.detectAndCompute(image, None) for image in (left, moved))
    pairs = [a for a, b in cv2.BFMatcher().knnMatch(own_codes, other_codes, k=2) if a.distance < 0.8 * b.distance]
    here = np.reshape([own[pair.queryIdx].pt for pair in pairs], (-1, 2))
    there = np.reshape([other[pair.trainIdx].pt for pair in pairs], (-1, 2))
    found = disparity[tuple(np.rint(here).astype(int).T[::-1])]
    known = found >= least
    if known.sum() < 6:
        return None
    points = np.column_stack([here, np.ones(len(here))])[known] @ np.linalg.inv(matrix).T
    points, there = points * (scale / (found[known] - offset))[:, None], there[known]
    try:
        solved, turn, shift, inliers = cv2.solvePnPRansac(
            points, there, matrix, None, iterationsCount=1000, reprojectionError=2.0, flags=cv2.SOLVEPNP_SQPNP
        )
    except cv2.error:  # It raises when its few inliers coincide.
        return None
    if not solved or len(inliers) < 12:
        return None
    turn, shift = cv2.solvePnPRefineLM(points[inliers.ravel()], there[inliers.ravel()], matrix, None, turn, shift)
    to_camera = geometry.camera.camera_from_rig
    return to_camera.inverse() @ Pose.from_rotation_vector(turn.ravel(), shift.ravel()).inverse() @ to_camera


METHODS = {
    "Rigsight": lambda view, reference: register(view, reference).estimate,
    "OpenCV": lambda view, reference: opencv(view, reference, 1),
    "OpenCV, half size": lambda view, reference: opencv(view, reference, 2),
}


def timed(method, view, reference):
    start = time.process_time()
    found = method(view, reference)
    return found, 1e3 * (time.process_time() - start)


def simulated(cache, seeds):
    rows, times, distances = defaultdict(list), defaultdict(list), []
    for seed in seeds:
        first, later = visit(cache, seed, "first"), visit(cache, seed, "changed")
        truth, middle = first.rig_from_scene @ later.rig_from_scene.inverse(), later.rig_from_scene.translation
        for name, method in METHODS.items():
            found, ms = timed(method, later.rectified, first.rectified)
            times[name].append(ms)
            if isinstance(found, PoseEstimate):
                distances.append(found.squared_distance(PoseEstimate.exact(truth)))
                found = found.pose
            if found:
                at_rig, at_panel = (np.linalg.norm(found.apply(at) - truth.apply(at)) for at in (np.zeros(3), middle))
                turn = np.linalg.norm((found @ truth.inverse()).rotation_vector)
                rows[name].append([1e3 * at_rig, np.degrees(turn), 1e3 * at_panel])
    print("method: ms, placed, off by over 10 mm at the panel; then median and 90% of: mm at rig, degrees, mm at panel")
    for name, errors in rows.items():
        figures = np.percentile(errors, [50, 90], axis=0).T.round(3).tolist()
        print(f"{name}: {np.median(times[name]):.0f}, {len(errors)}, {sum(row[2] > 10 for row in errors)}; {figures}")
    print(f"Truth within our 95% region: {np.mean(np.array(distances) < 12.59):.0%}")


def potholes(folder):
    """There is no true pose, so the error is how far each triangle of poses fails to close, at the road."""
    estimator, numbers = pothole_estimator(folder), (1, 3, 5, 8, 9, 11)
    views = {number: estimator.rectify(pothole_pair(folder, number)) for number in numbers}
    poses, times = defaultdict(dict), defaultdict(list)
    for a, b in combinations(numbers, 2):
        for name, method in METHODS.items():
            found, ms = timed(method, views[b], views[a])
            times[name].append(ms)
            if found:
                poses[name][a, b] = found.pose if isinstance(found, PoseEstimate) else found
    for name in METHODS:
        own, road = poses[name], [0, 0, 0.68]
        gaps = [
            1e3 * np.linalg.norm((own[a, b] @ own[b, c]).apply(road) - own[a, c].apply(road))
            for a, b, c in combinations(numbers, 3)
            if {(a, b), (b, c), (a, c)} <= own.keys()
        ]
        closing = f"{np.median(gaps):.1f} mm" if gaps else "none"
        print(f"{name}: {np.median(times[name]):.0f} ms, {len(own)} of 15, {len(gaps)} triangles, median gap {closing}")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    warm = visit(Path(sys.argv[1]), 0, "first").rectified
    ESTIMATOR(warm), register(warm, warm)
    simulated(Path(sys.argv[1]), range(*map(int, sys.argv[3:5] or (0, 30))))
    if sys.argv[2] != "-":
        potholes(Path(sys.argv[2]))

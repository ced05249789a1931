"""Poses and changes in real photos: real.py POTHOLES EUROC_STILL"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import yaml
from scenes import pothole_estimator, pothole_pair

from detection.site.comparing import BaselineView, compare, seen_share
from detection.site.recognising import Recogniser
from stereo import DepthEstimator, Rig
from stereo.formats.images import read_image
from stereo.geometry import Camera, Pose
from stereo.mapping import Keyframe, Scan, Tracker

MARKS = {"black": (20, 20, 20), "red": (200, 30, 30), "white": (255, 255, 255), "dark grey": (60, 60, 60)}


def hole_in_rig(view, box):
    """The middle of the hole's mouth: of what lies over 5 mm deep, seen on the plane of the road around it."""
    left, top, right, bottom = np.array(box) // view.shrink
    y, x = np.mgrid[top - 25 : min(bottom + 25, len(view.image)), left - 25 : right + 25].reshape(2, -1)
    points = view.points_in_camera(np.column_stack([x, y, view.surface_px[y, x]]))
    road = points[(x < left) | (x > right) | (y < top) | (y > bottom)]
    normal = np.linalg.svd(road - road.mean(axis=0), full_matrices=False)[2][2]
    normal /= road.mean(axis=0) @ normal
    deep = points[(points @ normal - 1) / np.linalg.norm(normal) > 0.005]
    mouth = deep / (deep @ normal)[:, None]
    return view.camera.camera_from_rig.inverse().apply(np.average(mouth, 0, mouth[:, 2] ** 3))


def painted(frames, view, rig, pixel, colour):
    """A disc 20 mm wide that lies on the road, in both raw images."""
    centre = view.points_in_camera(np.array([[*pixel, view.surface_px[pixel[::-1]]]]))
    axes = np.linalg.svd((view.camera.matrix.T @ view.plane)[None])[2][1:]
    angles = np.linspace(0, 2 * np.pi, 32)
    rim = view.camera.camera_from_rig.inverse().apply(centre + 0.01 * np.c_[np.cos(angles), np.sin(angles)] @ axes)
    rims = {name: np.rint(16 * rig[name].project(rig[name].camera_from_rig.apply(rim))).astype(int) for name in rig}
    return {name: cv2.fillPoly(frames[name].copy(), [rims[name]], colour, cv2.LINE_AA, 4) for name in rig}


def potholes(folder):
    estimator, boxes = pothole_estimator(folder), json.loads((folder / "boxes.json").read_text())
    views = {number: Keyframe.of(estimator(pothole_pair(folder, number))) for number in range(1, 23)}
    tracker, numbers = Tracker(), range(1, 9)
    placed = [tracker(estimator.rectify(pothole_pair(folder, n)), measure_depth=partial(views.get, n)) for n in numbers]
    holes = [hole_in_rig(views[number], boxes[str(number)]) for number in numbers]
    for name, spots in {
        "pose": [each.origin_from_rig.pose.apply(hole) for each, hole in zip(placed, holes, strict=True)],
        "to_origin": [each.to_origin(hole) for each, hole in zip(placed, holes, strict=True)],
    }.items():
        print(
            f"The hole, by {name}: mm from its mean", (1e3 * np.linalg.norm(spots - np.mean(spots, 0), axis=1)).round(1)
        )
    print("Lost in a scan:", len(Scan.of(placed).lost))

    assets = {
        "first": [BaselineView.of(each.keyframe, each.origin_from_rig) for each in placed],
        "other": [BaselineView.of(views[number]) for number in (14, 17, 20)],
    }
    assets = {name: [BaselineView.from_bytes(each.to_bytes()) for each in own] for name, own in assets.items()}
    recogniser = Recogniser({name: [each.signature for each in own] for name, own in assets.items()}, assets.get)
    print({number: recogniser(views[number]).asset for number in range(9, 23)})
    alone = Recogniser({"first": [each.signature for each in assets["first"]]}, assets.get)
    print("With only the first hole known:", [number for number in range(9, 23) if alone(views[number]).asset])
    baseline, seen = assets["first"], []
    for number in range(9, 14):
        found = compare(views[number], baseline)
        seen.append(found.seen)
        _, top, right, _ = np.array(boxes[str(number)]) // 2
        marked = {}
        for name, colour in MARKS.items():
            frames = painted(pothole_pair(folder, number), views[number], estimator.rig, (right + 30, top - 60), colour)
            xyxy = compare(estimator(frames), baseline).changes.xyxy
            marked[name] = (xyxy[:, 2] - xyxy[:, 0]).tolist()
        alone = [len(compare(views[number], [each]).changes) for each in baseline[::2]]
        print(f"Pair {number}: {len(found.changes)} changes; against one view {alone}; marked, widths in px {marked}")
    print(f"Seen: {seen_share(baseline, [np.any(each, axis=0) for each in zip(*seen, strict=True)]):.0%}")


def euroc(folder):
    sensors = {}
    for name in ("cam0", "cam1"):
        sensors[name] = yaml.safe_load((folder / "mav0" / name / "sensor.yaml").read_text().replace("%YAML:1.0", ""))
    mounts = {name: Pose.from_matrix(np.reshape(each["T_BS"]["data"], (4, 4))) for name, each in sensors.items()}
    cameras = {}
    for name, each in sensors.items():
        fx, fy, cx, cy = each["intrinsics"]
        matrix, pose = [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], mounts[name].inverse() @ mounts["cam0"]
        cameras[name] = Camera(each["resolution"], matrix, "brown", each["distortion_coefficients"], pose)
    estimator, tracker, baseline, rows = DepthEstimator(Rig(cameras), threads=1), Tracker(), [], []
    for path in sorted((folder / "mav0/cam0/data").glob("*.png")):
        frames = estimator.rectify({name: read_image(folder / "mav0" / name / "data" / path.name) for name in cameras})
        start = time.process_time()
        pose = tracker(frames).first_from_rig.pose
        ms = 1e3 * (time.process_time() - start)
        baseline = baseline or [BaselineView.of(estimator(frames))]
        found = compare(estimator(frames), baseline).changes
        rows.append([*1e3 * pose.translation, *np.degrees(pose.rotation_vector), ms, len(found) + bool(found.refusal)])
    rows = np.array(rows)
    mm, degrees = (np.linalg.norm(np.diff(each, axis=0), axis=1).max() for each in (rows[:, :3], rows[:, 3:6]))
    print(f"Greatest step {mm:.2f} mm, {degrees:.3f} degrees; {np.median(rows[:, 6]):.1f} ms a frame")
    print(f"{rows[:, 7].sum():.0f} changes or refusals in {len(rows)} frames")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    potholes(Path(sys.argv[1]))
    euroc(Path(sys.argv[2]))

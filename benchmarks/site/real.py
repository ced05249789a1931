"""Rounds on real photos, through the commands: python benchmarks/site/real.py POTHOLES EUROC"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from typer.testing import CliRunner

import detection
import stereo
from detection.cli import app
from detection.inspection.following import Follower
from detection.site import Site
from stereo.measuring import surface_axes

MARK_M = 0.02


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    print(f"[exit {result.exit_code}]", result.stdout or result.stderr[-600:], flush=True)


def pair(potholes, number):
    return {side: next(potholes.glob(f"*/{side} images/?{number}.png")) for side in ("left", "right")}


def gather(potholes, numbers, folder):
    folder.mkdir()
    for number in numbers:
        for side, path in pair(potholes, number).items():
            (folder / f"{side}{number:02d}.png").symlink_to(path.resolve())
    return folder


def painted(potholes, estimator, numbers, folder):
    """Paint a dark disc on the plane of the ground, at one spot in every pair."""
    sets = {n: {side: stereo.read_image(path) for side, path in pair(potholes, n).items()} for n in numbers}
    placed = stereo.scan(sets.values(), estimator)
    depth = estimator(sets[numbers[0]])
    height, width = depth.z_m.shape
    x, y = 0.62 * width, 0.33 * height
    [place] = detection.locate([[x - 30, y - 30, x + 30, y + 30]], depth)
    turn = np.linspace(0, 2 * np.pi, 60)
    axes = surface_axes(place.normal_in_rig)
    rim = place.position_in_rig_m + MARK_M / 2 * np.column_stack([np.cos(turn), np.sin(turn)]) @ axes
    for (number, images), pose in zip(sets.items(), placed.first_from_rig.values(), strict=True):
        for side, camera in estimator.rig.items():
            pixels = camera.project(camera.camera_from_rig.apply(pose.pose.inverse().apply(rim)))
            image = cv2.fillPoly(images[side].copy(), [np.int32(16 * pixels)], (45, 35, 30), cv2.LINE_AA, 4)
            stereo.write_image(folder / f"{side}{number:02d}.png", image)
    return folder


def rounds(potholes, work):
    site = ["--rig", potholes / "rig.json", "--site", work / "site"]
    estimator = stereo.DepthEstimator(stereo.Rig.load(potholes / "rig.json"))
    run("baseline", gather(potholes, range(1, 9), work / "first"), *site, "--asset", "hole")
    for title, folder in [
        ("Pairs 9 to 13", gather(potholes, range(9, 14), work / "second")),
        ("The same, with a mark", painted(potholes, estimator, range(9, 14), work / "marked")),
        ("Pairs 14 to 22", gather(potholes, range(14, 23), work / "other")),
    ]:
        print(title)
        run("inspect", folder, *site, "-o", work / f"report-{folder.name}")


def moving(potholes, work):
    print("Pairs 1 to 8 with --shape")
    run("inspect", potholes / "model1", "--rig", potholes / "rig.json", "--shape", "10mm", "-o", work / "moving")
    estimator = stereo.DepthEstimator(stereo.Rig.load(potholes / "rig.json"))
    follower, positions = Follower(), []
    for result in detection.Inspector(estimator, detection.ShapeDetector(0.01)).stream(
        stereo.Recording(potholes / "model1")
    ):
        hole = min(result.findings, key=lambda one: one.relief_m)
        positions.append(follower.pose(result, shows_anything=True).place(hole).position_in_asset_m)
    apart_mm = 1000 * np.linalg.norm(np.array(positions)[:, None] - positions, axis=-1)
    off_mm = 1000 * np.linalg.norm(positions - np.mean(positions, axis=0), axis=1)
    print(f"Each view from their mean, mm: {off_mm.round(1)}. Any two: at most {apart_mm.max():.1f} mm apart.")


def still(euroc, work):
    rig = stereo.read_calibration(euroc)
    rig.save(work / "euroc.json")
    sets = list(stereo.Recording(euroc))
    stereo.capture.record(sets[:10], work / "before")
    stereo.capture.record(sets[10:], work / "after")
    site = ["--rig", work / "euroc.json", "--site", work / "room"]
    print(f"EuRoC: 10 pairs as the baseline, and the other {len(sets) - 10} as a visit")
    run("baseline", work / "before", *site, "--asset", "room")
    run("inspect", work / "after", *site, "-o", work / "report-room")
    inspector = detection.Inspector(stereo.DepthEstimator(rig), Site(work / "room"))
    poses = [one.viewpoint.poses["room"].asset_from_rig for one in inspector.stream(sets[10::4])]
    steps = [before.inverse() @ after for before, after in pairwise(poses)]
    step_mm = 1000 * max(np.linalg.norm(step.translation) for step in steps)
    step_deg = np.degrees(max(np.linalg.norm(step.rotation_vector) for step in steps))
    print(f"The largest step between every fourth pair: {step_mm:.1f} mm, {step_deg:.2f} degrees.")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("potholes", type=Path)
parser.add_argument("euroc", type=Path)
parser.add_argument("--only", choices=["rounds", "moving", "still"])
parser.add_argument("--keep", type=Path, help="a new folder for the sites and reports")
args = parser.parse_args()
with tempfile.TemporaryDirectory() as temporary:
    work = args.keep or Path(temporary)
    work.mkdir(exist_ok=True)
    for part, data in [(rounds, args.potholes), (moving, args.potholes), (still, args.euroc)]:
        if args.only in (None, part.__name__):
            part(data, work)

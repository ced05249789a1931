"""Raw frames to a coloured cloud, and raw pixels to points, beside OpenCV's routes. The data is simulated."""

import cv2
import numpy as np
from peer import sgbm, side_by_side

import stereo
from stereo import simulation

RANGE_M = (0.5, 3.0)


def opencv_cloud_maker(rig):
    left, right = rig.values()
    lenses = left.matrix, left.distortion, right.matrix, right.distortion
    pose = right.camera_from_rig
    r1, r2, p1, p2, q, *_ = cv2.stereoRectify(
        *lenses, left.image_size, pose.rotation, pose.translation[:, None], alpha=0
    )
    maps = [
        cv2.initUndistortRectifyMap(camera.matrix, camera.distortion, turn, projection, camera.image_size, cv2.CV_32FC1)
        for camera, turn, projection in [(left, r1, p1), (right, r2, p2)]
    ]
    greatest, least = (int(-p2[0, 3] / distance_m) for distance_m in RANGE_M)

    def make_cloud(frames):
        images = [cv2.remap(image, *map_, cv2.INTER_LINEAR) for image, map_ in zip(frames.values(), maps, strict=True)]
        disparity = sgbm(*images, round((greatest - least) / 16) * 16, least)
        known = np.flatnonzero(disparity > 0)
        return [each.reshape(-1, 3).take(known, axis=0) for each in (cv2.reprojectImageTo3D(disparity, q), images[0])]

    return make_cloud


def clouds():
    print("| Raw frames to cloud | OpenCV ms | Ours ms | Ratio |\n|---|---|---|---|")
    for size in [(640, 480), (1280, 960)]:
        rig, scene = simulation.stereo_rig(image_size=size), simulation.plane_scene(1.0, tilt_rad=0.5)
        frames = {name: simulation.render(scene, rig[name], seed=seed).image for seed, name in enumerate(rig)}
        estimator, peer = stereo.DepthEstimator(rig, RANGE_M, threads=1), opencv_cloud_maker(rig)
        jobs = [lambda f=frames, peer=peer: peer(f), lambda f=frames, ours=estimator: ours(f).to_cloud()]
        theirs, ours = 1000 * side_by_side(jobs)[1]
        print(f"| {size[0]}x{size[1]} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.2f} |")


def opencv_points(rig, pixels):
    until_settled = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)
    ideal = [
        cv2.undistortPoints(pixels[name], camera.matrix, camera.distortion, criteria=until_settled).reshape(-1, 2).T
        for name, camera in rig.items()
    ]
    homogeneous = cv2.triangulatePoints(*(camera.camera_from_rig.matrix[:3] for camera in rig.values()), *ideal)
    return (homogeneous[:3] / homogeneous[3]).T


def triangulation():
    rig, random = simulation.stereo_rig(), np.random.default_rng(0)
    truth = random.uniform([-0.3, -0.3, 1], [0.35, 0.3, 1], (1_000_000, 3)) * random.uniform(0.6, 3, (1_000_000, 1))
    pixels = {
        name: camera.project(camera.camera_from_rig.apply(truth)) + random.normal(0, 0.3, (len(truth), 2))
        for name, camera in rig.items()
    }
    jobs = [lambda: opencv_points(rig, pixels), lambda: stereo.triangulate(rig, pixels).points_in_rig]
    found, seconds = side_by_side(jobs, repeats=3)
    print("\n| 1,000,000 pairs | s | Speed x OpenCV | RMS error mm |\n|---|---|---|---|")
    for name, points, taken in zip(("OpenCV", "Ours"), found, seconds, strict=True):
        rms_mm = 1000 * np.sqrt(np.mean(np.sum((points - truth) ** 2, axis=1)))
        print(f"| {name} | {taken:.3f} | {seconds[0] / taken:.1f} | {rms_mm:.3f} |")


clouds()
triangulation()

"""Rectifying, clouds and triangulation, beside OpenCV's routes. The data is simulated."""

from functools import partial

import cv2
import numpy as np
from peer import sgbm, side_by_side

import stereo
from stereo import simulation
from stereo.depth import Rectification
from stereo.formats.images import to_grey

RANGE_M = (0.5, 3.0)


def opencv_maps(rig, map_type):
    """Give both cameras' maps, and Q. They show the same view as ours."""
    rectification = Rectification(rig)
    matrices, size = rectification.opencv_matrices(), rectification.camera.image_size
    return [
        cv2.initUndistortRectifyMap(
            camera.matrix, camera.distortion, matrices[f"R{n}"], matrices[f"P{n}"], size, map_type
        )
        for n, camera in enumerate(rig.values(), 1)
    ], matrices["Q"]


def opencv_pair(frames, maps):
    return [cv2.remap(image, *map_, cv2.INTER_LINEAR) for image, map_ in zip(frames.values(), maps, strict=True)]


def opencv_cloud(disparity, q, image):
    known = np.flatnonzero(disparity > 0)
    return [each.reshape(-1, 3).take(known, axis=0) for each in (cv2.reprojectImageTo3D(disparity, q), image)]


def opencv_cloud_maker(rig):
    maps, q = opencv_maps(rig, cv2.CV_32FC1)
    greatest, least = (int((q[2, 3] / distance_m - q[3, 3]) / q[3, 2]) for distance_m in RANGE_M)

    def make_cloud(frames):
        images = opencv_pair(frames, maps)
        return opencv_cloud(sgbm(*images, round((greatest - least) / 16) * 16, least), q, images[0])

    return make_cloud


def shoot(size):
    rig, scene = simulation.stereo_rig(image_size=size), simulation.plane_scene(1.0, tilt_rad=0.5)
    return rig, {name: simulation.render(scene, rig[name], seed=seed).image for seed, name in enumerate(rig)}


def report(name, ours, *peers):
    """Print a row, with the quickest of the peers."""
    our_ms, *their_ms = 1000 * side_by_side([ours, *peers])[1]
    print(f"| {name} | {min(their_ms):.1f} | {our_ms:.1f} | {min(their_ms) / our_ms:.2f} |")


def clouds():
    print("| Step | OpenCV ms | Ours ms | Ratio |\n|---|---|---|---|")
    for size in [(640, 480), (1280, 960)]:
        rig, frames = shoot(size)
        estimator, peer = stereo.DepthEstimator(rig, RANGE_M, threads=1), opencv_cloud_maker(rig)
        name = "Raw frames to cloud, {}x{}".format(*size)
        report(name, lambda f=frames, ours=estimator: ours(f).to_cloud(), partial(peer, frames))
    steps(rig, frames, estimator)


def steps(rig, frames, estimator):
    makers = [partial(opencv_maps, rig, map_type) for map_type in (cv2.CV_16SC2, cv2.CV_32FC1)]
    report("Making the maps, once", lambda: Rectification(rig).valid("left"), *makers)
    (fixed, q), (floating, _) = (make() for make in makers)
    grey = {name: to_grey(image) for name, image in frames.items()}
    deep = {name: image * np.uint16(257) for name, image in grey.items()}
    for name, images in {"colour": frames, "grey": grey, "16-bit grey": deep}.items():
        peers = (partial(opencv_pair, images, maps) for maps in (fixed, floating))
        report(f"Rectifying a pair, {name}", partial(estimator.rectify, images), *peers)
    depth = estimator(frames)
    report("Depth to a coloured cloud", depth.to_cloud, partial(opencv_cloud, depth.disparity_px, q, depth.image))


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

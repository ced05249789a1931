"""Real holes in asphalt: python benchmarks/inspection/potholes.py DATA [--pairs 1 2 ...] [--scans]

DATA holds Fan and others' pairs and laser scans, with a rig.json and a boxes.json.
"""

import argparse
import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np

import stereo
from detection import Inspector, ShapeDetector, locate
from detection.boxes import box_iou
from stereo.depth import find_planes
from stereo.measuring import surface_axes

SGBM = runpy.run_path(str(Path(__file__).parents[1] / "depth" / "peer.py"))["sgbm"]
# The deepest point under the road around it, on which SGBM and our matcher agree.
SCENES = {"One hole, in sun": (range(1, 9), -48.3), "The same in dull light": (range(9, 14), -48.4)}
SCENES["Another hole"] = (range(14, 23), -45.5)
# The casts are about 39 mm high, so they don't reach the road.
BELOW_ROAD_MM = 10


def read_pair(data, number):
    folder = data / ("model1" if number < 9 else "model2")
    return {
        side: stereo.read_image(folder / f"{side} images" / f"{side[0].upper()}{number}.png")
        for side in ("left", "right")
    }


def spread(values):
    return f"{np.mean(values):.1f}, {np.abs(values / np.mean(values) - 1).max():.1%}"


def measures(data, estimator, boxes, pairs):
    inspector = Inspector(estimator, ShapeDetector(0.01))
    print(
        "| Scene | From | Pairs | Found | Others | Relief, mm | Worst error | Area, cm²: mean, most off | Volume, cm³ |"
    )
    print("|---" * 9 + "|")
    for scene, (numbers, true_mm) in SCENES.items():
        shaped, boxed, others = [], [], 0
        numbers = [number for number in numbers if number in pairs]
        for number in numbers:
            result, box = inspector(read_pair(data, number)), np.array([boxes[str(number)]], float)
            holes = [one for one in result.findings if box_iou(one.xyxy[None], box).item() > 0.5]
            shaped, others = shaped + holes[:1], others + len(result.findings) - len(holes[:1])
            boxed += locate(box, inspector.whole_depth(result))
        for source, places, extra in (("`--shape 10mm`", shaped, others), ("Boxes", boxed, ""))[: 2 * bool(numbers)]:
            rows = [(one.relief_m, one.area_m2, one.volume_m3) for one in places if one.volume_m3]
            relief, area, volume = (np.array(rows) * [1e3, 1e4, 1e6]).T
            reliefs = f"{relief.min():.1f} to {relief.max():.1f} | {np.abs(relief / true_mm - 1).max():.1%}"
            counts = f"{len(numbers)} | {len(rows)} | {extra}"
            print(f"| {scene} | {source} | {counts} | {reliefs} | {spread(area)} | {spread(volume)} |", flush=True)


def hole_mm(depth, box):
    """The points in a box that lie well below the road, with z down from it."""
    left, top, right, bottom = box
    around, inside = (np.full_like(depth.z_m, np.nan) for _ in range(2))
    for z_m, margin in ((around, 60), (inside, 0)):
        window = np.s_[top - margin : bottom + margin : 2, left - margin : right + margin : 2]
        z_m[window] = depth.z_m[window]
    road = find_planes(replace(depth, z_m=around).to_cloud(), tolerance_m=0.002, min_share=0.3)[0]
    axes = np.vstack([surface_axes(road.normal), -road.normal])
    points = 1000 * (replace(depth, z_m=inside).to_cloud().points_in_rig @ axes.T - [0, 0, road.distance_m])
    return points[points[:, 2] > BELOW_ROAD_MM]


def rms_mm(points, scans):
    """Register a hole to each scan from a dozen turns, and give the least RMS distance of all its points."""
    import open3d

    icp = open3d.pipelines.registration
    cloud = open3d.geometry.PointCloud(
        open3d.utility.Vector3dVector(points - [*points[:, :2].mean(axis=0), points[:, 2].max()])
    )
    few, fits = cloud.voxel_down_sample(3), []
    for scan in scans:
        top = np.array([*scan.get_center()[:2], scan.get_max_bound()[2]])
        for yaw in np.arange(12) * np.pi / 6:
            start = stereo.Pose.from_rotation_vector([0, 0, yaw], top).matrix
            fit = icp.registration_icp(few, scan, 30, start, icp.TransformationEstimationPointToPlane())
            fits.append((fit.inlier_rmse + 30 * (1 - fit.fitness), scan, fit.transformation))
    _, scan, start = min(fits, key=lambda fit: fit[0])
    return icp.registration_icp(cloud, scan, 1000, start).inlier_rmse


def against_scans(data, rig, boxes, pairs):
    import open3d

    scans = [open3d.io.read_point_cloud(str(path)).voxel_down_sample(0.7) for path in sorted(data.glob("*/gt/*.ply"))]
    for scan in scans:
        scan.estimate_normals()
    print("\n| Scene | `fast`: RMS in mm, mean (worst) | `accurate` | SGBM 3-way |\n|---|---|---|---|")
    for scene, (numbers, _) in SCENES.items():
        rows = []
        for number in (number for number in numbers if number in pairs):
            frames, box = read_pair(data, number), boxes[str(number)]
            near = np.add(box, [-64, -64, 64, 64])
            depths = [
                stereo.DepthEstimator(rig, (0.45, 0.9), preset=name)(frames, [near]) for name in ("fast", "accurate")
            ]
            disparity = np.full_like(depths[0].z_m, np.nan)
            disparity[near[1] : near[3]] = SGBM(*(image[near[1] : near[3]] for image in frames.values()), 192, 180)
            depths.append(replace(depths[0], z_m=rig["left"].matrix[0, 0] * rig.baseline_m() / disparity))
            rows.append([rms_mm(hole_mm(depth, box), scans) for depth in depths])
        if rows:
            print(
                f"| {scene} | {' | '.join(f'{each.mean():.2f} ({each.max():.2f})' for each in np.transpose(rows))} |",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pairs", type=int, nargs="*", default=range(1, 23))
    parser.add_argument("--scans", action="store_true", help="compare the clouds with the laser scans instead")
    args = parser.parse_args()
    rig, boxes = stereo.Rig.load(args.data / "rig.json"), json.loads((args.data / "boxes.json").read_text())
    if args.scans:
        against_scans(args.data, rig, boxes, args.pairs)
    else:
        measures(args.data, stereo.DepthEstimator(rig), boxes, args.pairs)


if __name__ == "__main__":
    main()

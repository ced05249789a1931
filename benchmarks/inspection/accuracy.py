"""Error and interval coverage on simulated cabinets: python benchmarks/inspection/accuracy.py [--model MODEL]

The cabinets are photographed through the true rig, and measured with one calibrated from noisy board corners.
"""

import argparse

import numpy as np
from cabinets import photographed, true_boxes

import stereo
from detection import Detector, Inspector
from detection.boxes import box_iou
from stereo.simulation import board_poses, stereo_rig


def calibrated(truth):
    board, random = stereo.Chessboard(inner_corners=(11, 8), square_m=0.04), np.random.default_rng(0)
    points = np.array([pose.apply(board.points_m) for pose in board_poses(truth, board, 25)])
    pixels = {name: camera.project(camera.camera_from_rig.apply(points)) for name, camera in truth.items()}
    noisy = {name: exact + random.normal(0, 0.1, exact.shape) for name, exact in pixels.items()}
    sizes = {name: camera.image_size for name, camera in truth.items()}
    return stereo.calibrate(stereo.Observations(board, pixels=noisy, image_sizes=sizes)).rig


def compared(finding, defect, scene):
    """One finding's errors, and whether each interval holds the truth. What is unknown is left out."""
    row = {"glass": defect.on_glass, "label": defect.label, "measured": finding.size_m is not None}
    if not row["measured"]:
        return row
    position = scene.position_in_rig_m(defect)
    offset, size_error = finding.position_in_rig_m - position, np.abs(finding.size_m - defect.size_m)
    row |= {
        "position": np.linalg.norm(offset) / np.linalg.norm(position),
        "size": size_error / defect.size_m,
        "covers position": np.abs(offset) <= finding.position_interval_m,
        "covers distance": abs(finding.distance_m - np.linalg.norm(position)) <= finding.distance_interval_m,
        "covers size": size_error <= finding.size_interval_m,
        "has relief": finding.relief_m is not None,
    }
    if row["has relief"]:
        row["covers relief"] = abs(finding.relief_m - defect.relief_m) <= finding.relief_interval_m
    return row


def print_rows(title, rows):
    shares = ["measured", "covers position", "covers distance", "covers size", "has relief", "covers relief"]
    print(f"\n| {title} | Defects | Position error: median, worst | Size error: median | {' | '.join(shares)} |")
    print("|---" * (4 + len(shares)) + "|")
    groups = {
        "All": rows,
        "On glass": [row for row in rows if row["glass"]],
        "On plain paint": [row for row in rows if not row["glass"] and not row["label"].endswith("part")],
        "Loose or missing parts": [row for row in rows if row["label"].endswith("part")],
    }
    for name, group in groups.items():
        values = {key: np.ravel([row[key] for row in group if key in row]) for key in ("position", "size", *shares)}
        errors = (
            f"{np.median(values['position']):.2%}, {values['position'].max():.1%} | {np.median(values['size']):.1%}"
        )
        print(f"| {name} | {len(group)} | {errors} | {' | '.join(f'{values[key].mean():.1%}' for key in shares)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="also measure this model's boxes")
    parser.add_argument("--scenes", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    truth = stereo_rig()
    estimator = stereo.DepthEstimator(calibrated(truth))
    learned = args.model and Inspector(estimator, Detector.load(args.model))
    exact_rows, learned_rows, refused = [], [], 0
    for frames, scene, in_sight in photographed(truth, range(args.first_seed, args.first_seed + args.scenes)):
        defects, boxes = true_boxes(scene, in_sight, estimator.camera)
        result = Inspector(estimator, lambda image, boxes=boxes: boxes, box_error=0)(frames)
        refused += result.problem is not None
        for finding in result.findings:
            exact_rows.append(compared(finding, defects[box_iou(finding.xyxy[None], boxes.xyxy).argmax()], scene))
        for finding in learned(frames).findings if learned and defects else ():
            overlaps = box_iou(finding.xyxy[None], boxes.xyxy)[0]
            if overlaps.max() >= 0.5:
                learned_rows.append(compared(finding, defects[overlaps.argmax()], scene))
    print(f"Not inspected: {refused} of {args.scenes} cabinets.")
    print_rows("True boxes", exact_rows)
    if learned:
        print_rows("Predicted boxes", learned_rows)


if __name__ == "__main__":
    main()

"""CPU time from a raw 1280x960 pair to located findings, on one thread, beside a glued script. Linux only.

Both sides run their network, and then measure the same true boxes, so that neither gains by missing a defect.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import cv2
import numpy as np
from cabinets import photographed, true_boxes

import stereo
from detection import Detector, Inspector, run_inspection
from stereo.simulation import stereo_rig

SIZE, RANGE_M, DEFECTS = (1280, 960), (0.5, 2.0), (0, 1, 3, 6)


def save_for_peer(rig, folder):
    left, right = rig.values()
    lenses = {"K1": left.matrix, "D1": left.distortion, "K2": right.matrix, "D2": right.distortion}
    pose = {"R": right.camera_from_rig.rotation, "T": right.camera_from_rig.translation}
    np.savez(folder / "rig.npz", **lenses, **pose, size=SIZE, range_m=RANGE_M)


def whole_run_ms(estimator, network, shots):
    """With tracking, each view's whole depth for its cloud, and the report."""
    answers = iter([boxes for _, boxes in shots] * 2)
    inspector = Inspector(estimator, lambda image: (network(image), next(answers))[1])
    for _ in range(2):  # The first turn warms up.
        with tempfile.TemporaryDirectory() as output:
            started_s = time.process_time()
            run_inspection(inspector, {str(number): [frames] for number, (frames, _) in enumerate(shots)}, output)
            taken_s = time.process_time() - started_s
    return 1000 * taken_s / len(shots)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="our model, exported")
    parser.add_argument("--peer-python", required=True, help="the interpreter of the environment with ultralytics")
    parser.add_argument("--peer-model", required=True, help="its model, exported")
    parser.add_argument("--peer-size", default="[736, 960]", help="its input: our own height and width")
    parser.add_argument("--scenes", type=int, default=8)
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # The peer's process inherits this.
    cv2.setNumThreads(1)

    rig = stereo_rig(image_size=SIZE)
    estimator, network = stereo.DepthEstimator(rig, RANGE_M, threads=1), Detector.load(args.model, threads=1)
    times_s, shots = defaultdict(list), []
    with tempfile.TemporaryDirectory() as folder:
        save_for_peer(rig, Path(folder))
        command = [args.peer_python, Path(__file__).with_name("glued.py"), folder, args.peer_model, args.peer_size]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            for frames, scene, defects in photographed(rig, range(args.scenes), (0.7, 1.5), 30, max(DEFECTS)):
                boxes = true_boxes(scene, defects, estimator.camera)[1]
                shots.append((frames, boxes[:3]))
                for count in (0, *DEFECTS) if not times_s else DEFECTS:
                    seen = boxes[: count or None] if not times_s else boxes[:count]  # The first turn warms both up.
                    inspector = Inspector(estimator, lambda image, seen=seen: (network(image), seen)[1])
                    started_s = time.process_time()
                    result = inspector(frames)
                    ours_s = time.process_time() - started_s
                    assert result.problem is None, result.problem
                    np.savez(Path(folder, "shot.npz"), **frames, xyxy=seen.xyxy)
                    print("shot", file=peer.stdin, flush=True)
                    times_s[count if times_s else None].append((ours_s, float(peer.stdout.readline())))

    print("| Defects in view | Ours, ms | Glued script, ms | Ratio |\n|---|---|---|---|")
    for count in DEFECTS:
        ours, theirs = 1000 * np.median(times_s[count], axis=0)
        print(f"| {count} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.1f} |")
    print(f"\nThe whole run_inspection, with three defects: {whole_run_ms(estimator, network, shots):.0f} ms a pair.")


if __name__ == "__main__":
    main()

"""Memory and rate over a long run: python benchmarks/inspection/soak.py

The rig rests before each of two simulated cabinets in turn, with supplied poses. The detector fires on one frame set
in 19, and one in 50 is dark.
"""

import argparse
import itertools
import tempfile
import time

import cv2
import numpy as np
import psutil
from cabinets import known_cabinets

import stereo
from detection import Detections
from detection.inspection import Inspector, run_inspection
from stereo.simulation import stereo_rig


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=10_000)
    parser.add_argument("--width", type=int, default=240)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    rig = stereo_rig(image_size=(args.width, args.width * 3 // 4))
    estimator = stereo.DepthEstimator(rig, (0.4, 1.0), threads=1)
    cabinets, oracle = known_cabinets(estimator, range(2), distances_m=(0.5, 0.6), max_tilt_deg=20, defects=1)
    noise = np.random.default_rng(0).integers(0, 3, (17, *cabinets[0]["left"].shape), np.uint8)
    stops = [stereo.Pose.from_rotation_vector([0, 0, 0], [x_m, 0, 0]) for x_m in (0, 2)]
    poses = {str(index): stops[index // 100 % 2] for index in range(args.frames)}

    turns = itertools.count()

    def detector(image):
        return Detections.empty() if next(turns) % 19 else oracle(image)

    def source():
        print("| Frame sets | Resident MB | CPU ms each |\n|---|---|---|")
        step, started_s = args.frames // 10, time.process_time()
        for index in range(args.frames):
            images = {name: cv2.add(image, noise[index % 17]) for name, image in cabinets[index // 100 % 2].items()}
            yield {name: image // 8 for name, image in images.items()} if index % 50 == 49 else images
            if (index + 1) % step == 0:
                cost_ms, started_s = 1000 * (time.process_time() - started_s) / step, time.process_time()
                print(f"| {index + 1} | {psutil.Process().memory_info().rss / 1e6:.0f} | {cost_ms:.1f} |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        inspection = run_inspection(Inspector(estimator, detector), source(), folder, poses=poses)
    print("Findings, by the frame sets that showed them:", [finding.frames_seen for finding in inspection.findings])


if __name__ == "__main__":
    main()

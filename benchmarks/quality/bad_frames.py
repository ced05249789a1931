"""Faults in one camera of a simulated rig, and the time to check: python benchmarks/quality/bad_frames.py"""

import argparse
import time
from collections import Counter, defaultdict

import cv2
import numpy as np
from photos import SPOILERS, listed
from spoiling import cover, spoiled

import stereo
from detection.inspection.quality import Checker, find_spoiled
from detection.visibility import Quality, judge_image
from stereo.formats.images import to_grey
from stereo.simulation import SimulatedSource, cabinet_scene, stereo_rig


def turned(image, camera, pitch_deg=0.0, roll_deg=0.0):
    turn = stereo.Pose.from_rotation_vector(np.radians([pitch_deg, 0, roll_deg])).rotation
    warp = camera.matrix @ turn @ np.linalg.inv(camera.matrix)
    return cv2.warpPerspective(image, warp, camera.image_size, borderMode=cv2.BORDER_REPLICATE)


def checking_ms(images):
    """The median CPU time of judging a frame set's images, without the rig check."""
    limits, times = Quality(), []
    for _ in range(30):
        start = time.process_time()
        find_spoiled({name: judge_image(image, limits) for name, image in images.items()}, limits)
        times.append(time.process_time() - start)
    return 1000 * np.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=3000)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    rig = stereo_rig()
    spoilers = {
        "None": lambda image: image,
        **SPOILERS,
        "Wholly covered": lambda image: spoiled(cover(image.astype(np.float32), 2, 120)),
        "Pitch 0.15 degrees": lambda image: turned(image, rig["right"], pitch_deg=0.15),
        "Pitch 4 degrees": lambda image: turned(image, rig["right"], pitch_deg=4),
        "Roll 0.2 degrees": lambda image: turned(image, rig["right"], roll_deg=0.2),
        "Roll 3 degrees": lambda image: turned(image, rig["right"], roll_deg=3),
    }
    check, rectify = Checker(Quality()), stereo.depth.Rectifier(rig)
    sets = list(SimulatedSource(rig, map(cabinet_scene, range(args.first_seed, args.first_seed + args.scenes))))
    outcomes = defaultdict(Counter)
    for frames in sets:
        for name, spoil in spoilers.items():
            changed = frames.replace({"left": frames["left"], "right": spoil(frames["right"])})
            fault = check(changed, rectify(changed)).fault
            outcomes[name][fault.cause if fault else "accepted"] += 1
    print("| Fault in one camera | Outcome |\n|---|---|")
    for name, counts in outcomes.items():
        print(f"| {name} | {listed(counts)} |")

    print("\n| Pair | Grey, ms | With a colour reference, ms |\n|---|---|---|")
    for size in [(1280, 960), (2560, 1920), (5120, 3840)]:
        times = []
        for frames in sets[:5]:
            left, right = (cv2.resize(image, size) for image in frames.values())
            times.append([checking_ms({"left": first, "right": to_grey(right)}) for first in (to_grey(left), left)])
        print(f"| {size[0]}x{size[1]} |", " | ".join(f"{ms:.1f}" for ms in np.mean(times, axis=0)), "|")


if __name__ == "__main__":
    main()

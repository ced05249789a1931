"""How often spoiled frames are refused, and sound ones passed: python benchmarks/inspection/bad_frames.py"""

import argparse
from collections import Counter, defaultdict

import cv2
import numpy as np
from cabinets import photographed

import stereo
from detection import Detections, Inspector
from stereo.simulation import stereo_rig


def with_noise(image):
    return np.clip(image + np.random.default_rng(0).normal(0, 2, (*image.shape[:2], 1)), 0, 255).astype(np.uint8)


def covered(image, share, level):
    shade = np.zeros(image.shape, np.float32)
    shade[: round(share * len(image))] = 1
    shade = cv2.blur(shade, (1, 61))
    return with_noise(image * (1 - shade) + level * shade)


def glaring(image, radius_share):
    rows, columns = np.indices(image.shape[:2]) - np.array(image.shape[:2])[:, None, None] / 2
    return with_noise(image + 500 * np.exp(-(rows**2 + columns**2) / (radius_share * len(image)) ** 2)[..., None])


def turned(image, camera, pitch_deg=0.0, roll_deg=0.0):
    turn = stereo.Pose.from_rotation_vector(np.radians([pitch_deg, 0, roll_deg])).rotation
    warp = camera.matrix @ turn @ np.linalg.inv(camera.matrix)
    return cv2.warpPerspective(image, warp, camera.image_size, borderMode=cv2.BORDER_REPLICATE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    rig = stereo_rig()
    spoilers = {
        "None": lambda image: image,
        "A fifth of the light": lambda image: with_noise(image / 5),
        "Defocus, sigma 4 px": lambda image: with_noise(cv2.GaussianBlur(image, (0, 0), 4)),
        "Motion, 15 px": lambda image: with_noise(cv2.blur(image, (15, 1))),
        "Wholly covered": lambda image: covered(image, 1, 90),
        "40% covered": lambda image: covered(image, 0.4, 70),
        "Glare": lambda image: glaring(image, 0.3),
        "Pitch 0.15 degrees": lambda image: turned(image, rig["right"], pitch_deg=0.15),
        "Pitch 1 degree": lambda image: turned(image, rig["right"], pitch_deg=1),
        "Pitch 4 degrees": lambda image: turned(image, rig["right"], pitch_deg=4),
        "Roll 0.2 degrees": lambda image: turned(image, rig["right"], roll_deg=0.2),
        "Roll 3 degrees": lambda image: turned(image, rig["right"], roll_deg=3),
    }
    inspector = Inspector(stereo.DepthEstimator(rig), lambda image: Detections.empty())
    outcomes = defaultdict(Counter)
    for frames, _, _ in photographed(rig, range(args.first_seed, args.first_seed + args.scenes)):
        for name, spoil in spoilers.items():
            problem = inspector({"left": frames["left"], "right": spoil(frames["right"])}).problem
            outcomes[name][problem.cause if problem else "inspected"] += 1
    print("| Fault in one camera | Outcome |\n|---|---|")
    for name, counts in outcomes.items():
        print(f"| {name} | {', '.join(f'{count} {cause}' for cause, count in counts.most_common())} |")


if __name__ == "__main__":
    main()

"""How many real photos are accepted, as they are and once spoiled: python benchmarks/quality/photos.py DATA [DATA ...]

Each set is sought under each of the DATA folders.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
from spoiling import cover, spoiled

import stereo
from detection.inspection.quality import find_spoiled
from detection.visibility import Quality, judge_image
from stereo.formats.images import read_image, to_grey

# A folder, and one pattern for each camera.
CHOSEN_ON = [
    ("calibration/boofcv-trinocular", "left*.jpg", "middle*.jpg", "right*.jpg"),
    ("calibration/i3dr-industrial", "*_l.png", "*_r.png"),
    ("calibration/sourishg-fisheye", "left*.jpg", "right*.jpg"),
    ("calibration/opencv-samples", "left*.jpg", "right*.jpg"),
    ("depth/middeval3q", "*/im0.png", "*/im1.png"),
    ("depth/kitti2015", "*/image_2.png", "*/image_3.png"),
    ("potholes/model1", "left images/*.png", "right images/*.png"),
    ("insulators/train", "img/*.jpg"),
    ("calibration/mindvision-sbs", "*.JPG"),
    ("calibration/wagh-wide-charuco", "left*.png", "right*.png"),
    ("calibration/yl-3cam-hires", "stereo_l*.jpg", "stereo_r*.jpg", "depth_cam*.jpg"),
    ("depth/raw-rig", "**/*_L.png", "**/*_R.png"),
    ("depth/middlebury2001_2003", "*/imL.png", "*/imR.png"),
    ("potholes/model2", "left images/*.png", "right images/*.png"),
    ("euroc-still", "mav0/cam0/data/*.png", "mav0/cam1/data/*.png"),
    ("insulators/val", "img/*.jpg"),
    ("detection/cplid", "*/images/*.jpg"),
    ("crackforest", "image/*.jpg"),
    ("mvtec-bottle/test", "*/*.png"),
    ("mvtec-screw/test", "*/*.png"),
    ("kolektor-sdd", "kos[2-5]*/*.jpg"),
    ("magnetic-tile", "MT_[BCU]*/Imgs/*.jpg"),
]
HELD_OUT = [
    ("calibration/caliscope-4cam", *(f"cam_{number}.mp4" for number in range(4))),
    ("depth/multiview", "tsukuba/*col2.ppm", "tsukuba/*col3.ppm", "tsukuba/*col4.ppm"),
    ("calibration/boofcv-circles", "*.jpg"),
    ("calibration/zhang1998", "CalibIm*.png"),
    ("magnetic-tile", "MT_Fray/Imgs/*.jpg"),
    ("detection/neu-det", "JPEGImages/*1.jpg"),
]
SPOILERS = {
    "A fifth of the light": lambda image: spoiled(image, "Exposure", 0.2),
    "Deep shadow over 60%": lambda image: spoiled(image, "Light in a shadow over 60%", 0.08),
    "Defocus of 4 px under noise of 6": lambda image: spoiled(image, "Defocus under noise of 6", 4),
    "Motion of 15 px": lambda image: spoiled(image, "Motion, px", 15),
    "Noise of 25": lambda image: spoiled(image, "Noise, grey levels", 25),
    "Haze of 0.65": lambda image: spoiled(image, "Haze, share veiled", 0.65),
    "Three times the light, clipped at 235": lambda image: spoiled(image, "Overexposure, clipped at 235", 3),
    "Flare of 0.3": lambda image: spoiled(image, "Flare, radius over height", 0.3),
    "40% covered": lambda image: spoiled(cover(image.astype(np.float32), 0.4)),
}
SPOILED_FROM_EACH_SET = 4


def frame_sets(folder, patterns):
    for paths in zip(*(sorted(folder.glob(pattern)) for pattern in patterns), strict=True):
        if paths[0].suffix == ".mp4":
            yield from ([to_grey(image) for image in frames.values()] for frames in stereo.Recording(folder))
            continue
        images = [read_image(path, grey=True) for path in paths]
        yield np.hsplit(images[0], 2) if folder.name.endswith("-sbs") else images


def outcome(images):
    found = find_spoiled({str(number): judge_image(image) for number, image in enumerate(images)}, Quality())
    return found[1].cause if found else "accepted"


def halved_to_working_size(image):
    while max(image.shape) > 1280:
        image = cv2.pyrDown(image)
    return image


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--chosen-on", action="store_true", help="the sets that the settings were chosen on")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    once_spoiled = defaultdict(Counter)
    print("| Set | Cameras | Frame sets | Accepted | Refused |\n|---|---|---|---|---|")
    for name, *patterns in CHOSEN_ON if args.chosen_on else HELD_OUT:
        folder = next(root / name for root in args.data if (root / name).is_dir())
        counts = Counter()
        for images in frame_sets(folder, patterns):
            counts[cause := outcome(images)] += 1
            if len(images) > 1 and cause == "accepted" and counts[cause] <= SPOILED_FROM_EACH_SET:
                for fault, spoil in SPOILERS.items():
                    once_spoiled[fault][outcome([spoil(halved_to_working_size(images[0])), *images[1:]])] += 1
        total, accepted = counts.total(), counts.pop("accepted", 0)
        print(f"| `{name}` | {len(images)} | {total} | {accepted} | {listed(counts)} |")
    print("\n| Fault in one camera of a real rig | Outcome |\n|---|---|")
    for fault, counts in once_spoiled.items():
        print(f"| {fault} | {listed(counts)} |")


def listed(counts):
    return ", ".join(f"{count} {cause}" for cause, count in counts.most_common())


if __name__ == "__main__":
    main()

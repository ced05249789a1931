"""What an inspection measures from predicted outlines, against the same from the true masks.

python lengths.py OUT/coco RUN
"""

import sys
from pathlib import Path

import numpy as np

import detection
import stereo
from detection.boxes import box_iou
from detection.data import load_dataset

FOCAL_PX, BASELINE_M, DISPARITY_PX = 500, 0.02, 10
SAME_OBJECT_IOU = 0.1
MEASURES = ("length_m", "width_m", "area_m2")
ANY_PHOTO = detection.Rules(quality={"max_blur_px": 100, "max_haze": 1})
"""Close-ups of bare material can pass for blurred or hazy, which is not what is measured here."""


def errors(detector, photo, patches):
    """For each true object, each measure's relative error: -1 if it is missed. The photo is taken for a wall at 1 m."""
    height, width = photo.shape[:2]
    matrix, lens = np.array([[FOCAL_PX, 0, (width - 1) / 2], [0, FOCAL_PX, (height - 1) / 2], [0, 0, 1]]), np.zeros(5)
    rig = stereo.Rig.from_opencv(matrix, lens, matrix, lens, np.eye(3), [-BASELINE_M, 0, 0], image_size=(width, height))
    estimator = stereo.DepthEstimator(rig, (0.5, 2))
    frames = {"left": photo, "right": np.roll(photo, -DISPARITY_PX, axis=1)}
    findings = detection.Inspector(estimator, detector, ANY_PHOTO)(frames).findings
    boxes = np.array([patch.box for patch in patches], float)
    overlaps = box_iou(boxes, np.reshape([finding.xyxy for finding in findings], (-1, 4)))
    for truth, overlap in zip(detection.locate(boxes, estimator(frames), outlines=patches), overlaps, strict=True):
        found = findings[overlap.argmax()] if overlap.max(initial=0) >= SAME_OBJECT_IOU else None
        if truth.length_m:
            yield [(getattr(found, name, None) or 0) / getattr(truth, name) - 1 for name in MEASURES]


def main(data: Path, run: Path) -> None:
    detector, samples = detection.Detector.load(run), load_dataset(data).val
    rows = np.array([row for s in samples if len(s.xyxy) for row in errors(detector, s.read(), s.read_outlines())])
    print(f"{sum(len(sample.xyxy) for sample in samples)} objects. Median errors of {', '.join(MEASURES)}:")
    for name, chosen in (("measurable", rows), ("found", rows[rows[:, 0] > -1])):
        print(f"{len(chosen)} {name}:", *(f"{value:.1%}" for value in np.median(np.abs(chosen), axis=0)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

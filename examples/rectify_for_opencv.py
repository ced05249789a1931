"""Rectify a pair, match it, and hand the disparities to OpenCV with the matrix Q."""

from pathlib import Path

import cv2
import numpy as np

import stereo
from stereo.depth import Rectifier

data = Path(__file__).parents[1] / "calibration_data"
pair = Rectifier(stereo.Rig.load(data / "true_rig.json"))(next(iter(stereo.Recording(data / "cabinets")))).pair

disparity = stereo.match(pair.first, pair.second)
points = cv2.reprojectImageTo3D(disparity, pair.rectification.opencv_matrices()["Q"])
print(f"Median disparity {np.nanmedian(disparity):.2f} px, depth {np.nanmedian(points[..., 2]):.3f} m")
print("A raw box, rectified:", pair.rectification.boxes_to_rectified("left", [100, 80, 220, 160]).round(1))

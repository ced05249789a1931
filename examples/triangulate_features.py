"""Match features between raw images, and triangulate them with their uncertainty."""

from pathlib import Path

import numpy as np

import stereo
from stereo.depth import match_features

data = Path(__file__).parents[1] / "calibration_data"
rig = stereo.Rig.load(data / "true_rig.json")
found = match_features(rig, next(iter(stereo.Recording(data / "cabinets")))).triangulation

depth_error_mm = 1000 * np.sqrt(found.covariance[:, 2, 2])
print(f"{len(found.points_in_rig)} points, at a median of {np.median(found.points_in_rig[:, 2]):.3f} m")
print(f"Reprojection error {np.median(found.error_px):.2f} px, depth +/- {np.median(depth_error_mm):.1f} mm")

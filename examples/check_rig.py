"""Catch a camera that was knocked by a fifth of a degree, with no board in view, and correct the rig."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import stereo
from stereo.depth import Rectifier, check_drift

data = Path(__file__).parents[1] / "calibration_data"
rig = stereo.Rig.load(data / "true_rig.json")
frames = next(iter(stereo.Recording(data / "cabinets")))

knock = stereo.Pose.from_rotation_vector(np.radians([0.2, 0, 0]))
stale = stereo.Rig({**rig, "right": replace(rig["right"], camera_from_rig=knock @ rig["right"].camera_from_rig)})

drift = check_drift(Rectifier(stale)(frames))
print(drift.reason)
print(check_drift(Rectifier(drift.corrected_rig)(frames)).reason)

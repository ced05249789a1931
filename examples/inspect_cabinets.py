"""Find and measure the defects in stereo photos of cabinets, and write a report."""

from pathlib import Path

import detection
import stereo
from detection.demo import MODEL
from detection.inspection import Rules, run_inspection

data = Path(__file__).parents[1] / "calibration_data"
estimator = stereo.DepthEstimator(stereo.Rig.load(data / "true_rig.json"), range_m=(0.4, 2.0))
rules = Rules(classes={"crack": {"severity": "critical"}, "fouling": {"severity": "minor", "min_size": "8mm"}})
inspector = detection.Inspector(estimator, detection.Detector.load(MODEL), rules)

# Each pair of photos shows another cabinet.
cabinets = {f"cabinet {frames.key}": [frames] for frames in stereo.Recording(data / "cabinets")}
inspection = run_inspection(inspector, cabinets, "example_output/inspection", overwrite=True)

print(*inspection.findings, *inspection.assets, sep="\n")
print("Open example_output/inspection/report.html")

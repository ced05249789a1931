"""Score the demo's calibration and model, without a baseline, on simulated cabinets that it has never seen."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from detection import Detector, Inspector
from detection.demo import MODEL, job
from stereo import DepthEstimator
from stereo.simulation import DEFECT_LABELS, cabinet_scene, stereo_rig

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cabinets", type=int, default=64, help="every second one is clean; the others hold four defects")
parser.add_argument("--first-seed", type=int, default=50_000)
args = parser.parse_args()

seeds = range(args.first_seed, args.first_seed + args.cabinets)
true_rig = stereo_rig()
inspector = Inspector(DepthEstimator(job.calibrated(true_rig).rig, job.RANGE_M), Detector.load(MODEL), job.RULES)
scenes = {f"Cabinet {seed}": cabinet_scene(seed, defects=seed % 2 * 4) for seed in seeds}
with tempfile.TemporaryDirectory() as output:
    inspection, scored = job.inspect_scenes(inspector, true_rig, scenes, Path(output))

print("| Class | Defects | Precision | Recall | Measured | Median position error | Median size error |")
print("|---|---|---|---|---|---|---|")
for label in (*DEFECT_LABELS, "all"):
    outcomes = [each for each in scored if label in (each.label, "all")]
    defects, findings = sum(bool(each.defect) for each in outcomes), sum(bool(each.finding) for each in outcomes)
    hits = [each for each in outcomes if each.defect and each.finding]
    measured = [each for each in hits if each.position_error_m is not None]
    position = np.median([each.position_error_m / np.linalg.norm(each.true_position_in_rig_m) for each in measured])
    size = np.median([np.abs(each.finding.size_m / each.defect.size_m - 1) for each in measured])
    print(
        f"| {label} | {defects} | {len(hits) / findings:.1%} | {len(hits) / defects:.1%} | {len(measured)}/{len(hits)} "
        f"| {position:.2%} of the distance | {size:.1%} |"
    )

sound = {f"Cabinet {seed}" for seed in seeds if seed % 2 == 0}
statuses = [asset.status for asset in inspection.assets if asset.name in sound]
print(f"\nSound cabinets with nothing found: {statuses.count('nothing found')} of {len(sound)}")
print("Not inspected:", [str(asset) for asset in inspection.assets if asset.problems] or "none")

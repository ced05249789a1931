"""Calibrate a simulated rig from its photos of a board, then inspect simulated cabinets with it."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from detection.demo import MODEL
from detection.demo.scoring import Outcome, compare
from detection.inference import Detector
from detection.inspection import Inspection, Inspector, Rules, run_inspection
from stereo.calibration import Calibration, Chessboard, calibrate, find_corners
from stereo.capture import FrameSet
from stereo.depth import DepthEstimator
from stereo.geometry import Rig
from stereo.simulation import Scene, SimulatedSource, board_poses, board_scene, cabinet_scene, stereo_rig
from stereo.support.files import PathLike, atomic_folder

logger = logging.getLogger(__name__)

BOARD = Chessboard(inner_corners=(9, 6), square_m=0.03)
BOARD_VIEWS = 20
RANGE_M = (0.4, 1.6)
SEVERITIES = {"crack": "critical", "loose_part": "critical", "fouling": "minor", "dent": "minor"}
CABINETS = {
    "Cabinet 1": ("condensation", "dent", "loose_part"),
    "Cabinet 2": ("crack", "fouling", "missing_part"),
    "Cabinet 3": (),
    "Cabinet 4": ("dent", "crack", "condensation"),
}


@dataclass(frozen=True, eq=False)
class Demo:
    """What the demo found, beside the truth."""

    true_rig: Rig
    calibration: Calibration
    inspection: Inspection
    outcomes: tuple[Outcome, ...]
    report: Path


def run_demo(output: PathLike, cabinets: Mapping[str, Scene] | None = None, *, overwrite: bool = False) -> Demo:
    """Run the whole job, and write the rig, its calibration report and the inspection report to `output`.

    Only the photos reach the job. The truth is used afterwards, to score it.

    Args:
        cabinets: Scenes by asset name. By default, four that the model has never seen.
    """
    detector = Detector.load(MODEL)
    true_rig = stereo_rig()
    with atomic_folder(output, overwrite=overwrite) as draft:
        logger.info("Calibrating from %d simulated pairs of a chessboard.", BOARD_VIEWS)
        poses = board_poses(true_rig, BOARD, BOARD_VIEWS)
        boards = (board_scene(BOARD, pose, rays_per_side=1, seed=seed) for seed, pose in enumerate(poses))
        calibration = calibrate(find_corners(SimulatedSource(true_rig, boards), BOARD))
        calibration.save(draft / "rig.json")
        calibration.write_report(draft / "calibration.html")

        if cabinets is None:
            cabinets = {name: cabinet_scene(seed, defects=CABINETS[name]) for seed, name in enumerate(CABINETS, 10)}
        logger.info("Inspecting %d simulated cabinets.", len(cabinets))
        truth = {}

        def photograph(name: str, seed: int) -> Iterator[FrameSet]:
            for frames, scene, views in SimulatedSource(true_rig, [cabinets[name]], seed=seed).with_truth():
                truth[name] = scene, views["left"]
                yield frames

        estimator = DepthEstimator(calibration.rig, range_m=RANGE_M)
        rules = Rules.model_validate({"classes": {label: {"severity": level} for label, level in SEVERITIES.items()}})
        sources = {name: photograph(name, seed) for seed, name in enumerate(cabinets, 1)}
        inspection = run_inspection(
            Inspector(estimator, detector, rules), sources, draft, title="Simulated cabinets", overwrite=True
        )

    outcomes = [
        outcome
        for name, (scene, view) in truth.items()
        for outcome in compare(name, inspection.findings, scene, view, estimator.rectification)
    ]
    return Demo(true_rig, calibration, inspection, tuple(outcomes), Path(output) / "report.html")

"""Calibrate a simulated rig from its photos of a board, record simulated cabinets, and inspect them in two rounds."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from detection.demo import MODEL
from detection.demo.scoring import Outcome, compare
from detection.inference import Detector
from detection.inspection import Inspection, Inspector, Rules, run_inspection
from detection.site import Site
from stereo.calibration import Calibration, Chessboard, calibrate, find_corners
from stereo.capture import FrameSet
from stereo.depth import DepthEstimator
from stereo.geometry import Rig
from stereo.simulation import Revisit, Scene, SimulatedSource, board_poses, board_scene, cabinet_scene, stereo_rig
from stereo.support.files import PathLike, atomic_folder

logger = logging.getLogger(__name__)

BOARD = Chessboard(inner_corners=(9, 6), square_m=0.03)
BOARD_VIEWS = 20
RANGE_M = (0.4, 1.6)
SEVERITIES = {"crack": "critical", "loose_part": "critical", "fouling": "minor", "dent": "minor"}
RULES = Rules.model_validate({"classes": {label: {"severity": level} for label, level in SEVERITIES.items()}})
BETWEEN_ROUNDS = timedelta(days=30)
NEARBY = Revisit(move_m=0.05, turn_rad=0.08)
# Each cabinet's seed, what it has at the first visit and at the second, and what has grown. The model knows no burn.
CABINETS: dict[str, tuple[int, list[str], list[str], dict[int, float]]] = {
    "Cabinet 1": (14, ["crack", "condensation"], ["crack", "condensation"], {0: 1.8}),
    "Cabinet 2": (16, ["dent"], ["dent", "burn"], {}),
    "Cabinet 3": (17, ["fouling"], [], {}),
    "Cabinet 4": (18, [], ["missing_part"], {}),
}


@dataclass(frozen=True, eq=False)
class Demo:
    """What the demo's second round found, beside the truth."""

    true_rig: Rig
    calibration: Calibration
    inspection: Inspection
    outcomes: tuple[Outcome, ...]
    report: Path
    site: Path


def run_demo(output: PathLike, *, overwrite: bool = False) -> Demo:
    """Run the whole job, and write the rig, the site and the reports to `output`.

    Only the photos reach the job. The truth is used afterwards, to score it.
    """
    detector, true_rig = Detector.load(MODEL), stereo_rig()
    with atomic_folder(output, overwrite=overwrite) as draft:
        calibration = calibrated(true_rig)
        calibration.save(draft / "rig.json")
        calibration.write_report(draft / "calibration.html")

        logger.info("Recording %d simulated cabinets in good order.", len(CABINETS))
        estimator, site = DepthEstimator(calibration.rig, range_m=RANGE_M), Site(draft / "site", create=True)
        first, second = {}, {}
        for name, (seed, before, after, grow) in CABINETS.items():
            site.add_baseline(estimator, SimulatedSource(true_rig, [cabinet_scene(seed, defects=0)], seed=seed), name)
            first[name] = cabinet_scene(seed, defects=0, revisit=replace(NEARBY, seed=1, add=before))
            second[name] = cabinet_scene(seed, defects=0, revisit=replace(NEARBY, seed=2, add=after, grow=grow))

        logger.info("Inspecting them twice, each time from another place and under another lamp.")
        inspector, today = Inspector(estimator, [detector, site], RULES), datetime.now()
        inspect_scenes(inspector, true_rig, first, draft / "first-round", today - BETWEEN_ROUNDS)
        inspection, outcomes = inspect_scenes(inspector, true_rig, second, draft / "second-round", today)
        for path in (draft / "second-round").iterdir():  # An inspection never writes around its own site.
            path.rename(draft / path.name)
        (draft / "second-round").rmdir()
    return Demo(true_rig, calibration, inspection, outcomes, Path(output, "report.html"), Path(output, "site"))


def calibrated(true_rig: Rig) -> Calibration:
    logger.info("Calibrating from %d simulated pairs of a chessboard.", BOARD_VIEWS)
    poses = board_poses(true_rig, BOARD, BOARD_VIEWS)
    boards = (board_scene(BOARD, pose, rays_per_side=1, seed=seed) for seed, pose in enumerate(poses))
    return calibrate(find_corners(SimulatedSource(true_rig, boards), BOARD))


def inspect_scenes(
    inspector: Inspector, true_rig: Rig, scenes: Mapping[str, Scene], output: Path, visited: datetime | None = None
) -> tuple[Inspection, tuple[Outcome, ...]]:
    """Photograph and inspect scenes, by asset name, and set the findings beside their true defects."""
    assert inspector.estimator is not None
    truth = {}

    def photograph(name: str, seed: int) -> Iterator[FrameSet]:
        for frames, scene, views in SimulatedSource(true_rig, [scenes[name]], seed=seed).with_truth():
            truth[name] = scene, views["left"]
            yield frames

    sources = {name: photograph(name, seed) for seed, name in enumerate(scenes, 1)}
    inspection = run_inspection(inspector, sources, output, title="Simulated cabinets", visited=visited, overwrite=True)
    rectification = inspector.estimator.rectification
    scored = (compare(name, inspection.findings, *its, rectification) for name, its in truth.items())
    return inspection, tuple(outcome for outcomes in scored for outcome in outcomes)

"""How good a usable calibration is, and what to shoot next."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stereo.calibration.boards import Board
from stereo.calibration.coverage import blind_cells, coverage_grid, empty_regions
from stereo.calibration.evidence import Evidence
from stereo.calibration.folding import folds_in_image
from stereo.calibration.held_out import deal_folds, held_out_errors
from stereo.calibration.refusals import TILT_THE_BOARD, tilt_spread_deg
from stereo.geometry import Rig, position_covariance
from stereo.geometry.lens_models import COEFFICIENT_SLOTS, CX, CY, FX, FY, LENS_PARAMETERS
from stereo.geometry.rig import CAMERA_PARAMETERS, PLAUSIBLE_BASELINE_M
from stereo.support.errors import InputError

GOOD_POSES = 10
GOOD_COVERAGE = 0.7
GOOD_TILT_SPREAD_DEG = 30.0
GOOD_FOCAL_INTERVAL = 0.01
GOOD_HELD_OUT = 5e-4
"""As a share of the image's diagonal: 0.4 px at 640x480, 1.6 px at 5 MP."""
GOOD_HELD_OUT_PX = 0.5
"""Good whatever the diagonal."""
GOOD_OUTLIERS = 0.1
PLAUSIBLE_BOARD_M = (0.003, 5.0)

_FOLDS = 5
_SIGMAS_95 = 1.96


class Interval(NamedTuple):
    """A value, and the half-width of its 95% interval."""

    value: float
    margin: float

    def covers(self, truth: float) -> bool:
        return abs(truth - self.value) <= self.margin


class Check(NamedTuple):
    """One test of a good calibration, in words."""

    camera: str | None
    """None for the whole rig."""
    measure: str
    value: str
    limit: str
    passed: bool


@dataclass(frozen=True)
class Verdict:
    """Intervals and depth error take the board's stated size as exact: only a known length can check that."""

    advice: tuple[str, ...]
    """What to shoot next, or to check. Empty if the calibration is good."""
    notes: tuple[str, ...]
    """What was repaired or noticed, and needs no action."""
    held_out_px: float
    """The RMS error of views left out of the fit, a fifth of the poses at a time."""
    coverage: Mapping[str, float]
    """By camera, the share of the image that the board visited."""
    intervals: Mapping[str, Mapping[str, Interval]]
    """By camera: fx, fy, cx, cy, the lens's coefficients and, after the first camera, `baseline_m` from it."""
    working_distance_m: float
    depth_error_mm: float | None
    """One standard deviation for a point as sharp as a board corner, at that distance. None for one camera."""
    checks: tuple[Check, ...] = ()
    """Each measure beside its limit."""

    @property
    def good(self) -> bool:
        return not self.advice


def judge(calibration: Evidence, working_distance_m: float | None = None) -> Verdict:
    bundle, rig, kept = calibration.fit.bundle, calibration.rig, calibration.inliers
    if working_distance_m is None:
        working_distance_m = float(np.median(np.linalg.norm(bundle.rig_from_board[bundle.seen[0], :3, 3], axis=1)))
    if not 0 < working_distance_m < np.inf:
        raise InputError(f"The working distance must be a positive length, not {working_distance_m}.")
    errors = held_out_errors(bundle, calibration.loss, deal_folds(calibration.poses, _FOLDS))
    held_out_px = float(np.sqrt(errors[kept].mean()))
    intervals = parameter_intervals(rig)
    tests, coverage = list(_rig_tests(calibration)), {}
    for index, (name, camera) in enumerate(rig.items()):
        visited, blind = coverage_grid(bundle.pixels[index][kept[index]], camera.image_size), blind_cells(camera)
        coverage[name] = float(visited.sum() / (visited | ~blind).sum())
        regions = ", ".join(empty_regions(visited | blind)[:4]) or "edges"
        share = f"{coverage[name]:.0%}"
        check = Check(name, "Coverage", share, f"{GOOD_COVERAGE:.0%} or more", coverage[name] >= GOOD_COVERAGE)
        tests.append((check, f"The board covered {share} of camera {name!r}'s image. Show it at the {regions}."))
        camera_held_out_px = float(np.sqrt(errors[index][kept[index]].mean()))
        tests += _camera_tests(calibration, index, intervals[name]["fx"], camera_held_out_px)
    return Verdict(
        advice=tuple(remedy for check, remedy in tests if remedy and not check.passed),
        notes=tuple(_notes(calibration)),
        held_out_px=held_out_px,
        coverage=coverage,
        intervals=intervals,
        working_distance_m=working_distance_m,
        depth_error_mm=depth_error_mm(calibration, working_distance_m, held_out_px),
        checks=tuple(check for check, _ in tests),
    )


def parameter_intervals(rig: Rig) -> dict[str, dict[str, Interval]]:
    """Read 95% intervals off the covariance of a rig whose frame is its first camera."""
    assert rig.covariance is not None
    intervals = {}
    for index, (name, camera) in enumerate(rig.items()):
        own = slice(index * CAMERA_PARAMETERS, (index + 1) * CAMERA_PARAMETERS)
        covariance = rig.covariance[own, own]
        slots = {"fx": FX, "fy": FY, "cx": CX, "cy": CY, **COEFFICIENT_SLOTS[camera.lens]}
        estimates = {label: (camera.intrinsics[slot], covariance[slot, slot]) for label, slot in slots.items()}
        if index:
            baseline_m = rig.baseline_m(rig.names[0], name)
            along = camera.camera_from_rig.translation / max(baseline_m, 1e-300)
            estimates["baseline_m"] = (
                baseline_m,
                along @ covariance[LENS_PARAMETERS + 3 :, LENS_PARAMETERS + 3 :] @ along,
            )
        intervals[name] = {
            label: Interval(float(value), _SIGMAS_95 * float(np.sqrt(abs(variance))))
            for label, (value, variance) in estimates.items()
        }
    return intervals


def depth_error_mm(calibration: Evidence, distance_m: float, held_out_px: float) -> float | None:
    """Take the first camera and the one that shares most with it, in the directions where both saw the board."""
    bundle, names = calibration.fit.bundle, calibration.rig.names
    if len(names) < 2:
        return None
    partner = 1 + int((bundle.seen[1:] & bundle.seen[0]).sum(axis=1).argmax())
    centres = bundle.rig_from_board[bundle.seen[0] & bundle.seen[partner], :3, 3]
    rays = centres / np.linalg.norm(centres, axis=1, keepdims=True)
    pair = names[0], names[partner]
    covariances = position_covariance(calibration.rig, rays * distance_m, noise_px=held_out_px / 2**0.5, cameras=pair)
    return 1000 * float(np.sqrt(np.median(np.einsum("vi,vij,vj->v", rays, covariances, rays))))


def doubt_about_unit(rig: Rig, board: Board) -> str | None:
    """Notice a board whose size was given in the wrong unit, which the fit itself can't show."""
    board_m = float(np.ptp(board.points_m, axis=0).max())
    baseline_m = rig.baseline_m() if len(rig) > 1 else None
    odd_baseline = baseline_m is not None and not PLAUSIBLE_BASELINE_M[0] < baseline_m < PLAUSIBLE_BASELINE_M[1]
    if not odd_baseline and PLAUSIBLE_BOARD_M[0] < board_m < PLAUSIBLE_BOARD_M[1]:
        return None
    baseline = "" if baseline_m is None else f" and the baseline {baseline_m:.4g} m"
    return f"Check the board's unit: {board} makes the board {board_m:.4g} m wide{baseline}, which is implausible."


def _rig_tests(calibration: Evidence) -> Iterator[tuple[Check, str | None]]:
    """Yield each check with the advice to give if it fails."""
    rig, board, outliers = calibration.rig, calibration.observations.board, calibration.outliers
    doubt = doubt_about_unit(rig, board)
    sizes = {"Board's width": (float(np.ptp(board.points_m, axis=0).max()), PLAUSIBLE_BOARD_M)}
    if len(rig) > 1:
        sizes["Baseline"] = rig.baseline_m(), PLAUSIBLE_BASELINE_M
    for measure, (size_m, (least, most)) in sizes.items():
        check = Check(None, measure, f"{size_m:.3g} m", f"{least:g} to {most:g} m", least < size_m < most)
        yield check, doubt
        doubt = doubt if check.passed else None
    yield (
        Check(None, "Corners dropped", f"{outliers:.1%}", f"{GOOD_OUTLIERS:.0%} or less", outliers <= GOOD_OUTLIERS),
        f"{outliers:.0%} of the corners were dropped. "
        "Shoot again with the board held still and in focus, and the cameras triggered together.",
    )


def _camera_tests(
    calibration: Evidence, index: int, focal: Interval, held_out_px: float
) -> Iterator[tuple[Check, str | None]]:
    bundle, name = calibration.fit.bundle, calibration.rig.names[index]
    seen = bundle.seen[index]
    poses = len(np.unique(calibration.poses[seen]))
    yield (
        Check(name, "Different poses", str(poses), f"{GOOD_POSES} or more", poses >= GOOD_POSES),
        f"Camera {name!r} saw {poses} different poses of the board. Add at least {GOOD_POSES - poses} more.",
    )
    spread_deg = tilt_spread_deg(bundle.camera_from_board[index, seen])
    tilted = spread_deg >= GOOD_TILT_SPREAD_DEG
    yield (
        Check(name, "Span of tilts", f"{spread_deg:.0f}°", f"{GOOD_TILT_SPREAD_DEG:.0f}° or more", tilted),
        f"Camera {name!r} saw tilts that span only {spread_deg:.0f} degrees. {TILT_THE_BOARD}",
    )
    margin, limit = focal.margin / focal.value, f"within {GOOD_FOCAL_INTERVAL:.0%}"
    closer = (
        f"The focal length of camera {name!r} is known only to {margin:.1%}. "
        "Add tilted views with the board close enough to fill half of the image."
    )
    # With too little tilt, that is the cause, and it has been named.
    yield (
        Check(name, "Focal length, 95%", f"± {margin:.2%}", limit, margin <= GOOD_FOCAL_INTERVAL),
        closer if tilted else None,
    )
    most_px = max(GOOD_HELD_OUT * float(np.hypot(*calibration.rig[name].image_size)), GOOD_HELD_OUT_PX)
    yield (
        Check(name, "Held-out RMS", f"{held_out_px:.3f} px", f"{most_px:.2f} px or less", held_out_px <= most_px),
        f"Camera {name!r} misses views left out of the fit by {held_out_px:.2f} px. "
        "Use a stiff board, rest it while you shoot, check the focus, and check that the images pair up.",
    )


def _notes(calibration: Evidence) -> Iterator[str]:
    rig = calibration.rig
    if {"left", "right"} <= set(rig):
        x, y, _ = rig["left"].camera_from_rig.apply(rig["right"].position_in_rig_m)
        upright = (rig["left"].camera_from_rig @ rig["right"].camera_from_rig.inverse()).rotation[1, 1] > 0
        if upright and x < -abs(y):
            yield "The cameras are swapped: 'right' sits to the left of 'left'. The rig is correct for them as named."
    for name in rig.names[1:]:
        if rig[name].camera_from_rig.rotation[1, 1] < -0.7:
            yield f"Camera {name!r} is upside down relative to {rig.names[0]!r}."
    for name, camera in rig.items():
        if camera.lens != "fisheye" and folds_in_image(camera):
            yield f"The lens model of camera {name!r} ends short of the image's corners, which will get no depth."
        if views := [view for camera, view in calibration.reordered if camera == name]:
            yield f"Camera {name!r}: corner order repaired in {_some(views)}."
    for fault in dict.fromkeys(image.fault for image in calibration.dropped):
        views = list(dict.fromkeys(image.view for image in calibration.dropped if image.fault == fault))
        yield f"Dropped ({fault}): images of {_some(views)}."


def _some(views: list[str], most: int = 12) -> str:
    more = f" and {len(views) - most} more" if len(views) > most else ""
    return f"view{'s' * (len(views) > 1)} {', '.join(views[:most])}{more}"

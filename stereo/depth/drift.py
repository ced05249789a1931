"""Whether a rig still holds its calibration, judged from an ordinary scene."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from stereo.depth.corner_pairs import pair_corners
from stereo.depth.rectification import Rectification
from stereo.depth.rectified import RectifiedFrames, RectifiedPair
from stereo.geometry import Pose, Rig
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

DRIFT_RAD = math.radians(0.1)
"""The turn that a check promises to catch."""

_ALARM_RAD = 0.6 * DRIFT_RAD
# Behind a very wide lens that angle is a fraction of a pixel, which the lens's own model can't promise.
_ALARM_PX = 0.5
_MIN_MATCHES = 20
_MIN_AGREEING_SHARE = 0.25
_AGREEING_PX = 1.0
_TRIALS = 200
# Neighbouring corners share what the lens model leaves unexplained, so many are worth only a few.
_INDEPENDENT_MATCHES = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class Drift:
    """How far a camera has turned against the reference camera since calibration.

    Yaw and baseline change distances but barely show in a scene, so they aren't part of this: see `check_length`.

    Attributes:
        status: "ok" if a turn of 0.1 degree is ruled out, "drifted" if one is seen, and otherwise "unknown".
        reason: The same, as a sentence with the remedy.
        camera: The camera that the figures are for: of several, the one in the worst state.
        pitch_rad: The turn about the baseline, or NaN.
        roll_rad: The turn about the viewing direction, or NaN.
        pitch_error_rad: The standard error of the pitch.
        roll_error_rad: The standard error of the roll.
        matches: The corners that agree on the turn.
        corrected_rig: The rig with every drifted camera turned as measured, or None if none has drifted.
    """

    status: Literal["ok", "drifted", "unknown"]
    reason: str
    camera: str
    pitch_rad: float = math.nan
    roll_rad: float = math.nan
    pitch_error_rad: float = math.nan
    roll_error_rad: float = math.nan
    matches: int = 0
    corrected_rig: Rig | None = None


def check_drift(frames: RectifiedFrames | Sequence[RectifiedFrames]) -> Drift:
    """Measure pitch and roll from how far matching corners lie off their rows.

    Args:
        frames: One frame set from a `Rectifier` or `DepthEstimator.rectify`, or several, whose corners are pooled.
    """
    frame_sets = [frames] if isinstance(frames, RectifiedFrames) else list(frames)
    if not frame_sets or not all(isinstance(each, RectifiedFrames) for each in frame_sets):
        raise InputError("check_drift takes rectified frames, as in check_drift(Rectifier(rig)(frames)).")
    results = [_check_pair(pairs) for pairs in zip(*(each.to_match for each in frame_sets), strict=True)]
    worst = max(results, key=lambda result: ("ok", "unknown", "drifted").index(result.status))
    if worst.corrected_rig is None:
        return worst
    turned = {each.camera: each.corrected_rig[each.camera] for each in results if each.corrected_rig is not None}
    return replace(worst, corrected_rig=replace(worst.corrected_rig, cameras={**worst.corrected_rig, **turned}))


def _check_pair(pairs: Sequence[RectifiedPair]) -> Drift:
    rectification = pairs[0].rectification
    name = rectification.names[1]
    first, second = np.concatenate([_matching_rays(pair) for pair in pairs], axis=1)
    tolerance = _AGREEING_PX / rectification.focal_px
    fit = _fit_turn(first, second, rectification.axis, tolerance) if len(first) >= _MIN_MATCHES else None
    if fit is None:
        reason = f"Too little of the scene can be matched in {name!r} to check the rig. Point it at something detailed."
        return Drift(status="unknown", reason=reason, camera=name)

    turn, errors, matches = fit
    angles = turn.inverse().rotation_vector[[rectification.axis, 2]]
    measured = f"pitch {math.degrees(angles[0]):+.3f} and roll {math.degrees(angles[1]):+.3f} degrees"
    result = Drift(
        status="unknown",
        reason=f"{name!r} shows {measured}, too roughly to judge. Point the rig at a scene with detail all over.",
        camera=name,
        pitch_rad=float(angles[0]),
        roll_rad=float(angles[1]),
        pitch_error_rad=float(errors[0]),
        roll_error_rad=float(errors[1]),
        matches=matches,
    )
    if (np.abs(angles) > np.maximum(max(_ALARM_RAD, _ALARM_PX / rectification.focal_px), 3 * errors)).any():
        reason = f"{name!r} has turned by {measured} since calibration. Use the corrected rig, or calibrate again."
        return replace(result, status="drifted", reason=reason, corrected_rig=_turned(rectification, turn))
    if (np.abs(angles) + 3 * errors < DRIFT_RAD).all():
        return replace(result, status="ok", reason=f"{name!r} holds its calibration: {measured}.")
    return result


def _matching_rays(pair: RectifiedPair) -> Floats:
    """Give (2, N, 3) rays, with z = 1, in the two rectified cameras."""
    geometry = pair.rectification
    images = geometry.to_matcher(pair.first), geometry.to_matcher(pair.second)
    pixels = np.array(pair_corners(images, geometry.matcher_masks))
    if geometry.side < 0:
        pixels[..., 0] = images[0].shape[1] - 1 - pixels[..., 0]
    pixels = pixels[..., ::-1] if geometry.axis else pixels
    centres = np.array([camera.matrix[:2, 2] for camera in geometry.rig.values()])
    return np.concatenate([(pixels - centres[:, None]) / geometry.focal_px, np.ones((*pixels.shape[:2], 1))], axis=-1)


def _misses(first: Floats, second: Floats, axis: int, turn: Pose) -> tuple[Floats, Floats]:
    """Give how far each turned second ray lies across the baseline from its first, and the slopes by pitch and roll."""
    turned = turn.apply(second)
    along, across = turned[:, axis] / turned[:, 2], turned[:, 1 - axis] / turned[:, 2]
    handedness = -1 if axis else 1
    return first[:, 1 - axis] - across, handedness * np.column_stack([-1 - across**2, along])


def _fit_turn(first: Floats, second: Floats, axis: int, tolerance: float) -> tuple[Pose, Floats, int] | None:
    """Give the turn that brings the second rays back, the standard errors of its two angles, and the matches used."""
    turn = Pose.identity()
    misses, slopes = _misses(first, second, axis, turn)
    samples = np.random.default_rng(0).integers(len(misses), size=(_TRIALS, 2))
    guesses = (np.linalg.pinv(slopes[samples]) @ misses[samples, None])[..., 0]
    left_over = np.abs(misses - guesses @ slopes.T)
    best = np.minimum(left_over, tolerance).sum(axis=1).argmin()
    # A repeating pattern lines up at other turns too.
    rivals = ((left_over < tolerance) & (left_over[best] > 3 * tolerance)).sum(axis=1).max()
    step = guesses[best]
    for _ in range(5):
        turn = Pose.from_rotation_vector(step @ np.eye(3)[[axis, 2]]) @ turn
        misses, slopes = _misses(first, second, axis, turn)
        agreeing = np.abs(misses) < tolerance
        if agreeing.sum() < max(_MIN_MATCHES, _MIN_AGREEING_SHARE * len(misses), 2 * rivals):
            return None
        scatter = 1.5 * np.median(np.abs(misses[np.abs(misses) < 3 * tolerance])) + 0.01 * tolerance
        weights = agreeing / (1 + (misses / (2 * scatter)) ** 2)
        inverse = np.linalg.inv(slopes.T @ (weights[:, None] * slopes) + 1e-9 * np.eye(2))
        step = inverse @ slopes.T @ (weights * misses)
    errors = scatter * np.sqrt(np.diag(inverse) * weights.sum() / _INDEPENDENT_MATCHES)
    return turn, errors, int(agreeing.sum())


def _turned(rectification: Rectification, turn: Pose) -> Rig:
    rig, name = rectification.raw, rectification.names[1]
    rectified_from_rig = rectification.rig[name].camera_from_rig
    camera_from_rig = rig[name].camera_from_rig @ rectified_from_rig.inverse() @ turn.inverse() @ rectified_from_rig
    return replace(rig, cameras={**rig, name: replace(rig[name], camera_from_rig=camera_from_rig)})

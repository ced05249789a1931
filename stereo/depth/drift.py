"""Whether a rig still holds its calibration, judged from an ordinary scene."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from stereo.depth.corner_pairs import CornerMatcher
from stereo.depth.rectification import Rectification
from stereo.depth.rectified import RectifiedFrames, RectifiedPair
from stereo.depth.row_misses import Change, RowMisses
from stereo.geometry import Pose, Rig
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

Status = Literal["ok", "unknown", "drifted", "refocused", "mismatched", "mirrored", "swapped"]
"""From the best to the worst. Of the last, each can pass for those before it in a rig's other pairs."""

DRIFT_RAD = math.radians(0.1)
"""The turn that a check promises to catch."""

# A change is reported if it exceeds both its limit, which sound calibrations stay under, and some standard errors.
_TURN_LIMIT_RAD = 0.6 * DRIFT_RAD
_TURN_LIMIT_PX = 0.5  # Behind a very wide lens that angle is less, which the lens's own model can't promise.
_TURN_SIGMAS = 3
_ZOOM_LIMIT = 0.003
_YAW_LIMIT_RAD = math.radians(0.6)
_ZOOM_AND_YAW_SIGMAS = 4  # Both show only far from the middle, where lens models are at their roughest.

# Fewer in a frame set may all be false.
_MIN_MATCHES = 15
# In pixels of the shrunken image in which corners are sought.
_TOLERANCE_PX = 1.5
# Up to a third of the matches on a chessboard are false.
_EXPLAINED_SHARE = 0.6
# Of the tolerance. To be named as the cause, a change must leave the rows as close as a calibration does.
_CLOSE_SCATTER = 0.25
# A symmetric scene also matches its mirror image, but in far fewer places than it matches itself.
_MIRRORED_MATCH_RATIO = 2
# Swapped images and two mirrored ones fit an ideal rig alike. The swap is named unless mirrors fit this much better.
_PLAINER_ODDS = 1.1
# A mix-up has nothing to adjust, so it need only fit nearly as well as a change with four free values.
_RIVALLING = 0.8

_FLIPS = {(0,): "mirrored left to right", (1,): "mirrored top to bottom", (0, 1): "upside down"}
_UNFLIP = "Give the cameras the settings that they were calibrated with, or calibrate again."


@dataclass(frozen=True, eq=False, kw_only=True)
class Drift:
    """How a camera has changed against the reference camera since calibration.

    A small change of yaw or baseline alters distances but barely shows in a scene: see `check_length`.

    Attributes:
        status: "ok" if a turn of 0.1 degree is ruled out, and "unknown" if the scene can't tell. The rest are faults:
            "drifted" (it has turned), "refocused", "swapped" (cables or names), "mirrored", and "mismatched" for what
            none of those explains, such as another rig's file.
        reason: The same, as a sentence with the remedy.
        camera: The camera that the figures are for: of several, the one in the worst state.
        pitch_rad: The turn about the baseline, or NaN.
        roll_rad: The turn about the viewing direction, or NaN.
        pitch_error_rad: The standard error of the pitch.
        roll_error_rad: The standard error of the roll.
        matches: The corners that agree on the turn.
        distance_m: Their median distance along the reference camera's axis, or None.
        corrected_rig: The rig with every drifted camera turned as measured. None unless `status` is "drifted".
    """

    status: Status
    reason: str
    camera: str
    pitch_rad: float = math.nan
    roll_rad: float = math.nan
    pitch_error_rad: float = math.nan
    roll_error_rad: float = math.nan
    matches: int = 0
    distance_m: float | None = None
    corrected_rig: Rig | None = None

    @property
    def unfit(self) -> bool:
        """Whether the rig is seen not to fit the images, so that their depth would be wrong."""
        return self.status not in ("ok", "unknown")


def check_drift(frames: RectifiedFrames | Sequence[RectifiedFrames]) -> Drift:
    """Tell from how far matching corners lie off their rows whether a rig fits its images, and if not, why.

    Several frame sets of the same rig are judged together, which covers more of the view.
    """
    frame_sets = [frames] if isinstance(frames, RectifiedFrames) else list(frames)
    if not frame_sets or not all(isinstance(each, RectifiedFrames) for each in frame_sets):
        raise InputError("check_drift takes rectified frames, as in check_drift(Rectifier(rig)(frames)).")
    results = [_check_pair(pairs) for pairs in zip(*(each.to_match for each in frame_sets), strict=True)]
    worst = max(results, key=lambda result: get_args(Status).index(result.status))
    if worst.corrected_rig is None:
        return worst
    turned = {each.camera: each.corrected_rig[each.camera] for each in results if each.corrected_rig is not None}
    return replace(worst, corrected_rig=replace(worst.corrected_rig, cameras={**worst.corrected_rig, **turned}))


def _check_pair(pairs: Sequence[RectifiedPair]) -> Drift:
    return _judge(pairs[0].rectification, [CornerMatcher(pair) for pair in pairs])


def _judge(geometry: Rectification, matchers: Sequence[CornerMatcher]) -> Drift:
    def matches(flip: tuple[int, ...] = (), *, anywhere: bool = False) -> Floats:
        found = (matcher.match(flip, anywhere=anywhere) for matcher in matchers)
        return np.concatenate([np.empty((2, 0, 2)), *(each for each in found if each.shape[1] >= _MIN_MATCHES)], axis=1)

    tolerance_px = _TOLERANCE_PX * matchers[0].shrink
    pixels = matches()
    near_rows = _measure_change(RowMisses.of_pixels(geometry, pixels, tolerance_px))
    if not near_rows.unfit and near_rows.matches:
        return near_rows

    # Something is amiss, or there is little to go by. Only now is it worth the time to look wider.
    pixels = max(pixels, matches(anywhere=True), key=np.size)
    flip, count = max(((flip, matches(flip, anywhere=True).shape[1]) for flip in _FLIPS), key=lambda each: each[1])
    if count > _MIRRORED_MATCH_RATIO * pixels.shape[1]:
        first, second = geometry.names
        reason = f"The image of {first!r} or of {second!r} is {_FLIPS[flip]}. {_UNFLIP}"
        return Drift(status="mirrored", reason=reason, camera=second)
    rows = RowMisses.of_pixels(geometry, pixels, tolerance_px)
    change = _measure_change(rows)
    return (change.unfit and _find_mix_up(rows, pixels, tolerance_px)) or change


def _measure_change(rows: RowMisses) -> Drift:
    name = rows.geometry.names[1]
    if not len(rows):
        reason = f"Too little of the scene can be matched in {name!r} to check the rig. Point it at something detailed."
        return Drift(status="unknown", reason=reason, camera=name)

    mismatched = Drift(
        status="mismatched",
        reason=f"The images of {rows.geometry.names[0]!r} and {name!r} don't line up as the rig says, and no simple "
        "turn explains it. Use these cameras' own rig file or, if this is it, calibrate again with the board all "
        "over the view.",
        camera=name,
    )
    if not _explains(rows, rows.any_change):
        return mismatched
    (*_, zoom, yaw), (*_, zoom_error, yaw_error) = rows.any_change.values, rows.any_change.errors
    if abs(yaw) > max(_YAW_LIMIT_RAD, _ZOOM_AND_YAW_SIGMAS * yaw_error):
        return mismatched
    if abs(zoom) > max(_ZOOM_LIMIT, _ZOOM_AND_YAW_SIGMAS * zoom_error):
        if not _explains_closely(rows, rows.any_change):
            return mismatched
        reason = (
            f"{name!r} shows the scene {abs(zoom):.1%} {'smaller' if zoom > 0 else 'larger'} than the rig says, "
            f"against {rows.geometry.names[0]!r}. A lens has been refocused or zoomed, or this is another rig's file. "
            "Calibrate again."
        )
        return Drift(status="refocused", reason=reason, camera=name)

    angles, errors = -rows.turn.values, rows.turn.errors
    measured = f"pitch {math.degrees(angles[0]):+.3f} and roll {math.degrees(angles[1]):+.3f} degrees"
    result = Drift(
        status="unknown",
        reason=f"{name!r} shows {measured}, too roughly to judge. Point the rig at a scene with detail all over.",
        camera=name,
        pitch_rad=float(angles[0]),
        roll_rad=float(angles[1]),
        pitch_error_rad=float(errors[0]),
        roll_error_rad=float(errors[1]),
        matches=int(rows.explained(rows.turn).sum()),
        distance_m=rows.distance_m(rows.turn),
    )
    limit = max(_TURN_LIMIT_RAD, _TURN_LIMIT_PX / rows.geometry.focal_px)
    if (np.abs(angles) > np.maximum(limit, _TURN_SIGMAS * errors)).any():
        if not _explains_closely(rows, rows.turn):
            return mismatched
        reason = (
            f"{name!r} has turned by {measured} since calibration. Calibrate again, or correct the rig with "
            "`stereo check` and have it measure a known length."
        )
        return replace(result, status="drifted", reason=reason, corrected_rig=_turned(rows))
    if (np.abs(angles) + _TURN_SIGMAS * errors < DRIFT_RAD).all():
        return replace(result, status="ok", reason=f"{name!r} holds its calibration: {measured}.")
    return result


def _explains(rows: RowMisses, change: Change | None = None) -> bool:
    return bool(rows.explained(change).mean() >= _EXPLAINED_SHARE)


def _explains_closely(rows: RowMisses, change: Change) -> bool:
    return _explains(rows, change) and change.scatter < _CLOSE_SCATTER * rows.tolerance


def _find_mix_up(rows: RowMisses, pixels: Floats, tolerance_px: float) -> Drift | None:
    """See whether the rig fits as it is, once the images are exchanged, or both flipped, or both of these."""
    geometry = rows.geometry
    first, second = geometry.names
    raw = [geometry.to_raw(name, each) for name, each in zip(geometry.names, pixels, strict=True)]
    sizes = [np.array(geometry.raw[name].image_size) for name in geometry.names]
    fits = {}
    for flip, swapped in itertools.product([(), *_FLIPS], [False, True]):
        is_flipped = np.isin([0, 1], flip)
        undone = [np.where(is_flipped, size - 1 - each, each) for size, each in zip(sizes, raw, strict=True)]
        undone = undone[::-1] if swapped else undone
        rectified = [geometry.to_rectified(name, each) for name, each in zip(geometry.names, undone, strict=True)]
        fits[flip, swapped] = RowMisses.of_pixels(geometry, np.array(rectified), tolerance_px)

    flip, swapped = max(fits, key=lambda key: fits[key].closeness() * (1 if key[0] else _PLAINER_ODDS))
    fit = fits[flip, swapped]
    if not ((flip or swapped) and _explains(fit)) or fit.closeness() < _RIVALLING * rows.closeness(rows.any_change):
        return None
    if not flip:
        reason = f"The images of {first!r} and {second!r} are swapped. Exchange their cables, or their names."
        return Drift(status="swapped", reason=reason, camera=second)
    reason = f"The images of {first!r} and {second!r} are {_FLIPS[flip]}{', and swapped' * swapped}. {_UNFLIP}"
    return Drift(status="mirrored", reason=reason, camera=second)


def _turned(rows: RowMisses) -> Rig:
    """The rig after the fitted turn. Its scale was checked before that turn, so the check no longer holds."""
    rig, name = rows.geometry.raw, rows.geometry.names[1]
    rectified_from_rig = rows.geometry.rig[name].camera_from_rig
    turn = Pose(rows.rotation(*rows.turn.values), np.zeros(3))
    camera_from_rig = rig[name].camera_from_rig @ rectified_from_rig.inverse() @ turn.inverse() @ rectified_from_rig
    return replace(rig, cameras={**rig, name: replace(rig[name], camera_from_rig=camera_from_rig)}, scale_check=None)

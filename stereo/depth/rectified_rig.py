"""Choosing the two ideal cameras that a pair is resampled into."""

import math

import numpy as np

from stereo.geometry import Camera, Pose, Rig
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

# A flat image stretches without bound towards 90 degrees.
_MAX_TANGENT = math.tan(math.radians(60))
_MIN_ANGLE_TO_BASELINE_DEG = 35
_MIN_BASELINE_M = 1e-6
# To hold the whole view, the scale first shrinks to this share, and then the image grows by this factor.
_MIN_SCALE = 0.8
_MAX_GROWTH = 1.5
_SAMPLES = 49


def sample_pixels(camera: Camera) -> Floats:
    """Give a (rows, columns, 2) grid that spans the image, from edge to edge."""
    return np.stack(np.meshgrid(*(np.linspace(-0.5, side - 0.5, _SAMPLES) for side in camera.image_size)), axis=-1)


def rectified_rig(rig: Rig, first: str, second: str) -> Rig:
    """Give two parallel pinhole cameras, at the raw ones' places, whose baseline lies along the rows or the columns.

    They are turned as little as possible from the first camera, so its image stays upright. They differ only in their
    principal points along the baseline, which keeps the views of a toed-in pair in frame.
    """
    rectified_from_rig, axis = _shared_rotation(rig, first, second)
    (low, high), (other_low, other_high) = (_extent(rig, name, rectified_from_rig) for name in (first, second))
    raw_size, raw_focal_px = (
        np.array(rig[first].image_size),
        math.sqrt(rig[first].matrix[0, 0] * rig[first].matrix[1, 1]),
    )
    fitting_focal_px = float((raw_size / (high - low)).min())
    focal_px = min(np.clip(fitting_focal_px, _MIN_SCALE * raw_focal_px, raw_focal_px), _MAX_GROWTH * fitting_focal_px)
    size = np.maximum(raw_size, np.rint(focal_px * (high - low)))

    centres = {first: (low + high) / 2, second: (low + high) / 2}
    centres[second][axis] = (other_low[axis] + other_high[axis]) / 2
    cameras = {}
    for name, centre in centres.items():
        cx, cy = (size - 1) / 2 - focal_px * centre
        cameras[name] = Camera(
            image_size=(size[0], size[1]),
            matrix=np.array([[focal_px, 0, cx], [0, focal_px, cy], [0, 0, 1]]),
            camera_from_rig=Pose(rectified_from_rig, -rectified_from_rig @ rig[name].position_in_rig_m),
        )
    return Rig(cameras)


def _shared_rotation(rig: Rig, first: str, second: str) -> tuple[Floats, int]:
    """Give `rectified_from_rig`, and the axis of the image along which the baseline then lies."""
    baseline = rig[second].position_in_rig_m - rig[first].position_in_rig_m
    if np.linalg.norm(baseline) < _MIN_BASELINE_M:
        raise InputError(f"{first!r} and {second!r} are at the same place, so they give no depth. Check the rig.")
    baseline /= np.linalg.norm(baseline)
    for name in (first, second):
        angle_deg = math.degrees(math.acos(min(abs(rig[name].camera_from_rig.rotation[2] @ baseline), 1)))
        if angle_deg < _MIN_ANGLE_TO_BASELINE_DEG:
            raise InputError(
                f"{name!r} looks within {angle_deg:.0f} degrees of the line from {first!r} to {second!r}, so the pair "
                "can't be rectified. Use cameras that stand side by side, or triangulate sparse points."
            )
    own_axes = rig[first].camera_from_rig.rotation
    axis = int(np.argmax(np.abs(own_axes[:2] @ baseline)))
    along = baseline * np.sign(own_axes[axis] @ baseline)
    forward = own_axes[2] - (own_axes[2] @ along) * along
    forward /= np.linalg.norm(forward)
    right, down = (along, np.cross(forward, along)) if axis == 0 else (np.cross(along, forward), along)
    return np.array([right, down, forward]), axis


def _extent(rig: Rig, name: str, rectified_from_rig: Floats) -> tuple[Floats, Floats]:
    """Give the least and the greatest (x/z, y/z) of a camera's view in the rectified frame."""
    camera = rig[name]
    rays = camera.unproject(sample_pixels(camera)) @ camera.camera_from_rig.rotation @ rectified_from_rig.T
    ahead = rays[rays[..., 2] > 0]
    tangents = ahead[:, :2] / ahead[:, 2:]
    if (np.abs(tangents) < _MAX_TANGENT).all(axis=1).sum() < _SAMPLES:
        raise InputError(
            f"{name!r} faces away from the other camera's view, so they give no depth. Choose another pair."
        )
    tangents = tangents.clip(-_MAX_TANGENT, _MAX_TANGENT)
    return tangents.min(axis=0), tangents.max(axis=0)

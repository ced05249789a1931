"""Make a calibration fit frames that were binned, cropped or mirrored in another way."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from stereo.capture.frames import FrameSet
from stereo.formats.images import Image
from stereo.geometry import Camera, Readout, Rig
from stereo.support.errors import InputError

Size = tuple[int, int]


def fit_rig(rig: Rig, frames: Mapping[str, Image]) -> tuple[Rig, FrameSet]:
    """Give a rig and frames that agree, or refuse frames that the rig doesn't explain.

    The rig's intrinsics follow each frame's binning and region, and a frame is mirrored back to how it was
    calibrated. Where nothing differs, the rig is returned itself. Equal readouts give the same rig object.
    """
    frames = frames if isinstance(frames, FrameSet) else FrameSet(frames)
    if not any(name in frames for name in rig):
        raise InputError(
            f"The rig's cameras are {', '.join(rig)}, but the frames come from {', '.join(frames)}. Give them the same "
            "names (--camera NAME=GLOB), or use --split if each image holds both views."
        )
    rig.check_serials({name: info.serial for name, info in frames.info.items()})
    changes, flips = [], {}
    for name in (name for name in rig if name in frames):
        camera, readout = rig[name], frames.info[name].readout
        size = frames[name].shape[1], frames[name].shape[0]
        calibrated = _calibrated_readout(camera, size, readout)
        if readout is None or calibrated is None:
            if size != camera.image_size:
                raise _unexplained(name, frames, size, camera.image_size)
            continue
        flips[name] = tuple(1 - axis for axis in (0, 1) if readout.mirrored[axis] != calibrated.mirrored[axis])
        readout = replace(readout, mirrored=calibrated.mirrored)
        if (size, readout) != (camera.image_size, calibrated):
            changes.append((name, size, readout, calibrated))
    return _adapted(rig, tuple(changes)) if changes else rig, _mirrored(frames, flips) if any(
        flips.values()
    ) else frames


def _calibrated_readout(camera: Camera, size: Size, readout: Readout | None) -> Readout | None:
    if readout is None or camera.readout is not None:
        return camera.readout
    # An imported calibration doesn't say. Upside-down cameras are calibrated reversed on both axes, but none on one.
    mirrored = (all(readout.mirrored),) * 2
    if size == camera.image_size:
        return replace(readout, mirrored=mirrored)
    return Readout(readout.sensor_size, mirrored=mirrored) if camera.image_size == readout.sensor_size else None


def _unexplained(name: str, frames: FrameSet, size: Size, calibrated: Size) -> InputError:
    return InputError(
        f"{frames.info[name].path or f'The frame of camera {name!r}'} is {size[0]}x{size[1]}, but {name!r} was "
        f"calibrated at {calibrated[0]}x{calibrated[1]}, and no known binning or region explains the difference. "
        "Use frames of that size, or calibrate at this one."
    )


@lru_cache(maxsize=8)
def _adapted(rig: Rig, changes: tuple[tuple[str, Size, Readout, Readout], ...]) -> Rig:
    cameras = dict(rig.cameras)
    for name, size, readout, calibrated in changes:
        if readout.sensor_size != calibrated.sensor_size:
            raise InputError(
                f"Camera {name!r} has a sensor of {readout.sensor_size} pixels, but was calibrated with one of "
                f"{calibrated.sensor_size}. Calibrate this camera."
            )
        camera = rig[name]
        new_from_old = np.linalg.inv(_sensor_from_image(readout, size)) @ _sensor_from_image(
            calibrated, camera.image_size
        )
        matrix = np.vstack([(new_from_old @ camera.matrix)[:2], [0, 0, 1]])
        cameras[name] = replace(camera, image_size=size, matrix=matrix, readout=readout)
    return replace(rig, cameras=cameras, covariance=_rescaled(rig, cameras))


def _sensor_from_image(readout: Readout, size: Size) -> np.ndarray:
    """Map pixel centres to distances from the sensor's edge."""
    matrix = np.eye(3)
    for axis in (0, 1):
        step = readout.binning[axis]
        first = readout.origin[axis] + step * (size[axis] - 0.5 if readout.mirrored[axis] else 0.5)
        matrix[axis, [axis, 2]] = -step if readout.mirrored[axis] else step, first
    return matrix


def _rescaled(rig: Rig, cameras: Mapping[str, Camera]) -> np.ndarray | None:
    """The covariance, with the parameters that are in pixels scaled as the pixels are."""
    if rig.covariance is None:
        return None
    scales = np.ones((len(rig), len(rig.covariance) // len(rig)))
    for row, name in zip(scales, rig, strict=True):
        row[:4] = np.tile(cameras[name].matrix.diagonal()[:2] / rig[name].matrix.diagonal()[:2], 2)
    return rig.covariance * np.outer(scales, scales)


def _mirrored(frames: FrameSet, flips: Mapping[str, tuple[int, ...]]) -> FrameSet:
    def flip(images: Mapping[str, Image]) -> dict[str, Image]:
        return {name: np.ascontiguousarray(np.flip(image, flips.get(name, ()))) for name, image in images.items()}

    info = dict(frames.info)
    for name, axes in flips.items():
        if (readout := info[name].readout) is not None:
            mirrored = readout.mirrored[0] != (1 in axes), readout.mirrored[1] != (0 in axes)
            info[name] = replace(info[name], readout=replace(readout, mirrored=mirrored))
    pattern = frames.pattern and flip(frames.pattern)
    return frames.replace(flip(frames), info=info, pattern=pattern)

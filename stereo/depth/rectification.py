"""Resampling a pair so that matching points share a row or a column, and mapping between raw and rectified."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.depth.rectified_rig import rectified_rig, sample_pixels
from stereo.depth.resampling import Resampler
from stereo.formats.images import Image
from stereo.geometry import Camera, Rig
from stereo.geometry.arrays import Floats, as_vectors
from stereo.support.errors import InputError

_POINTS_A_SIDE = 9
# Raw pixels to a rectified pixel, from which resampling would alias.
_ALIASING_SHRINK = 1.6


class Rectification:
    """The rectification of two of a rig's cameras, by default its first two. The first is the reference.

    Attributes:
        raw: The rig as calibrated.
        rig: The two rectified cameras: pinholes with one rotation and one focal length.
        axis: 0 if matches share a row, 1 if they share a column.
        side: 1 if the second camera lies to the right of the first or below it, else -1.
    """

    def __init__(self, rig: Rig, first: str | None = None, second: str | None = None) -> None:
        for name in (first, second):
            if name is not None and name not in rig:
                raise InputError(f"The rig has no camera {name!r}. It has {', '.join(rig)}.")
        self.baseline_m = rig.baseline_m(first, second)
        first = first or next(name for name in rig if name != second)
        second = second or next(name for name in rig if name != first)
        self.names = first, second
        self.raw = rig
        self.rig = rectified_rig(rig, first, second)
        second_in_first = self.camera.camera_from_rig.apply(rig[second].position_in_rig_m)
        self.axis = int(np.argmax(np.abs(second_in_first)))
        self.side = int(np.sign(second_in_first[self.axis]))

    @property
    def camera(self) -> Camera:
        """The rectified reference camera."""
        return self.rig[self.names[0]]

    @property
    def focal_px(self) -> float:
        return float(self.camera.matrix[0, 0])

    @property
    def offset_px(self) -> float:
        """The disparity of a point at infinity: disparity = focal_px · baseline_m / z + offset_px."""
        return float(self.side * (self.camera.matrix - self.rig[self.names[1]].matrix)[self.axis, 2])

    def valid(self, name: str) -> NDArray[np.bool_]:
        """Tell which rectified pixels the raw camera sees."""
        return self._resamplers[name].valid

    def retained(self, name: str) -> float:
        """Give the share of the raw image that the rectified one shows."""
        return float(self.rig[name].sees(self.to_rectified(name, sample_pixels(self.raw[name]) * 0.999)).mean())

    def rectify(self, name: str, image: Image) -> Image:
        """Resample one camera's raw image. It is black where not `valid`."""
        if image.shape[1::-1] != self.raw[name].image_size:
            raise InputError(
                f"The image from {name!r} is {image.shape[1]}x{image.shape[0]}, but the camera was calibrated at "
                f"{'x'.join(map(str, self.raw[name].image_size))}. Use the rig file of these cameras."
            )
        shrink = self.raw[name].matrix[0, 0] / self.focal_px
        if shrink > _ALIASING_SHRINK:
            image = cv2.GaussianBlur(image, (0, 0), 0.4 * shrink)
        return self._resamplers[name](image)

    def to_rectified(self, name: str, pixels: ArrayLike) -> Floats:
        """Map (..., 2) raw pixels. NaN where they have no rectified place."""
        return transfer(pixels, self.raw[name], self.rig[name])

    def to_raw(self, name: str, pixels: ArrayLike) -> Floats:
        """Map (..., 2) rectified pixels. NaN beyond the lens's field."""
        return transfer(pixels, self.rig[name], self.raw[name])

    def boxes_to_rectified(self, name: str, xyxy: ArrayLike) -> Floats:
        """Give the rectified boxes around (..., 4) raw ones, in edge coordinates and cut to the image."""
        return transfer_boxes(xyxy, self.raw[name], self.rig[name])

    def boxes_to_raw(self, name: str, xyxy: ArrayLike) -> Floats:
        """Give the raw boxes around (..., 4) rectified ones, in edge coordinates and cut to the image."""
        return transfer_boxes(xyxy, self.rig[name], self.raw[name])

    def to_matcher(self, image: NDArray[Any]) -> NDArray[Any]:
        """Transpose and mirror a rectified array as needed, so that the second camera is on the right."""
        image = cv2.transpose(image) if self.axis else image
        return cv2.flip(image, 1) if self.side < 0 else image

    def from_matcher(self, image: NDArray[Any]) -> NDArray[Any]:
        """Undo `to_matcher`."""
        image = cv2.flip(image, 1) if self.side < 0 else image
        return cv2.transpose(image) if self.axis else image

    @cached_property
    def matcher_masks(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Both valid masks, after `to_matcher`."""
        first, second = (self.to_matcher(self.valid(name).view(np.uint8)).view(bool) for name in self.names)
        return first, second

    def boxes_to_matcher(self, xyxy: Floats) -> Floats:
        """Move (N, 4) boxes as `to_matcher` moves their pixels."""
        xyxy = xyxy[:, [1, 0, 3, 2]] if self.axis else xyxy
        if self.side > 0:
            return xyxy
        length = self.camera.image_size[self.axis]
        return xyxy[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [length, 0, length, 0]

    def opencv_matrices(self) -> dict[str, Floats]:
        """Give R1, R2, P1, P2 and Q with the meanings of `cv2.stereoRectify`.

        Q takes the first camera's x (or y, where matches share a column) less the second's.
        """
        first, second = self.rig.values()
        shift = (second.camera_from_rig @ first.camera_from_rig.inverse()).translation
        cx, cy = first.matrix[:2, 2]
        last_row = np.array([0, 0, -1, self.side * self.offset_px]) / shift[self.axis]
        turns = [turn_between(self.raw[name], self.rig[name]) for name in self.names]
        return {
            "R1": turns[0],
            "R2": turns[1],
            "P1": np.column_stack([first.matrix, np.zeros(3)]),
            "P2": np.column_stack([second.matrix, np.eye(3)[self.axis] * self.focal_px * shift[self.axis]]),
            "Q": np.array([[1, 0, 0, -cx], [0, 1, 0, -cy], [0, 0, 0, self.focal_px], last_row]),
        }

    @cached_property
    def _resamplers(self) -> dict[str, Resampler]:
        return {name: _resampler(self.rig[name], self.raw[name]) for name in self.names}


def _resampler(pinhole: Camera, raw: Camera) -> Resampler:
    return Resampler(turn_between(pinhole, raw) @ np.linalg.inv(pinhole.matrix), pinhole.image_size, raw)


def turn_between(source: Camera, target: Camera) -> Floats:
    return target.camera_from_rig.rotation @ source.camera_from_rig.rotation.T


def transfer(pixels: ArrayLike, source: Camera, target: Camera) -> Floats:
    """Map pixels between two cameras that stand at one place."""
    return target.project(source.unproject(pixels) @ turn_between(source, target).T)


def transfer_boxes(xyxy: ArrayLike, source: Camera, target: Camera) -> Floats:
    """Bound boxes as `transfer` maps them. Straight edges bend, so their corners alone won't do."""
    boxes = as_vectors(xyxy, 4, "xyxy")[..., None, :] - 0.5
    shares = np.stack(np.meshgrid(*[np.linspace(0, 1, _POINTS_A_SIDE)] * 2), axis=-1).reshape(-1, 2)
    points = transfer(boxes[..., :2] + shares * (boxes[..., 2:] - boxes[..., :2]), source, target) + 0.5
    bounds = np.concatenate([np.fmin.reduce(points, axis=-2), np.fmax.reduce(points, axis=-2)], axis=-1)
    return np.asarray(bounds.clip(0, target.image_size * 2))

"""SIFT features of a view that was first turned to face its surface, so that they look the same from any side."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats
from stereo.geometry.rotations import rotation_from_vector

if TYPE_CHECKING:
    from stereo.mapping.keyframes import Keyframe

_FACING_PIXELS = 110_000  # SIFT doubles each side again.
_MOST_FEATURES = 1500
_LEAST_CONTRAST = 0.008  # A fifth of SIFT's usual threshold, for dull light.
_WIDEST_RAD = math.radians(66)  # Farther from its axis, a turned view is stretched out of use.
_FLAT = 0.05  # A view faces its plane if half of it lies within this share of its distance from it.
_LEAST_CORNERS = 8


@dataclass(frozen=True, eq=False)
class Features:
    """Blobs with a place and a size in metres, the strongest first.

    Attributes:
        seen: (N, 3) x, y and parallax in the keyframe.
        frames: (N, 5) x, y and z in metres in the facing frame, the direction in its x-y plane, and the size in metres.
        descriptors: (N, 128).
        facing_from_camera: (3, 3).
    """

    seen: Floats
    frames: Floats
    descriptors: NDArray[np.uint8]
    facing_from_camera: Floats

    def unit_descriptors(self) -> NDArray[np.float32]:
        """RootSIFT: their dot product measures likeness."""
        values = self.descriptors.astype(np.float32)
        return np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1))


def find_features(view: "Keyframe") -> Features:
    if len(view.corners) < _LEAST_CORNERS:
        return Features(np.empty((0, 3)), np.empty((0, 5)), np.empty((0, 128), np.uint8), np.eye(3))
    points = view.points_in_camera(view.corners)
    turn = _facing_rotation(view, points)
    ahead = points @ turn.T
    low, high = np.percentile(ahead[:, :2] / ahead[:, 2:], [1, 99], axis=0)
    margin = 0.05 * (high - low).max() + 0.01
    low, span = low - margin, high - low + 2 * margin
    focal_px = min(math.sqrt(_FACING_PIXELS / span.prod()), view.camera.matrix[0, 0])
    matrix = np.array([[focal_px, 0, -focal_px * low[0]], [0, focal_px, -focal_px * low[1]], [0, 0, 1]])
    pixel_from_facing = view.camera.matrix @ turn.T @ np.linalg.inv(matrix)

    size, flags = tuple(np.ceil(focal_px * span).astype(int).tolist()), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    shrink = view.camera.matrix[0, 0] / focal_px * np.median(ahead[:, 2] / points[:, 2])
    smooth = cv2.GaussianBlur(view.grey, (0, 0), 0.3 * shrink)
    facing = cv2.warpPerspective(smooth, pixel_from_facing, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    inside = cv2.warpPerspective(view.valid.view(np.uint8), pixel_from_facing, size, flags=flags)
    sift = cv2.SIFT.create(_MOST_FEATURES, contrastThreshold=_LEAST_CONTRAST, enable_precise_upscale=True)
    keypoints, descriptors = sift.detectAndCompute(
        cv2.convertScaleAbs(facing, alpha=0.8), cv2.erode(inside, np.ones((5, 5), np.uint8))
    )
    if not keypoints:
        return Features(np.empty((0, 3)), np.empty((0, 5)), np.empty((0, 128), np.uint8), turn)

    table = np.array([(*each.pt, each.angle, each.size, each.response) for each in keypoints])
    order = np.argsort(-table[:, 4] * table[:, 3], kind="stable")
    table = table[order]
    pixels = cv2.perspectiveTransform(table[None, :, :2], pixel_from_facing)[0]
    columns, rows = np.rint(pixels).astype(int).clip(0, np.subtract(view.camera.image_size, 1)).T
    seen = np.column_stack([pixels, view.surface_px[rows, columns]])
    places = view.points_in_camera(seen) @ turn.T
    frames = np.column_stack([places, np.radians(table[:, 2]), table[:, 3] * places[:, 2] / focal_px])
    return Features(seen, frames, np.asarray(descriptors[order], np.uint8), turn)


def _facing_rotation(view: "Keyframe", points: Floats) -> Floats:
    """Turn towards the main plane's normal, as far as the view allows."""
    x, y, parallax = view.corners.T
    if np.median(np.abs((view.plane[0] * x + view.plane[1] * y + view.plane[2]) / parallax - 1)) > _FLAT:
        return np.eye(3)
    normal = view.camera.matrix.T @ view.plane
    axis = np.array([normal[1], -normal[0], 0])
    whole = axis / max(np.linalg.norm(axis), 1e-12) * math.atan2(np.linalg.norm(axis), normal[2])
    turns = rotation_from_vector(np.linspace(1, 0, 11)[:, None] * whole)
    rays = points / np.linalg.norm(points, axis=1, keepdims=True)
    fits = np.percentile(rays @ turns[:, 2].T, 10, axis=0) > math.cos(_WIDEST_RAD)
    fits &= (rays @ turns[:, 2].T).min(axis=0) > 0.1
    return turns[np.argmax(fits)] if fits.any() else np.eye(3)

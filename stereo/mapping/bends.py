"""What a rigid motion can't explain. A real calibration is never perfect, so two views differ by a slight warp too."""

from dataclasses import dataclass, field

import numpy as np

from stereo.geometry import Camera, Pose
from stereo.geometry.arrays import Floats

_REWEIGHTINGS = 5
_WIDTH_PX = 0.7
_STIFFNESS = 0.3  # in patches: it keeps the warp small where there are none


@dataclass(frozen=True, eq=False)
class Bend:
    """A quadratic shift of x, y and parallax over a view, from where a pose puts a point to where it is seen."""

    factors: Floats = field(default_factory=lambda: np.zeros((6, 3)))

    @classmethod
    def fit(cls, pixels: Floats, shifts: Floats, size: tuple[int, int]) -> tuple["Bend", Floats]:
        """Fit (N, 3) shifts robustly, and give how far each pixel is still off. A parallax may be NaN."""
        terms, factors = _terms(pixels, size), np.zeros((6, 3))
        known, shifts = np.isfinite(shifts), np.nan_to_num(shifts)
        for columns in (slice(0, 2), slice(2, 3)):
            for _ in range(_REWEIGHTINGS):
                off_px = np.linalg.norm(shifts[:, columns] - terms @ factors[:, columns], axis=1)
                weighted = terms.T * (known[:, columns.start] / (1 + (off_px / _WIDTH_PX) ** 2))
                factors[:, columns] = np.linalg.solve(
                    weighted @ terms + _STIFFNESS * np.eye(6), weighted @ shifts[:, columns]
                )
        return cls(factors), np.linalg.norm((shifts - terms @ factors)[:, :2], axis=1)

    def at(self, pixels: Floats, size: tuple[int, int]) -> Floats:
        """Give the (..., 3) shifts at (..., 2) pixels of a view of this size."""
        return _terms(pixels, size) @ self.factors


@dataclass(frozen=True, eq=False, repr=False)
class Route:
    """The way from a view back to the origin: to the keyframe that it was registered to, and on from there."""

    camera: Camera
    baseline_m: float
    bend: Bend
    keyframe_from_rig: Pose
    origin_from_keyframe: Pose
    onward: "Route | None"

    def to_origin(self, points_in_rig: Floats) -> Floats:
        """Carry (N, 3) points back through each keyframe that saw them, without its bend, and rigidly from there."""
        in_origin, points, waiting = np.empty_like(points_in_rig), points_in_rig, np.arange(len(points_in_rig))
        route: Route | None = self
        while route and len(waiting):
            points = route.keyframe_from_rig.apply(points)
            seen = route.camera.sees(route.camera.project(route.camera.camera_from_rig.apply(points)))
            points[seen] = route.keyframe_from_rig.apply(
                route._unbent(route.keyframe_from_rig.inverse().apply(points[seen]))
            )
            in_origin[waiting] = route.origin_from_keyframe.apply(points)
            points, waiting, route = points[seen], waiting[seen], route.onward
        return in_origin

    def _unbent(self, points_in_rig: Floats) -> Floats:
        camera, scale = self.camera, self.camera.matrix[0, 0] * self.baseline_m
        points = camera.camera_from_rig.apply(points_in_rig)
        pixels, parallax_px = camera.project(points), scale / points[:, 2:]
        shifts = self.bend.at(pixels, camera.image_size)
        rays = camera.unproject(pixels - shifts[:, :2])
        z_m = scale / np.maximum(parallax_px - shifts[:, 2:], parallax_px / 2)
        return camera.camera_from_rig.inverse().apply(rays / rays[:, 2:] * z_m)


def _terms(pixels: Floats, size: tuple[int, int]) -> Floats:
    x, y = np.moveaxis((2 * pixels / size - 1).clip(-1, 1), -1, 0)
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)

"""One camera: its sensor, its lens and its place in the rig."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from stereo.geometry.arrays import Floats, as_vectors, frozen_array
from stereo.geometry.lens import project_points, projection_jacobians, unproject_pixels
from stereo.geometry.lens_models import COEFFICIENT_SLOTS, pack_intrinsics
from stereo.geometry.pose import Pose
from stereo.geometry.readout import Readout
from stereo.support.errors import InputError

MAX_IMAGE_SIDE = 65_535


@dataclass(frozen=True, eq=False)
class Camera:
    """A calibrated camera. Its frame has x right, y down and z forward.

    Attributes:
        image_size: (width, height) in pixels.
        matrix: [[fx, skew, cx], [0, fy, cy], [0, 0, 1]], with pixel centres at integers.
        lens: "brown", "rational" or "fisheye".
        distortion: The lens's coefficients in OpenCV's order. Those left off the end are zero.
        serial: The device that was calibrated, where known.
        readout: The part of the sensor that was calibrated, where known.
    """

    image_size: tuple[int, int]
    matrix: Floats
    lens: str = "brown"
    distortion: Floats = field(default_factory=lambda: np.zeros(0))
    camera_from_rig: Pose = field(default_factory=Pose.identity)
    serial: str | None = None
    readout: Readout | None = None

    def __post_init__(self) -> None:
        size = self.image_size
        if len(size) != 2 or not all(1 <= side <= MAX_IMAGE_SIDE and side == int(side) for side in size):
            raise InputError(f"image_size must be (width, height) in whole pixels up to {MAX_IMAGE_SIDE}, not {size}.")
        matrix = frozen_array(self.matrix, (3, 3), "matrix")
        if min(matrix[0, 0], matrix[1, 1]) <= 0 or matrix[1, 0] != 0 or matrix[2].tolist() != [0, 0, 1]:
            raise InputError(
                f"matrix must be [[fx, skew, cx], [0, fy, cy], [0, 0, 1]] with fx, fy > 0, not {matrix.tolist()}."
            )
        if self.lens not in COEFFICIENT_SLOTS:
            raise InputError(f"{self.lens!r} is not a lens model. Use one of {', '.join(COEFFICIENT_SLOTS)}.")
        names, given = list(COEFFICIENT_SLOTS[self.lens]), np.ravel(self.distortion)
        if given[len(names) :].any():
            raise InputError(f"A {self.lens} lens has the coefficients {', '.join(names)}, but {given.size} are given.")
        distortion = np.append(given, np.zeros(len(names)))[: len(names)]
        object.__setattr__(self, "image_size", (int(size[0]), int(size[1])))
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "distortion", frozen_array(distortion, (len(names),), "distortion"))

    @cached_property
    def intrinsics(self) -> Floats:
        """The matrix and lens as one vector, for the kernels in `stereo.geometry.lens`."""
        return pack_intrinsics(self.matrix, self.lens, self.distortion)

    @property
    def position_in_rig_m(self) -> Floats:
        return self.camera_from_rig.inverse().translation

    def project(self, points_in_camera: ArrayLike) -> Floats:
        """Find where 3D points land on the sensor's plane, distortion included.

        Args:
            points_in_camera: (..., 3).

        Returns:
            (..., 2) pixels as (x, y), which may lie outside the image. NaN behind the lens (a fisheye sees past 90
            degrees), and beyond the angle at which its distortion folds back.
        """
        points = as_vectors(points_in_camera, 3, "points_in_camera")
        return project_points(self.intrinsics, _rows(points)).reshape(*points.shape[:-1], 2)

    def unproject(self, pixels: ArrayLike) -> Floats:
        """Turn (..., 2) pixels into (..., 3) unit rays in the camera's frame. NaN where no ray lands."""
        pixels = as_vectors(pixels, 2, "pixels")
        return unproject_pixels(self.intrinsics, _rows(pixels)).reshape(*pixels.shape[:-1], 3)

    def jacobians(self, points_in_camera: ArrayLike) -> tuple[Floats, Floats]:
        """Differentiate `project` by the points, (..., 2, 3), and by the first slots of `intrinsics`, (..., 2, 14)."""
        points = as_vectors(points_in_camera, 3, "points_in_camera")
        by_point, by_lens = projection_jacobians(self.intrinsics, _rows(points))
        shape = points.shape[:-1]
        return by_point.reshape(shape + by_point.shape[1:]), by_lens.reshape(shape + by_lens.shape[1:])

    def sees(self, pixels: ArrayLike) -> np.ndarray:
        """Tell which of (..., 2) pixels lie on the image."""
        pixels = as_vectors(pixels, 2, "pixels")
        return np.asarray(((pixels >= -0.5) & (pixels <= np.subtract(self.image_size, 0.5))).all(axis=-1))


def _rows(vectors: Floats) -> Floats:
    # Numba compiles a kernel again for each other layout, and for read-only arrays.
    return np.require(vectors.reshape(-1, vectors.shape[-1]), requirements=["C", "W"])

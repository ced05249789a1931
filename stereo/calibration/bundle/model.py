"""What a bundle adjustment fits, and to what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.bundle import kernels
from stereo.calibration.bundle.normal_equations import NormalEquations, Step
from stereo.geometry import Camera, Pose
from stereo.geometry.arrays import Floats
from stereo.geometry.lens_models import LENS_PARAMETERS, unpack_intrinsics
from stereo.geometry.rig import CAMERA_PARAMETERS
from stereo.geometry.rotations import rigid_matrix, rotation_from_vector


@dataclass(frozen=True, eq=False)
class Bundle:
    """C cameras that saw a board of N points in V views. A free scene point is a board of one point."""

    pixels: Floats
    """(C, V, N, 2), NaN where unseen."""
    ideal_points: Floats
    """(N, 3), centred."""
    intrinsics: Floats
    """(C, 16), as `Camera.intrinsics`."""
    camera_from_rig: Floats
    """(C, 4, 4)"""
    rig_from_board: Floats
    """(V, 4, 4)"""
    free: NDArray[np.bool_]
    """(C, CAMERA_PARAMETERS)"""
    expected_lens: Floats
    """(C, LENS_PARAMETERS): the mean of a Gaussian prior on each lens."""
    lens_spread: Floats
    """(C, LENS_PARAMETERS): that prior's standard deviations; infinite where there is none."""
    modes: Floats
    """(N, 3, K): the ways in which the board may depart from the ideal, each as large as is usual."""
    shape: Floats
    """(K,): how much of each mode the board has."""

    @classmethod
    def of(cls, cameras: Sequence[Camera], pixels: Floats, ideal_points: Floats, rig_from_board: Floats) -> Self:
        """Start with a flat board, and with only its poses free."""
        return cls(
            np.ascontiguousarray(pixels),
            ideal_points,
            np.array([camera.intrinsics for camera in cameras]),
            np.array([camera.camera_from_rig.matrix for camera in cameras]),
            rig_from_board,
            free=np.zeros((len(cameras), CAMERA_PARAMETERS), bool),
            expected_lens=np.zeros((len(cameras), LENS_PARAMETERS)),
            lens_spread=np.full((len(cameras), LENS_PARAMETERS), np.inf),
            modes=np.zeros((len(ideal_points), 3, 0)),
            shape=np.zeros(0),
        )

    @cached_property
    def points(self) -> Floats:
        return self.ideal_points + self.modes @ self.shape

    @cached_property
    def camera_from_board(self) -> Floats:
        return self.camera_from_rig[:, None] @ self.rig_from_board

    @cached_property
    def residuals_px(self) -> Floats:
        return kernels.residuals_px(self.intrinsics, self.camera_from_board, self.points, self.pixels)

    @cached_property
    def squared_errors(self) -> Floats:
        """(C, V, N), NaN where unseen."""
        return self.residuals_px[..., 0] ** 2 + self.residuals_px[..., 1] ** 2

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        """(C, V): which images show the board."""
        return np.logical_or.reduce(~np.isnan(self.pixels[..., 0]), axis=2)

    def cost(self, weights: Floats) -> float:
        return float(np.sum(weights * self.squared_errors, where=weights > 0) + np.sum(self._surprise() ** 2))

    def linearised(self, weights: Floats, folds: NDArray[np.intp] | None = None) -> NormalEquations:
        """Build the normal equations. The shared parameters are each camera's free ones, and then the shape."""
        cameras, views = weights.shape[:2]
        folds = np.zeros(views, np.intp) if folds is None else folds
        free_count = int(self.free.sum())
        size = free_count + len(self.shape) + 1
        column_of = np.where(self.free, self.free.cumsum().reshape(self.free.shape) - 1, -1)
        slots = np.flatnonzero(self.free[:, :LENS_PARAMETERS].any(axis=0))
        common = np.broadcast_to(np.arange(free_count, size), (cameras, size - free_count))
        columns = np.ascontiguousarray(np.hstack([column_of[:, LENS_PARAMETERS:], column_of[:, slots], common]))
        blocks = np.zeros((views, 6, 6)), np.zeros((views, 6, size)), np.zeros((folds.max() + 1, size, size))
        geometry = self.intrinsics, self.camera_from_board, self.points, np.ascontiguousarray(self.modes)
        kernels.accumulate(*geometry, self.residuals_px, weights, slots, columns, folds, *blocks)
        prior_rows = np.column_stack([np.diag(self._per_parameter(1 / self.lens_spread, 1.0)), self._surprise()])
        return NormalEquations(*blocks, prior_rows.T @ prior_rows, folds)

    def moved(self, step: Step) -> Self:
        """Cameras move in their own frames, and boards about their centres, where the steps are most nearly linear."""
        change = np.zeros(self.free.shape)
        change[self.free], shape_change = np.split(step.shared, [len(step.shared) - len(self.shape)])
        intrinsics = self.intrinsics.copy()
        intrinsics[:, :LENS_PARAMETERS] += change[:, :LENS_PARAMETERS]
        twists = np.vstack([change[:, LENS_PARAMETERS:], step.views])
        motions = rigid_matrix(rotation_from_vector(twists[:, :3]), twists[:, 3:])
        return replace(
            self,
            intrinsics=intrinsics,
            camera_from_rig=motions[: len(change)] @ self.camera_from_rig,
            rig_from_board=self.rig_from_board @ motions[len(change) :],
            shape=self.shape + shape_change,
        )

    def of_views(self, views: NDArray[np.bool_]) -> Self:
        return self.looking_at(self.pixels[:, views], self.rig_from_board[views])

    def looking_at(self, pixels: Floats, rig_from_board: Floats) -> Self:
        return replace(self, pixels=np.ascontiguousarray(pixels), rig_from_board=rig_from_board)

    def without(self, images: NDArray[np.bool_]) -> Self:
        """Forget the (C, V) images that are marked."""
        return replace(self, pixels=np.where(images[..., None, None], np.nan, self.pixels))

    def with_modes(self, modes: Floats) -> Self:
        return replace(self, modes=modes, shape=np.zeros(modes.shape[2]))

    def poses_only(self) -> Self:
        """Hold the cameras and the board's shape as they are."""
        held = replace(self, ideal_points=self.points, free=np.zeros_like(self.free))
        return held.with_modes(self.modes[..., :0])

    def camera(self, index: int, like: Camera) -> Camera:
        matrix, distortion = unpack_intrinsics(self.intrinsics[index], like.lens)
        pose = Pose.from_matrix(self.camera_from_rig[index])
        return replace(like, matrix=matrix, distortion=distortion, camera_from_rig=pose)

    def _surprise(self) -> Floats:
        """Tell how many standard deviations each shared parameter lies from its prior."""
        lens = (self.intrinsics[:, :LENS_PARAMETERS] - self.expected_lens) / self.lens_spread
        return self._per_parameter(lens, self.shape)

    def _per_parameter(self, for_lens: Floats, for_shape: Floats | float) -> Floats:
        for_cameras = np.zeros(self.free.shape)
        for_cameras[:, :LENS_PARAMETERS] = for_lens
        return np.concatenate([for_cameras[self.free], np.zeros(len(self.shape)) + for_shape])

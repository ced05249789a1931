"""A view, reduced to what registration and comparison need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stereo.depth import DepthMap, RectifiedFrames
from stereo.formats.images import to_grey, to_uint8
from stereo.geometry import Camera, Pose
from stereo.geometry.arrays import Floats
from stereo.mapping.features import Features, find_features
from stereo.mapping.partners import Partner
from stereo.mapping.patches import find_corners, levelled
from stereo.mapping.reducing import match_near_plane, match_reduced, reduced, reduced_camera, reduced_mask
from stereo.mapping.surface import fill_surface, fit_plane


@dataclass(frozen=True, eq=False, kw_only=True)
class Keyframe:
    """A rectified view and its depth, at half size unless the view is small. Build one with `Keyframe.of`.

    Attributes:
        image: 8 bits, grey or RGB.
        parallax_px: Focal length times baseline over depth; NaN where unknown.
        valid: Where the image shows the scene.
        camera: The pinhole of these arrays, with its place in the rig.
        view_size: The width and height of the view itself.
        partner: The second camera's image, if there was one.
        known_features: Those of a keyframe that was stored.
    """

    image: NDArray[np.uint8]
    parallax_px: NDArray[np.float32]
    valid: NDArray[np.bool_]
    camera: Camera
    baseline_m: float
    view_size: tuple[int, int]
    partner: Partner | None = None
    known_features: Features | None = None

    @classmethod
    def of(cls, view: "DepthMap | RectifiedFrames | Keyframe", *, bit_depth: int | None = None) -> "Keyframe":
        """Reduce a depth map, or match a rectified frame set at the reduced size, which is quicker."""
        if isinstance(view, Keyframe):
            return view
        camera, shrink = reduced_camera(view.camera)
        if isinstance(view, DepthMap):
            baseline_m = view.baseline_m
            parallax_px = np.float32(camera.matrix[0, 0] * baseline_m) / reduced(view.measured().z_m, shrink)
            parallax_px[~((parallax_px > 0) & (parallax_px < np.inf))] = np.nan
            if view.matched:
                np.copyto(
                    parallax_px, match_near_plane(view.matched[0], shrink, parallax_px), where=np.isnan(parallax_px)
                )
        else:
            baseline_m, parallax_px = view.pair.rectification.baseline_m, match_reduced(view.to_match[0], shrink)
        valid = np.ones(parallax_px.shape, bool)
        if view.pair is not None:
            valid = reduced_mask(view.pair.rectification.valid(view.pair.rectification.names[0]), shrink)
        image = to_uint8(reduced(view.image, shrink), bit_depth)
        return cls(
            image=image,
            parallax_px=parallax_px,
            valid=valid,
            camera=camera,
            baseline_m=baseline_m,
            view_size=view.camera.image_size,
            partner=Partner.of(view.pair, shrink, bit_depth) if view.pair else None,
        )

    @classmethod
    def without_depth(cls, frames: RectifiedFrames, bit_depth: int | None = None) -> "Keyframe":
        """Reduce only the image, in grey. A view with depth can still find its patches in it."""
        camera, shrink = reduced_camera(frames.camera)
        image = to_uint8(reduced(to_grey(frames.image), shrink), bit_depth)
        return cls(
            image=image,
            parallax_px=np.full(image.shape, np.nan, np.float32),
            valid=reduced_mask(frames.valid, shrink),
            camera=camera,
            baseline_m=frames.pair.rectification.baseline_m,
            view_size=frames.camera.image_size,
        )

    @property
    def shrink(self) -> int:
        """How many of the view's pixels lie along the side of one of these."""
        return self.view_size[0] // self.camera.image_size[0]

    @cached_property
    def grey(self) -> NDArray[np.float32]:
        """The image as patches are matched in it."""
        return levelled(self.image)

    @cached_property
    def plane(self) -> Floats:
        """The plane that most of the view lies near, as (3,) factors: parallax = plane · (x, y, 1)."""
        return fit_plane(self.parallax_px)

    @cached_property
    def surface_px(self) -> NDArray[np.float32]:
        """The parallax, with its gaps filled smoothly."""
        return fill_surface(self.parallax_px, self.plane)

    @cached_property
    def lifting(self) -> Floats:
        """(4, 4): from (x, y, parallax, 1) to a homogeneous point in the camera's frame."""
        lifting = np.zeros((4, 4))
        lifting[:3, [0, 1, 3]] = np.linalg.inv(self.camera.matrix)
        lifting[3, 2] = 1 / (self.camera.matrix[0, 0] * self.baseline_m)
        return lifting

    @cached_property
    def corners(self) -> Floats:
        """(N, 3) x, y and parallax of well-textured spots, spread over the view."""
        if not (self.parallax_px > 0).any():
            return np.empty((0, 3))
        return find_corners(self.grey, self.parallax_px, self.valid)

    @cached_property
    def features(self) -> Features:
        return self.known_features or find_features(self)

    @cached_property
    def sharp_corners(self) -> tuple[Floats, Floats]:
        return self.sharpen(self.corners)

    def sharpen(self, seen: Floats) -> tuple[Floats, Floats]:
        """Give (N, 3) rows of x, y and parallax the parallax of their own patches, and how badly each matched."""
        return self.partner.sharpen(self.grey, self.plane, seen) if self.partner else (seen, np.zeros(len(seen)))

    def points_in_camera(self, seen: Floats) -> Floats:
        """Lift (N, 3) rows of x, y and parallax."""
        return transfer(self.lifting, seen)

    def transfer_to(self, other: "Keyframe", other_from_own: Pose) -> Floats:
        """Give the (4, 4) map from its (x, y, parallax, 1) to another view's, given the pose between their rigs."""
        between = other.camera.camera_from_rig @ other_from_own @ self.camera.camera_from_rig.inverse()
        return np.asarray(np.linalg.solve(other.lifting, between.matrix @ self.lifting), np.float64)

    def overlap(self, other: "Keyframe", other_from_own: Pose) -> float:
        """Give the share of its corners that lie in another view's frame."""
        seen = transfer(self.transfer_to(other, other_from_own), self.corners)
        return float(np.count_nonzero(other.camera.sees(seen[:, :2]) & (seen[:, 2] > 0)) / max(len(seen), 1))


def transfer(matrix: Floats, rows: Floats) -> Floats:
    """Map (N, 3) rows through a (4, 4) projective matrix."""
    mapped = rows @ matrix[:, :3].T + matrix[:, 3]
    with np.errstate(divide="ignore", invalid="ignore"):
        return mapped[:, :3] / mapped[:, 3:]

"""What a printed tag says: which asset is in view, and where it stands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from detection.findings import Finding
from detection.inspection.rules import Tags
from stereo import mapping
from stereo.depth.tags import find_tags
from stereo.formats.images import Image, to_grey
from stereo.geometry import Camera, Pose
from stereo.geometry.arrays import Floats, centres_to_edges
from stereo.measuring import Place

RIM = 0.15
"""The share of the image, at each of its sides, in which a tag doesn't show that the rig faces its asset."""
_CORNER_INTERVAL_PX = 0.7
# The white margin that a tag is printed with, as a share of its side.
_MARGIN = 0.25
_SIGMAS = 1.96
# A real calibration warps each view by about this share of the distance, which no pose's covariance knows of.
_WARP = 0.004


@dataclass(frozen=True, eq=False)
class AssetPose:
    """Where an asset is, with 95% intervals.

    Attributes:
        scene: Set if only the scene placed it. Poses with different numbers are in different frames.
    """

    asset_from_rig: Pose
    origin_interval_m: float = 0.0
    tilt_interval_rad: float = 0.0
    spin_interval_rad: float = 0.0
    scene: int | None = None

    @property
    def estimate(self) -> "mapping.PoseEstimate":
        """For a tag."""
        sigma_rad = max(self.tilt_interval_rad, self.spin_interval_rad) / _SIGMAS
        sigma_m = self.origin_interval_m / _SIGMAS
        return mapping.PoseEstimate.within(self.asset_from_rig.inverse(), sigma_m, sigma_rad).inverse()

    def place(self, finding: Finding) -> Finding:
        """Add the position in the asset's frame to a finding."""
        if finding.position_in_rig_m is None or finding.position_interval_m is None:
            return finding
        x, y, z = position = self.asset_from_rig.apply(finding.position_in_rig_m)
        tilt, spin = self.tilt_interval_rad, self.spin_interval_rad
        by_turns = np.hypot([tilt * z, tilt * z, tilt * x], [spin * y, spin * x, tilt * y])
        variance = self.asset_from_rig.rotation**2 @ finding.position_interval_m**2 + by_turns**2
        interval = np.sqrt(variance + self.origin_interval_m**2)
        return replace(finding, position_in_asset_m=position, position_in_asset_interval_m=interval)


@dataclass(frozen=True, eq=False, kw_only=True)
class RegisteredPose(AssetPose):
    """A pose from lining a view up with another.

    Attributes:
        to_asset: Moves points of the rig's frame.
    """

    registered: "mapping.PoseEstimate"
    to_asset: Callable[[Floats], Floats]

    @classmethod
    def of(
        cls, estimate: "mapping.PoseEstimate", to_asset: Callable[[Floats], Floats] | None = None
    ) -> "RegisteredPose":
        return cls(estimate.pose, registered=estimate, to_asset=to_asset or estimate.pose.apply)

    def place(self, finding: Finding) -> Finding:
        if (in_rig := finding.position_in_rig_m) is None or finding.position_interval_m is None:
            return finding
        variance = self.asset_from_rig.rotation**2 @ finding.position_interval_m**2 + _WARP**2 * (in_rig @ in_rig)
        interval = np.sqrt(variance + _SIGMAS**2 * np.diag(self.registered.point_covariance(in_rig)))
        return replace(finding, position_in_asset_m=self.to_asset(in_rig), position_in_asset_interval_m=interval)


@dataclass(frozen=True, eq=False)
class Tag:
    """A tag seen in the reference image. Its asset's frame has x right, y down and z into the tag, from its centre.

    Attributes:
        corners_px: (4, 2), clockwise from the tag's own top left.
        at_rim: Whether most of its asset may lie outside the view.
    """

    asset: str
    corners_px: NDArray[np.float64]
    at_rim: bool
    pose: AssetPose | None = None

    @property
    def centre_px(self) -> Floats:
        return np.asarray(self.corners_px.mean(axis=0))

    @property
    def xyxy(self) -> Floats:
        """The box of its black square."""
        return centres_to_edges([*self.corners_px.min(axis=0), *self.corners_px.max(axis=0)])

    @property
    def label_xyxy(self) -> Floats:
        """The box of the label that it is printed on."""
        margin_px = _MARGIN * np.ptp(self.corners_px, axis=0)
        return np.asarray(self.xyxy + np.concatenate([-margin_px, margin_px]))

    def posed(self, place: Place, camera: Camera) -> "Tag":
        """Find the pose from where the tag's surface was located. Stereo gives the scale, so its size is not needed."""
        if place.method != "surface":
            return self
        assert place.normal_in_rig is not None and place.position_in_rig_m is not None
        assert place.distance_interval_m is not None and place.normal_interval_rad is not None
        rays, eye = camera.unproject(self.corners_px) @ camera.camera_from_rig.rotation, camera.position_in_rig_m
        inward = -place.normal_in_rig
        corners = eye + rays * ((place.position_in_rig_m - eye) @ inward / (rays @ inward))[:, None]
        across, down = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]]) @ corners
        right = across + np.cross(down, inward)
        right /= np.linalg.norm(right)
        rig_from_asset = Pose(np.column_stack([right, np.cross(inward, right), inward]), corners.mean(axis=0))
        side_px = np.linalg.norm(self.corners_px - np.roll(self.corners_px, 1, axis=0), axis=1).min()
        spin_rad = np.hypot(_CORNER_INTERVAL_PX / side_px, place.normal_interval_rad / 2)
        pose = AssetPose(rig_from_asset.inverse(), place.distance_interval_m, place.normal_interval_rad, spin_rad)
        return replace(self, pose=pose)


def read_tags(image: Image, listed: Tags | None) -> Sequence[Tag]:
    """Find the listed tags in an 8-bit image, and pass over any other."""
    if listed is None:
        return []
    return [
        Tag(listed.assets[number], corners, np.abs(corners.mean(axis=0) / image.shape[1::-1] - 0.5).max() > 0.5 - RIM)
        for number, corners in find_tags(to_grey(image), listed.dictionary).items()
        if number in listed.assets
    ]

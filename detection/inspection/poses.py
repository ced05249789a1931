"""What ties the rig to an asset: a printed tag, or a pose that the user supplies."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from detection.findings import Finding
from detection.inspection.rules import Tags
from stereo.calibration.boards.charuco import DICTIONARIES
from stereo.formats.images import Image
from stereo.geometry import Camera, Pose
from stereo.geometry.arrays import centres_to_edges
from stereo.measuring import Place
from stereo.support.errors import InputError, first_fault
from stereo.support.files import PathLike
from stereo.support.limits import check_file_size

MAX_POSES_MB = 256
_CORNER_INTERVAL_PX = 0.7


@dataclass(frozen=True, eq=False)
class AssetPose:
    """Where an asset is, with 95% intervals."""

    asset_from_rig: Pose
    origin_interval_m: float = 0.0
    tilt_interval_rad: float = 0.0
    spin_interval_rad: float = 0.0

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


@dataclass(frozen=True, eq=False)
class Tag:
    """A tag seen in the reference image. Its asset's frame has x right, y down and z into the tag, from its centre."""

    asset: str
    corners_px: NDArray[np.float64]
    """(4, 2), clockwise from the tag's own top left."""
    pose: AssetPose | None = None

    @property
    def xyxy(self) -> NDArray[np.float64]:
        return centres_to_edges([*self.corners_px.min(axis=0) - 2, *self.corners_px.max(axis=0) + 2])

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


def nearest_asset(xyxy: NDArray[np.float64], tags: Iterable[Tag], otherwise: str) -> str:
    """Name the asset whose tag lies nearest to a box in the image."""
    centre = xyxy.reshape(2, 2).mean(axis=0)
    nearest = min(tags, key=lambda tag: float(np.linalg.norm(tag.corners_px.mean(axis=0) - centre)), default=None)
    return nearest.asset if nearest else otherwise


class TagFinder:
    """Finds the tags that the rules list, and passes over any other."""

    def __init__(self, tags: Tags) -> None:
        parameters = cv2.aruco.DetectorParameters()
        parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
        dictionary = cv2.aruco.getPredefinedDictionary(DICTIONARIES[tags.dictionary])
        self._detector, self._assets = cv2.aruco.ArucoDetector(dictionary, parameters), tags.assets

    def __call__(self, image: Image) -> list[Tag]:
        corners, ids, _ = self._detector.detectMarkers(image)
        numbers = [] if ids is None else [int(number) for number in ids.ravel()]
        return [
            Tag(self._assets[number], np.asarray(own, np.float64).reshape(4, 2))
            for number, own in zip(numbers, corners, strict=True)
            if number in self._assets and numbers.count(number) == 1
        ]


class _PoseFile(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    version: Literal[1]
    asset_from_rig: dict[str, list[tuple[float, float, float, float]]]


def load_poses(path: PathLike) -> dict[str, Pose]:
    """Read `{"version": 1, "asset_from_rig": {FRAME_KEY: 4x4 matrix, in metres}}`."""
    check_file_size(path, MAX_POSES_MB, "a file of poses")
    try:
        matrices = _PoseFile.model_validate_json(Path(path).read_text(encoding="utf-8-sig")).asset_from_rig
        if any(matrix[3:] != [(0, 0, 0, 1)] for matrix in matrices.values()):
            raise InputError("each matrix needs four rows, of which the last is 0, 0, 0, 1")
        return {key: Pose.from_matrix(matrix) for key, matrix in matrices.items()}
    except ValueError as error:
        cause = first_fault(error) if isinstance(error, ValidationError) else str(error).rstrip(".")
        raise InputError(
            f'{path} is not a pose file: {cause}. Write {{"version": 1, "asset_from_rig": {{"KEY": 4x4 matrix}}}}.'
        ) from error

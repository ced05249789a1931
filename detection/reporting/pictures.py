"""The pictures that a report shows, compressed, so that a long run can keep them."""

import zlib
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.findings import Finding
from stereo.depth import DepthMap
from stereo.formats.images import Image, to_rgb8
from stereo.geometry import Camera, Pose
from stereo.measuring import surface_axes

CROP_SIDE_PX = 176
CROP_CONTEXT = 1.9
DEPTH_SPAN = 0.04
"""A crop's colours span this share of its distance, to either side."""
OVERVIEW_SIDE_PX, CLOUD_WIDTH_PX, UNSEEN_SIDE_PX = 1024, 480, 256
JPEG_BUDGET_BYTES = 80_000
"""A busy photo gives up quality to stay near this, so that a run can keep one for every finding."""
JPEG_QUALITIES = (80, 60, 40)
UNKNOWN_GREY = 226


def _shrunk(image: NDArray[Any], side_px: int) -> NDArray[Any]:
    scale = side_px / max(image.shape[:2])
    size = [max(1, round(scale * side)) for side in image.shape[1::-1]]
    return image if scale >= 1 else cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _jpeg(image: Image) -> bytes:
    bgr = cv2.cvtColor(to_rgb8(image), cv2.COLOR_RGB2BGR)
    for quality in JPEG_QUALITIES:
        content = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1]
        if len(content) <= JPEG_BUDGET_BYTES:
            break
    return content.tobytes()


def _mask_png(mask: NDArray[np.bool_] | None) -> bytes | None:
    if mask is None or not mask.any():
        return None
    return cv2.imencode(".png", _shrunk(255 * mask.astype(np.uint8), UNSEEN_SIDE_PX))[1].tobytes()


@dataclass(frozen=True)
class Crop:
    """A finding from close by, as JPEG files of its colour and its depth."""

    photo: bytes
    depth: bytes | None
    """None without a rig."""

    @classmethod
    def of(cls, finding: Finding, image: Image, depth: DepthMap | None) -> Self:
        corners = finding.xyxy.reshape(2, 2)
        side = int(min(max(CROP_CONTEXT * np.ptp(corners, axis=0).max(), 48), *image.shape[:2]))
        left, top = np.clip(corners.mean(axis=0) - side / 2, 0, np.subtract(image.shape[1::-1], side)).astype(int)
        window, size = np.s_[top : top + side, left : left + side], (CROP_SIDE_PX, CROP_SIDE_PX)
        photo = cv2.resize(
            to_rgb8(image[window]), size, interpolation=cv2.INTER_AREA if side > size[0] else cv2.INTER_CUBIC
        )
        z_m = np.full(size, np.nan, np.float32) if depth is None else depth.z_m[window]
        centre_m = None
        if depth is not None and finding.position_in_rig_m is not None:
            centre_m = depth.camera.camera_from_rig.apply(finding.position_in_rig_m)[2]
        shaded = _coloured(cv2.resize(z_m, size, interpolation=cv2.INTER_NEAREST), centre_m)
        start, stop = np.round((corners - (left, top)) * CROP_SIDE_PX / side + [[-3], [2]]).astype(int).tolist()
        cv2.rectangle(photo, start, stop, (255, 196, 0), 2)
        cv2.rectangle(shaded, start, stop, (30, 30, 30), 1)
        return cls(_jpeg(photo), None if depth is None else _jpeg(shaded))


def _coloured(z_m: NDArray[Any], centre_m: float | None) -> NDArray[np.uint8]:
    """Red is nearer than the finding and blue is farther."""
    known = np.isfinite(z_m)
    shaded = np.full((*z_m.shape, 3), UNKNOWN_GREY, np.uint8)
    if known.any():
        nearness = (1 - z_m[known] / (centre_m or np.median(z_m[known]))) / DEPTH_SPAN
        levels = (127.5 + 120 * nearness.clip(-1, 1)).astype(np.uint8)
        shaded[known] = cv2.applyColorMap(levels[:, None], cv2.COLORMAP_TURBO)[:, 0, ::-1]
    return shaded


@dataclass(frozen=True, kw_only=True)
class DepthGrid:
    """A small depth map, and the pinhole camera that it belongs to."""

    size: tuple[int, int]
    pinhole: tuple[float, float, float, float]
    """fx, fy, cx and cy."""
    camera_from_rig: list[list[float]]
    unit_m: float
    steps: bytes
    """Deflated little-endian uint16 depths, in units. Zero is unknown."""

    @classmethod
    def of(cls, depth: DepthMap) -> Self:
        stride = -(-depth.z_m.shape[1] // CLOUD_WIDTH_PX)
        z_m = depth.z_m[stride // 2 :: stride, stride // 2 :: stride]
        known = np.isfinite(z_m)
        unit_m = float(np.median(z_m[known])) / 2000 if known.any() else 1.0
        steps = np.where(known & (z_m < 65535 * unit_m), z_m / unit_m + 0.5, 0).astype("<u2")
        (fx, _, cx), (_, fy, cy) = depth.camera.matrix[:2].tolist()
        return cls(
            size=(z_m.shape[1], z_m.shape[0]),
            pinhole=(fx / stride, fy / stride, (cx - stride // 2) / stride, (cy - stride // 2) / stride),
            camera_from_rig=depth.camera.camera_from_rig.matrix.tolist(),
            unit_m=unit_m,
            steps=zlib.compress(steps.tobytes(), 3),
        )

    @property
    def camera(self) -> Camera:
        fx, fy, cx, cy = self.pinhole
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        return Camera(self.size, matrix, camera_from_rig=Pose.from_matrix(self.camera_from_rig))

    def _decoded(self) -> NDArray[np.uint16]:
        return np.frombuffer(zlib.decompress(self.steps), "<u2").reshape(self.size[::-1])

    def backdrop(self) -> list[float]:
        """A plane behind most of the scene, on which to show what has no depth: 1 / steps by column, row and 1."""
        steps = self._decoded()[::4, ::4]
        rows, columns = np.nonzero(steps)
        places, nearness = np.column_stack([4 * columns, 4 * rows, np.ones(len(rows))]), 1 / steps[rows, columns]
        plane, weights = np.zeros(3), np.ones(len(rows))
        for _ in range(12 if len(rows) else 0):  # Reweighting makes this a fit of the lowest fifth.
            plane[:] = np.linalg.lstsq(places * weights[:, None], nearness * weights)[0]
            ahead = nearness - places @ plane
            weights = np.sqrt(np.where(ahead > 0, 0.2, 0.8) / (np.abs(ahead) + 0.002 * nearness))
        return plane.tolist()

    def points_in_rig(self, photo: bytes) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
        """The known points, and their colours in the view's photo."""
        steps = self._decoded()
        rows, columns = np.nonzero(steps)
        rays = self.camera.unproject(np.column_stack([columns, rows]))
        points = rays / rays[:, 2:] * (steps[rows, columns, None] * self.unit_m)
        decoded = np.asarray(cv2.imdecode(np.frombuffer(photo, np.uint8), cv2.IMREAD_COLOR_RGB))
        colours = np.asarray(cv2.resize(decoded, self.size, interpolation=cv2.INTER_AREA), np.uint8)
        return self.camera.camera_from_rig.inverse().apply(points), colours[rows, columns]


@dataclass(frozen=True, kw_only=True)
class Overview:
    """A whole photo of an asset, from one viewpoint."""

    asset: str
    frame: str
    size: tuple[int, int]
    """Of the image that the findings' boxes refer to."""
    photo: bytes
    grid: DepthGrid | None = None
    finding_ids: tuple[str, ...] = ()
    """The findings to mark on it."""
    unseen: bytes | None = None
    """A PNG file to stretch over the photo: white where a defect could not have been seen."""

    @classmethod
    def of_image(cls, asset: str, frame: str, image: Image, unseen: NDArray[np.bool_] | None = None) -> Self:
        """Keep a photo. `unseen` may have any size, and is stretched over it."""
        photo = _jpeg(_shrunk(image, OVERVIEW_SIDE_PX))
        return cls(asset=asset, frame=frame, size=image.shape[1::-1], photo=photo, unseen=_mask_png(unseen))

    @classmethod
    def of_depth(cls, asset: str, frame: str, depth: DepthMap, unseen: NDArray[np.bool_] | None = None) -> Self:
        """Keep a photo, and its depth for a 3D view."""
        return replace(cls.of_image(asset, frame, depth.image, unseen), grid=DepthGrid.of(depth))


View = Overview


def outline_in_rig(finding: Finding) -> NDArray[np.float64] | None:
    """The (4, 3) corners of a rectangle of the finding's size on its surface, or None if it is unmeasurable."""
    if finding.position_in_rig_m is None or finding.size_m is None or finding.normal_in_rig is None:
        return None
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * finding.size_m / 2
    return finding.position_in_rig_m + corners @ surface_axes(finding.normal_in_rig)

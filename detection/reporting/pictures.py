"""The pictures that a report shows, compressed, so that a long run can keep them."""

import math
import zlib
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.findings import Finding
from stereo.depth import DepthMap
from stereo.formats.images import Image, to_rgb8
from stereo.geometry import Camera, Pose
from stereo.measuring import surface_axes

CROP_SIDE_PX, LEAST_CROPPED_PX = 224, 48
CROP_CONTEXT = 1.9
LEAST_HEIGHT_SPAN = 0.02
"""A crop's colours span its relief to either side, or this share of its distance, so that noise stays flat."""
OVERVIEW_SIDE_PX, CLOUD_WIDTH_PX, UNSEEN_SIDE_PX = 1024, 480, 256
JPEG_BUDGET_BYTES = 80_000
"""A busy photo gives up quality to stay near this, so that a run can keep one for every finding."""
JPEG_QUALITIES = (80, 60, 40)
UNKNOWN_GREY = 226


def _shrunk(image: NDArray[Any], side_px: int) -> NDArray[Any]:
    scale = side_px / max(image.shape[:2])
    size = [max(1, round(scale * side)) for side in image.shape[1::-1]]
    return image if scale >= 1 else cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _jpeg(image: NDArray[Any]) -> bytes:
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
    before: bytes | None = None
    """The same window as it was on the day `before_visited`, or else in the baseline. None without a site."""
    before_visited: datetime | None = None

    @classmethod
    def of(cls, finding: Finding, image: Image, depth: DepthMap | None, *, outlined: bool = True) -> Self:
        corners, size = finding.xyxy.reshape(2, 2), np.array(image.shape[1::-1])
        extent = np.ptp(corners.clip(0, size), axis=0).max()
        side = max(min(max(CROP_CONTEXT * extent, LEAST_CROPPED_PX), size.min()), extent)
        window = np.minimum(math.ceil(side), size)
        left, top = origin = np.clip(corners.mean(axis=0) - window / 2, 0, size - window).astype(int)
        scale = CROP_SIDE_PX / window.max()
        width, height = np.round(window * scale).clip(1).astype(int).tolist()
        outline = [np.round((outline_in_image(finding) - origin) * scale - 0.5).astype(np.int32)]

        cut = to_rgb8(image[top : top + window[1], left : left + window[0]])
        photo = cv2.resize(cut, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        thickness = 1 if finding.outline_px else 2  # A thick outline would hide a thin crack.
        cv2.polylines(photo, outline if outlined else [], True, (255, 196, 0), thickness, cv2.LINE_AA)
        if depth is None:
            return cls(_jpeg(photo), None)
        columns = left + ((np.arange(width) + 0.5) * window[0] / width).astype(int)
        rows = top + ((np.arange(height) + 0.5) * window[1] / height).astype(int)
        shaded = _coloured_heights(finding, depth, columns, rows[:, None])
        cv2.polylines(shaded, outline, True, (30, 30, 30), 1, cv2.LINE_AA)
        return cls(_jpeg(photo), _jpeg(shaded))


def _coloured_heights(
    finding: Finding, depth: DepthMap, columns: NDArray[np.int64], rows: NDArray[np.int64]
) -> NDArray[np.uint8]:
    """Red stands out of the finding's surface, and blue sinks into it."""
    z_m = depth.z_m[rows, columns]
    known = np.isfinite(z_m)
    if not known.any():
        return np.full((*z_m.shape, 3), UNKNOWN_GREY, np.uint8)
    normal = np.array([0, 0, -1.0])
    if finding.normal_in_rig is not None:
        normal = depth.camera.camera_from_rig.rotation @ finding.normal_in_rig
    (fx, _, cx), (_, fy, cy) = depth.camera.matrix[:2]
    heights_m = z_m * (normal[0] * (columns - cx) / fx + normal[1] * (rows - cy) / fy + normal[2])
    span_m = max(abs(finding.relief_m or 0), LEAST_HEIGHT_SPAN * np.median(z_m[known]))
    levels = np.nan_to_num((heights_m - np.median(heights_m[known])) / span_m).clip(-1, 1)
    shaded = cv2.applyColorMap((127.5 + 120 * levels).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    return np.where(known[..., None], shaded, UNKNOWN_GREY).astype(np.uint8)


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
    of_baseline: bool = False
    """Whether it is the baseline's picture, on which `unseen` marks what the visit missed."""

    @classmethod
    def of_image(cls, asset: str, frame: str, image: Image, unseen: NDArray[np.bool_] | None = None) -> Self:
        """Keep a photo. `unseen` may have any size, and is stretched over it."""
        photo = _jpeg(_shrunk(image, OVERVIEW_SIDE_PX))
        return cls(asset=asset, frame=frame, size=image.shape[1::-1], photo=photo, unseen=_mask_png(unseen))

    @classmethod
    def of_depth(cls, asset: str, frame: str, depth: DepthMap, unseen: NDArray[np.bool_] | None = None) -> Self:
        """Keep a photo, and its depth for a 3D view."""
        return replace(cls.of_image(asset, frame, depth.image, unseen), grid=DepthGrid.of(depth))


def outline_in_image(finding: Finding) -> NDArray[np.float64]:
    """The (M, 2) corners of a finding's outline, or else of its box."""
    x1, y1, x2, y2 = finding.xyxy
    return np.array(finding.outline_px or [(x1, y1), (x2, y1), (x2, y2), (x1, y2)], float)


def outline_in_rig(finding: Finding) -> NDArray[np.float64] | None:
    """The (4, 3) corners of a rectangle of the finding's size on its surface, or None if it is unmeasurable."""
    if finding.position_in_rig_m is None or finding.size_m is None or finding.normal_in_rig is None:
        return None
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * finding.size_m / 2
    return finding.position_in_rig_m + corners @ surface_axes(finding.normal_in_rig)

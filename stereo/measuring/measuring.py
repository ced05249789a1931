"""From a plane and a box to metres, with every error carried along."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth import DepthMap
from stereo.geometry import Rig, position_covariance
from stereo.geometry.arrays import edges_to_centres
from stereo.measuring.outlines import Outline
from stereo.measuring.place import Place
from stereo.measuring.planes import Floats, surface_axes
from stereo.measuring.surfaces import Surface, UnmeasurableError

SIGMAS = 1.96
EDGE_SIGMA_PX = 0.6
FOREGROUND_SIGMA_PX = 2.0
MIN_FACING = np.cos(np.radians(80))
MAX_DOUBT = 0.1
MAX_SHAPE_DOUBT = 0.01
"""The most that a distance may be off, as a share of it, if the box holds an ellipse or a rectangle."""


class _Geometry:
    """Boxes on planes. A row of parameters is x1, y1, x2, y2, the level, and the slope about `centre`."""

    def __init__(self, depth: DepthMap, centre: Floats, parameters: Floats) -> None:
        self._focal, self._principal = depth.camera.matrix.diagonal()[:2], depth.camera.matrix[:2, 2]
        self._corners = corners = edges_to_centres(parameters[:, :4]).reshape(-1, 2, 2)
        level, slope = parameters[:, 4:5], parameters[:, 5:]
        # Points X on the plane satisfy plane @ X = 1.
        self._plane = np.column_stack([slope * self._focal, 1 + slope @ (self._principal - centre)])
        self._plane *= level / (self._focal[0] * depth.baseline_m)
        self.height_m = 1 / np.linalg.norm(self._plane, axis=1)
        self.normal = -self._plane * self.height_m[:, None]
        self.axes = surface_axes(self.normal)
        self.sides_px = corners[:, 1] - corners[:, 0]
        self.position = self.centre(squareness=0.6)
        self.facing = self.height_m / np.linalg.norm(self.position, axis=1) * (self.position[:, 2] > 0)

    def centre(self, squareness: float) -> Floats:
        """The centre of the shape on the surface that fills the box, from an ellipse (0) to a rectangle (1).

        Perspective moves it off the box's centre.
        """
        corners, origin = self._corners, self.meet(self._corners.mean(axis=1))
        walls = np.zeros((len(corners), 4, 3))  # The planes through the eye and each edge, facing outward.
        walls[..., :2] = np.tile(np.eye(2), (2, 1))
        walls[..., 2] = ((self._principal - corners) / self._focal).reshape(-1, 4)
        walls[:, :2] *= -1
        along = walls @ self.axes.mT
        # Least squares, damped, since a box can't fix the sides of a rectangle that shows askew by 45 degrees.
        system = np.concatenate([along, np.abs(along) * np.tile([[1, squareness], [squareness, 1]], (2, 1))], axis=2)
        solved = np.linalg.solve(system.mT @ system + 1e-4 * np.eye(4), -system.mT @ walls @ origin[..., None])
        return np.asarray(origin + (solved[:, :2].mT @ self.axes)[:, 0])

    def meet(self, pixels: Floats) -> Floats:
        """Where the rays through pixels, one a plane or many for the only plane, meet it."""
        rays = np.column_stack([(pixels - self._principal) / self._focal, np.ones(len(pixels))])
        return np.asarray(rays / (rays * self._plane).sum(axis=1, keepdims=True))

    def on_surface(self, pixels: Floats) -> NDArray[np.float32]:
        """(N, 2) metres from `position`, along the axes of the only plane."""
        return np.asarray((self.meet(pixels) - self.position) @ self.axes[0].T, np.float32)

    def pixels_per_m(self, points: Floats) -> Floats:
        """(N, 2, 2): how far x and y in the image move for a step along each axis of the surface."""
        z = points[:, 2, None, None]
        along = self.axes[..., :2] - self.axes[..., 2:] * points[:, None, :2] / z
        return np.asarray((along * self._focal / z).mT)

    def size_m(self, power: int = 2) -> Floats:
        """The size, along the surface, of the ellipse (power 2) or the rectangle (power 1) that fills the box."""
        stretch = np.abs(self.pixels_per_m(self.position))
        unsheared = self.sides_px / stretch.diagonal(axis1=1, axis2=2).clip(1e-9)
        solved = (np.linalg.solve(stretch**power + 1e-6 * np.eye(2), self.sides_px[..., None] ** power))[..., 0]
        return np.asarray(np.clip(solved, (unsheared / 2) ** power, unsheared**power) ** (1 / power))


def measure(
    surface: Surface, xyxy: Floats, outline: Outline | None, depth: DepthMap, rig: Rig | None, box_error: float
) -> Place:
    """Measure a box on its surface. Errors are carried by moving each parameter one standard deviation."""
    centre = edges_to_centres((xyxy[:2] + xyxy[2:]) / 2)
    box = xyxy if surface.foreground is None or outline else surface.foreground
    edge_px = np.hypot(
        box_error * np.tile(box[2:] - box[:2], 2), np.where(box == xyxy, EDGE_SIGMA_PX, FOREGROUND_SIGMA_PX)
    )
    parameters = np.concatenate([box, surface.level[:1], surface.slope.value])
    moves = np.diag([*edge_px, surface.level[1], 0, 0])
    moves[5:, 5:] = np.linalg.cholesky(surface.slope.covariance).T
    found, moved = _Geometry(depth, centre, parameters[None]), _Geometry(depth, centre, parameters + moves)
    if not found.facing[0] > MIN_FACING:
        raise UnmeasurableError("Its surface is seen almost edge-on.")

    rig_from_camera = depth.camera.camera_from_rig.inverse()
    position = rig_from_camera.apply(_middle(found, outline))
    shifts = (moved.position - found.position) @ rig_from_camera.rotation.T
    calibration = np.zeros((3, 3))
    if rig is not None and rig.covariance is not None:
        calibration = np.nan_to_num(position_covariance(rig, position))
    covariance = shifts.T @ shifts + calibration
    distance = float(np.linalg.norm(position))
    ray = position / distance
    distance_interval = SIGMAS * float(np.sqrt(ray @ covariance @ ray))

    if not SIGMAS * np.linalg.norm(shifts @ ray) <= MAX_DOUBT * distance:
        raise UnmeasurableError("Its distance is in doubt by more than a tenth.")

    size = found.size_m()[0]
    size_variances = (moved.size_m() - size) ** 2
    scale_variance = ray @ calibration @ ray / distance**2
    shape_variance = ((found.size_m(power=1)[0] - size) / 2) ** 2
    place = Place(
        method=surface.method,
        extent="outline" if outline else "box" if surface.foreground is None else "foreground",
        position_in_rig_m=position,
        position_interval_m=SIGMAS * np.sqrt(covariance.diagonal()),
        distance_m=distance,
        distance_interval_m=distance_interval,
        size_m=size,
        size_interval_m=SIGMAS * np.sqrt(size_variances.sum(axis=0) + scale_variance * size**2 + shape_variance),
        normal_in_rig=rig_from_camera.rotation @ found.normal[0],
        normal_interval_rad=SIGMAS * float(np.linalg.norm(moved.normal - found.normal)),
    )
    if surface.step is not None:
        m_per_px = float(found.height_m[0]) / (surface.level[0] - surface.step[0])
        place = replace(
            place, relief_m=surface.step[0] * m_per_px, relief_interval_m=SIGMAS * surface.step[1] * m_per_px
        )
    if outline is None:
        return place
    plane_variance = (size_variances[4:] / size**2).sum(axis=0).max() + scale_variance
    return replace(place, **_outline_measures(outline, found, box_error, plane_variance))


def _middle(found: _Geometry, outline: Outline | None) -> Floats:
    if outline is None:
        extremes_m = np.linalg.norm([found.centre(squareness)[0] for squareness in (0, 1)], axis=1)
        if np.abs(extremes_m / np.linalg.norm(found.position) - 1).max() > MAX_SHAPE_DOUBT:
            raise UnmeasurableError("It is so near and steeply tilted that a box doesn't say where its middle lies.")
        return np.asarray(found.position[0])
    moments = cv2.moments(found.on_surface(outline.hull))
    offset = np.divide([moments["m10"], moments["m01"]], moments["m00"] or np.inf)
    return np.asarray(found.position[0] + offset @ found.axes[0])


def _outline_measures(outline: Outline, found: _Geometry, box_error: float, plane_variance: float) -> dict[str, Any]:
    """`plane_variance` is the relative variance that the plane and the calibration give to any length."""
    on_surface = found.on_surface(outline.hull)
    width, length = sorted(cv2.minAreaRect(on_surface)[1])
    m2_per_px = 1 / abs(np.linalg.det(found.pixels_per_m(found.meet(outline.centroid[None]))[0]))
    area = float(outline.area_px * m2_per_px)

    def interval(metres: Any) -> Any:
        return SIGMAS * np.sqrt((2 * box_error**2 + plane_variance) * metres**2 + 2 * EDGE_SIGMA_PX**2 * m2_per_px)

    by_edges = outline.perimeter_px * EDGE_SIGMA_PX / 2 * m2_per_px
    size = np.ptp(on_surface, axis=0)
    return {
        "size_m": size,
        "size_interval_m": interval(size),
        "length_m": length,
        "length_interval_m": float(interval(length)),
        "width_m": width,
        "width_interval_m": float(interval(width)),
        "area_m2": area,
        "area_interval_m2": SIGMAS * float(np.sqrt(4 * (box_error**2 + plane_variance) * area**2 + by_edges**2)),
    }

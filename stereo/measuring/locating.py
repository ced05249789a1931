"""Boxes in, places out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stereo.depth import DepthEstimator, DepthMap, RectifiedFrames
from stereo.depth.checks import box_rows
from stereo.geometry import Rig, position_covariance
from stereo.geometry.arrays import Floats
from stereo.measuring.outlines import OutlineMeasures, hull_on_plane, measure_outline
from stereo.measuring.place import Place
from stereo.measuring.planes import BoxesOnPlanes
from stereo.measuring.regions import BLEED_PX, Region
from stereo.measuring.relief import Relief, Shape, find_relief
from stereo.measuring.smooth import MATCH_SIGMA_PX
from stereo.measuring.surfaces import MAX_DOUBT, Surface, UnmeasurableError, find_surface, neighbourhood
from stereo.support.errors import InputError

ASSUMED_BOX_ERROR = 0.05
"""The RMS error of a box's edge, as a share of its side, for a detector that hasn't measured its own."""

_INTERVAL_SIGMAS = 1.96
# How well an edge is placed in the image, and in a depth map.
_EDGE_SIGMA_PX, _DEPTH_EDGE_SIGMA_PX = 0.9, 2.0
# A hollow that fills this share of a box is what the box is about.
_FILLS_SHARE = 0.25
# A dome's heights spread by more than this share of their mean, and those of a mark on glass by less.
_DOME_SPREAD = 0.4
# What a detector misses even the smallest box by.
_DETECTOR_SIGMA_PX = 1.1
_MIN_FACING = np.cos(np.radians(87))


def locate(
    xyxy: ArrayLike,
    depth: DepthMap,
    *,
    outlines: Sequence[ArrayLike | None] | None = None,
    rig: Rig | None = None,
    box_error: float = ASSUMED_BOX_ERROR,
) -> list[Place]:
    """Find the position, size and relief of the thing in each box.

    Args:
        xyxy: (N, 4) boxes in `depth.image`, in edge coordinates.
        outlines: For each box, a (height, width) mask, an (M, 2) polygon or None. They add length, width and area.
        rig: Adds the uncertainty of its calibration to the intervals.
        box_error: The RMS error of a box's edge, as a share of its side. A model's card holds the measured one.

    Returns:
        One place a box. Where the images don't fix its depth, the method is "unmeasurable" and every measure is None.
    """
    boxes = box_rows(xyxy, "xyxy")
    if outlines is not None and len(outlines) != len(boxes):
        raise InputError(f"There are {len(boxes)} boxes but {len(outlines)} outlines. Give None for a box without one.")
    depth, places = depth.measured(), []
    for index, box in enumerate(boxes):
        region = Region.of(box, None if outlines is None else outlines[index], depth.camera.image_size)
        try:
            places.append(_measure(depth, region, rig, box_error))
        except UnmeasurableError as error:
            places.append(Place(method="unmeasurable", reason=str(error)))
    return places


def depth_around(xyxy: ArrayLike, estimator: DepthEstimator, frames: RectifiedFrames) -> DepthMap:
    """Match no more than `locate` reads for some boxes: each with its ring, and its neighbourhood at half size."""
    regions = [Region(box) for box in box_rows(xyxy, "xyxy") if np.isfinite(box).all()]
    size, focal_px = frames.camera.image_size, frames.camera.matrix[0, 0]
    rings = [region.grown(region.ring_px + BLEED_PX, size) for region in regions]
    return estimator(frames, rings, rough=[neighbourhood(region, focal_px, size) for region in regions])


def _measure(depth: DepthMap, region: Region, rig: Rig | None, box_error: float) -> Place:
    if not (region.half_px >= 0.5).all():
        raise UnmeasurableError("Its box covers no pixel of the image.")
    surface = find_surface(depth, region)
    relief, hollow = find_relief(depth, region) if surface.has_textured_ring else None, None
    if relief and relief.shape and relief.height_m < 0 and relief.shape.share > _FILLS_SHARE:
        hollow = relief.shape  # It is as large as its rim.
        spread_px, rim = hollow.lifted_px[1], hollow.rim_level
        surface = replace(surface, level=rim, sigma_px=np.hypot(spread_px / 2, MATCH_SIGMA_PX), foreground=None)
    found, moved = _on_plane(depth, region, surface, box_error)
    outline = None if region.mask is None else measure_outline(region, found)

    rig_from_camera = depth.camera.camera_from_rig.inverse()
    middle = found.position[0] if outline is None else found.position[0] + outline.middle @ found.axes[0]
    position = rig_from_camera.apply(middle if hollow is None else _middle_of(hollow, found))
    shifts = np.vstack([moved.position - found.position, *([] if outline else found.middle_doubts())])
    shifts = shifts @ rig_from_camera.rotation.T
    calibration = np.zeros((3, 3))
    if rig is not None and rig.covariance is not None:
        calibration = np.nan_to_num(position_covariance(rig, position))
    covariance, distance = shifts.T @ shifts + calibration, float(np.linalg.norm(position))
    ray = position / distance
    distance_interval = _interval(ray @ covariance @ ray)
    if not distance_interval <= MAX_DOUBT * distance:
        raise UnmeasurableError("Its distance is in doubt by more than a tenth.")

    size = found.size_m()[0]
    size_variances, scale_variance = (moved.size_m() - size) ** 2, float(ray @ calibration @ ray) / distance**2
    shape_variance = ((found.size_m(power=1)[0] - size) / 2) ** 2
    place = Place(
        method=surface.method,
        extent="box" if surface.foreground is None else "foreground",
        position_in_rig_m=position,
        position_interval_m=_interval(covariance.diagonal()),
        distance_m=distance,
        distance_interval_m=distance_interval,
        size_m=size,
        size_interval_m=_interval(size_variances.sum(axis=0) + scale_variance * size**2 + shape_variance),
        normal_in_rig=rig_from_camera.rotation @ found.normal[0],
        normal_interval_rad=_interval(np.sum((moved.normal - found.normal) ** 2)),
    )
    if relief := relief or _relief_from_rim(surface, float(found.height_m[0])):
        place = _with_relief(place, relief, scale_variance, surface.may_be_on_glass and _is_flat_on_top(relief))
    plane_variance = (size_variances[4:] / size**2).sum(axis=0).max()
    return _with_outline(place, outline, plane_variance + scale_variance + 2 * box_error**2) if outline else place


def _middle_of(hollow: Shape, plane: BoxesOnPlanes) -> Floats:
    """Straight below the centre of its rim, halfway down. The centre of what shows of it moves with the eye."""
    _, centre, _ = hull_on_plane(hollow.polygon, plane)
    on_rim = (plane.position[0] + centre @ plane.axes[0]) * (1 - hollow.rim_height_m / plane.height_m[0])
    return np.asarray(on_rim - (hollow.rim_height_m - hollow.height_m / 2) * plane.normal[0])


def _on_plane(
    depth: DepthMap, region: Region, surface: Surface, box_error: float
) -> tuple[BoxesOnPlanes, BoxesOnPlanes]:
    """Lay the box on its plane: as found, and with each of its seven parameters moved by a standard deviation."""
    box = region.xyxy if surface.foreground is None else surface.foreground
    sides_px = box[2:] - box[:2]
    # Detectors miss a long box's long edges by more than its short side would suggest.
    detecting_px = box_error * np.tile(np.maximum(sides_px, np.sqrt(sides_px.prod())), 2)
    detecting_px = np.hypot(detecting_px, _DETECTOR_SIGMA_PX * (box_error > 0))
    edge_px = np.hypot(detecting_px, np.where(box == region.xyxy, _EDGE_SIGMA_PX, _DEPTH_EDGE_SIGMA_PX))
    parameters, moves = (
        np.array([*box, surface.level, *surface.slope.value]),
        np.diag([*edge_px, surface.sigma_px, 0, 0]),
    )
    moves[5:, 5:] = np.linalg.cholesky(surface.slope.covariance).T
    found = BoxesOnPlanes(depth, region.centre, parameters[None])
    if not found.facing[0] > _MIN_FACING:
        raise UnmeasurableError("Its surface is seen almost edge-on.")
    return found, BoxesOnPlanes(depth, region.centre, parameters + moves)


def _relief_from_rim(surface: Surface, camera_height_m: float) -> Relief | None:
    if surface.step is None:
        return None
    extreme, base, sigma_px = surface.step
    m_per_px = camera_height_m * surface.level / (extreme * base)
    return Relief(height_m=(extreme - base) * m_per_px, sigma_m=sigma_px * m_per_px)


def _is_flat_on_top(relief: Relief) -> bool:
    mean_px, spread_px = relief.shape.lifted_px if relief.shape else (relief.height_m, 0.0)
    return spread_px < _DOME_SPREAD * mean_px


def _with_relief(place: Place, relief: Relief, scale_variance: float, may_be_flush: bool) -> Place:
    variance = relief.sigma_m**2 + (scale_variance + may_be_flush / _INTERVAL_SIGMAS**2) * relief.height_m**2
    place = replace(place, relief_m=relief.height_m, relief_interval_m=_interval(variance))
    if (shape := relief.shape) is None or may_be_flush:
        return place
    return replace(
        place,
        area_m2=shape.area_m2,
        area_interval_m2=_interval(shape.area_sigma_m2**2 + scale_variance * (2 * shape.area_m2) ** 2),
        volume_m3=shape.volume_m3,
        volume_interval_m3=_interval(shape.volume_sigma_m3**2 + scale_variance * (3 * shape.volume_m3) ** 2),
    )


def _with_outline(place: Place, outline: OutlineMeasures, stretch_variance: float) -> Place:
    """`stretch_variance` is the relative variance that the plane, the calibration and the detector give any length."""
    edge_variance = (_EDGE_SIGMA_PX * outline.pixel) ** 2
    return replace(
        place,
        extent="outline",
        size_m=outline.size,
        size_interval_m=_interval(stretch_variance * outline.size**2 + 2 * edge_variance),
        length_m=outline.length,
        length_interval_m=_interval(stretch_variance * outline.length**2 + 2 * edge_variance),
        width_m=outline.width,
        width_interval_m=_interval(stretch_variance * outline.width**2 + 2 * edge_variance),
        area_m2=outline.area,
        area_interval_m2=_interval(2 * stretch_variance * outline.area**2 + edge_variance * outline.perimeter**2 / 4),
    )


def _interval(variance: Any) -> Any:
    interval = _INTERVAL_SIGMAS * np.sqrt(variance)
    return interval if np.ndim(interval) else float(interval)

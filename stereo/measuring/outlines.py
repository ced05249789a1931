"""The extents, length, width and area of an outline on a plane."""

from dataclasses import dataclass

import cv2
import numpy as np

from stereo.geometry.arrays import Floats
from stereo.measuring.planes import BoxesOnPlanes
from stereo.measuring.regions import Region

# A mask's edge lies half a pixel beyond its last centres where it is upright, and on them where it is slanted.
_TO_EDGES = np.array([[-0.25, 0], [0.25, 0], [0, -0.25], [0, 0.25]])
# An outline is compact, and keeps its extents, if it fills this share of its convex hull, or if its centre line is
# under this many times its greatest width.
_SOLID_SHARE, _SLENDER = 0.8, 4.0


@dataclass(frozen=True, eq=False, kw_only=True)
class OutlineMeasures:
    """In metres along a plane. `middle` is along its axes from its position, and `pixel` is one pixel's side."""

    middle: Floats
    size: Floats
    length: float
    width: float
    area: float
    perimeter: float
    pixel: float


def hull_on_plane(pixels: Floats, plane: BoxesOnPlanes) -> tuple[cv2.typing.MatLike, Floats, float]:
    """The convex hull of some pixels on a plane, with its centre and its area."""
    hull = cv2.convexHull(plane.on_surface(pixels).astype(np.float32))[:, 0]
    moments = cv2.moments(hull)
    return hull, np.divide([moments["m10"], moments["m01"]], moments["m00"] or np.inf), moments["m00"]


def measure_outline(region: Region, plane: BoxesOnPlanes) -> OutlineMeasures:
    """Measure a region that has a mask."""
    assert region.mask is not None
    corner = region.whole_pixels[:2]
    rings: list[Floats]
    z_m = plane.meet(np.argwhere(region.mask)[:, ::-1] + corner.astype(float))[:, 2]
    areas = z_m**3 / (plane.focal_px**2 * plane.height_m[0])
    pixel = float(np.sqrt(areas.mean()))
    if region.polygon is None:
        rings = [
            np.add(ring[:, 0], corner, dtype=np.float64)
            for ring in cv2.findContours(region.mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        ]
        edge = (np.concatenate(rings)[:, None] + _TO_EDGES).reshape(-1, 2)
    else:
        rings, edge = [region.polygon], region.polygon
        # Drawing a polygon takes in every pixel that its edge touches.
        areas *= cv2.contourArea(plane.on_surface(edge).astype(np.float32)) / areas.sum()
    hull, middle, hull_area = hull_on_plane(edge, plane)
    width, length = sorted(cv2.minAreaRect(hull)[1])
    if areas.sum() < _SOLID_SHARE * hull_area:
        from stereo.measuring.centre_lines import length_and_width  # Here, since SciPy's graphs are slow to load.

        along, across = length_and_width(region.mask, areas, lambda pixels: plane.on_surface(pixels + corner))
        if along > _SLENDER * across:
            length, width = along, across
    return OutlineMeasures(
        middle=middle,
        size=np.ptp(hull, axis=0).astype(float),
        length=length,
        width=width,
        area=float(areas.sum()),
        perimeter=sum(cv2.arcLength(plane.on_surface(ring).astype(np.float32), True) for ring in rings),
        pixel=pixel,
    )

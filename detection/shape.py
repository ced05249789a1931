"""Dents, holes and bulges, found from depth alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.detections import Detections
from detection.views import Scope, View
from stereo.depth import DepthMap
from stereo.geometry.arrays import Floats, centres_to_edges
from stereo.measuring.regions import Region, fill_polygon
from stereo.measuring.relief import Relief, find_relief
from stereo.measuring.smooth import MATCH_SIGMA_PX, OFF_SURFACE_SIGMAS, SmoothSurface
from stereo.support.errors import InputError

LABELS = ("hollow", "bulge")

# Candidates are sought in cells half a matching window wide. The matcher keeps no patch of fewer cells than this.
_CELL_PX, _MIN_CELLS = 4, 8
# A door, the wall behind it, the floor and a few more. Each must fill this share of the view.
_MAX_SURFACES, _MIN_SURFACE_SHARE = 6, 0.03
# Enough to follow a road's camber or a tank's side, and too little to follow a dent.
_DEGREE, _FIT_POINTS = 4, 3000
# Depth is fine enough where the least relief is this many times a match's error.
_DETECTABLE_SIGMAS = 5.0
# A surface fitted to the whole view is rough, so a candidate need reach only this share of the least relief, and
# border on that surface along this share of its rim.
_CANDIDATE_SHARE, _BORDERING_SHARE = 0.7, 1 / 3
_MAX_CANDIDATES, _MAX_REFITS = 200, 4
# A defect's relief is this many times its own standard deviation, which the roughness around it sets.
_DEFECT_SIGMAS = 4.0
# Nothing but depth vouches for a shape, so a quarter of it must be surely matched. Foliage and ghosts are not.
_SURE, _MIN_SURE_SHARE = 0.8, 0.25
# With more of its rim on the image's border, a shape may be the start of another surface.
_MAX_CUT_SHARE = 0.25
# An outline is drawn from the depth itself, so its error is mostly that of an edge, whatever its size.
_BOX_ERROR = 0.02


@dataclass(frozen=True)
class ShapeDetector:
    """Finds hollows and bulges in flat or gently curved surfaces, with their outlines. It needs no training.

    It can't tell a defect from a knob or a recess that belongs there. `Detections.unseen` says where there was no
    depth, none fine enough, or no smooth surface to judge by.

    Args:
        min_relief_m: The least depth or height to report.
    """

    min_relief_m: float = 0.005

    def __post_init__(self) -> None:
        if not 0 < self.min_relief_m < math.inf:
            raise InputError(f"The least relief must be a length above 0, such as 5mm, not {self.min_relief_m} m.")

    @property
    def scope(self) -> Scope:
        return Scope(classes=LABELS, needs_depth=True, box_error=_BOX_ERROR)

    def detect(self, view: View) -> Detections:
        """Find them in what an `Inspector` shows."""
        return self(view.depth)

    def __call__(self, depth: DepthMap) -> Detections:
        """Find them in a depth map, the most marked first. A score of 0.5 is the least relief, and 0.75 twice that."""
        if not isinstance(depth, DepthMap):
            raise InputError("A ShapeDetector works on depth. Pass it the DepthMap that a DepthEstimator returns.")
        depth = depth.measured()
        disparity = _in_cells(depth)
        judged, taken = np.zeros(disparity.shape, bool), np.zeros(depth.z_m.shape, np.uint8)
        found: list[tuple[Floats, float]] = []
        for heights_m, is_fine in self._surfaces(disparity, depth):
            judged |= (np.abs(heights_m) < _CANDIDATE_SHARE * self.min_relief_m) & is_fine
            for left, top, right, bottom in self._candidates(heights_m):
                if (relief := self._measure(depth, np.array([left, top, right, bottom]) * _CELL_PX)) is None:
                    continue
                judged[top:bottom, left:right] |= is_fine[top:bottom, left:right]
                if relief.shape is not None and _claim(taken, relief.shape.polygon):
                    found.append((centres_to_edges(relief.shape.polygon), relief.height_m))
        found.sort(key=lambda one: -abs(one[1]))
        seen = cv2.resize(judged.view(np.uint8), depth.camera.image_size, interpolation=cv2.INTER_NEAREST)
        class_ids = [int(height_m > 0) for _, height_m in found]
        return Detections(
            np.array([_bounds(polygon) for polygon, _ in found]),
            np.array([1 - self.min_relief_m / abs(2 * height_m) for _, height_m in found]),
            np.array(class_ids),
            tuple(LABELS[index] for index in class_ids),
            tuple(polygon for polygon, _ in found),
            unseen=(seen == 0) & (taken == 0),
        )

    def _surfaces(self, disparity: Floats, depth: DepthMap) -> Iterator[tuple[Floats, NDArray[np.bool_]]]:
        """Yield each cell's height above each large smooth surface, and where its depth is fine enough to judge by."""
        columns, rows = (
            np.arange(_CELL_PX // 2, side * _CELL_PX, _CELL_PX, dtype=np.float64) for side in disparity.shape[::-1]
        )
        left = np.isfinite(disparity)
        for _ in range(_MAX_SURFACES):
            if not (left.size and left.mean() >= _MIN_SURFACE_SHARE):
                return
            y, x = np.argwhere(left)[np.linspace(0, left.sum() - 1, _FIT_POINTS).astype(int)].T
            surface = SmoothSurface.fit(np.column_stack([columns[x], rows[y]]), disparity[y, x], _DEGREE)
            m_per_px = 1 / (disparity * np.linalg.norm(surface.tangent_planes(columns, rows, depth), axis=-1))
            heights_m = (disparity - surface.over(columns, rows)) * m_per_px
            yield heights_m, _DETECTABLE_SIGMAS * MATCH_SIGMA_PX * m_per_px < self.min_relief_m
            noise_m = OFF_SURFACE_SIGMAS * surface.scatter_px * m_per_px
            left &= np.abs(heights_m) > np.maximum(self.min_relief_m / 2, noise_m)

    def _candidates(self, heights_m: Floats) -> Iterator[tuple[int, int, int, int]]:
        """Yield the box, in cells, of each patch that is off a surface and borders on it, the largest first."""
        shares = heights_m / self.min_relief_m
        for off in (-shares, shares):
            _, labels, stats, _ = cv2.connectedComponentsWithStats((off >= 0.5).view(np.uint8))
            marked = np.unique(labels[off >= _CANDIDATE_SHARE])
            for label in sorted(marked, key=lambda label: -stats[label, cv2.CC_STAT_AREA])[:_MAX_CANDIDATES]:
                x, y, width, height, cells = stats[label]
                window = np.s_[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
                own = labels[window] == label
                border = (cv2.dilate(own.view(np.uint8), np.ones((5, 5), np.uint8)) > 0) & ~own
                if cells >= _MIN_CELLS and np.sum(np.abs(off[window][border]) < 0.5) > _BORDERING_SHARE * border.sum():
                    yield x, y, x + width, y + height

    def _measure(self, depth: DepthMap, xyxy: NDArray[np.intp]) -> Relief | None:
        """Measure a candidate against the surface right around it, moving its box until that holds all of it.

        None if it can't be judged. The relief has a shape only if it is a defect.
        """
        box = xyxy.astype(float).clip(0, depth.camera.image_size * 2)
        for _ in range(_MAX_REFITS):
            relief = find_relief(depth, Region(box))
            if relief is None or relief.shape is None:
                return relief
            before, box = box, _bounds(centres_to_edges(relief.shape.polygon))
            if np.abs(box - before).max() <= _CELL_PX:
                break
        assert relief is not None and relief.shape is not None
        if abs(relief.height_m) < max(self.min_relief_m, _DEFECT_SIGMAS * relief.sigma_m):
            return replace(relief, shape=None)
        return relief if _is_enclosed(relief.shape.polygon, depth) and _is_sure(relief.shape.polygon, depth) else None


def _in_cells(depth: DepthMap) -> Floats:
    disparity = cv2.medianBlur(np.nan_to_num(depth.disparity_px, posinf=0), 5)
    cells = disparity[_CELL_PX // 2 :: _CELL_PX, _CELL_PX // 2 :: _CELL_PX]
    return np.where(cells > 0, cells, np.nan)


def _bounds(polygon: Floats) -> Floats:
    return np.concatenate([polygon.min(axis=0), polygon.max(axis=0)])


def _is_enclosed(polygon: Floats, depth: DepthMap) -> bool:
    """A shape may be cut by the image's border in one place. A cable or a kerb is cut in two."""
    is_cut = ((polygon < _CELL_PX) | (polygon >= np.subtract(depth.camera.image_size, _CELL_PX))).any(axis=1)
    return bool(is_cut.mean() < _MAX_CUT_SHARE and np.sum(is_cut & ~np.roll(is_cut, 1)) <= 1)


def _is_sure(polygon: Floats, depth: DepthMap) -> bool:
    return depth.confidence is None or bool(np.mean(_inside(polygon, depth.confidence) > _SURE) >= _MIN_SURE_SHARE)


def _claim(taken: NDArray[np.uint8], polygon: Floats) -> bool:
    """Mark a defect's pixels, unless another candidate has led to the same one."""
    if _inside(polygon, taken).mean() > 0.5:
        return False
    cv2.fillPoly(taken, [polygon.astype(np.int32)], 1)
    return True


def _inside(polygon: Floats, image: NDArray[Any]) -> NDArray[Any]:
    """The values of an image within a polygon."""
    left, top, right, bottom = _bounds(polygon).astype(int)
    window = image[top : bottom + 1, left : right + 1]
    return np.asarray(window[fill_polygon(polygon - (left, top), window.shape[::-1]) > 0])

"""What is drawn over a photo: outlines, their numbers, and the parts that could not be seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

# Numbers are set on a lattice that scales with the photo, so they keep apart on a phone, a screen and paper alike.
CELLS_ALONG = 78
BADGE_CELLS = 3
COVERING_COST_CELLS = 12
"""How far a number moves from its finding rather than cover any finding."""
SHADING_SIDE_PX = 512


@dataclass(frozen=True)
class Badge:
    """Where a finding's number goes, in the photo's pixels."""

    x: float
    y: float
    width: float
    height: float
    points_to: tuple[float, float]


def place_badges(outlines: Sequence[NDArray[np.float64]], digits: int, size: tuple[int, int]) -> list[Badge]:
    """Give each (M, 2) outline a badge near its top left, inside the photo and clear of the other badges."""
    shape = np.array([max(BADGE_CELLS, digits + 2), BADGE_CELLS])
    cell_px = max(size) / CELLS_ALONG
    # A badge rules out fewer than four times its own cells for the others, so on this lattice one is always left.
    while (places := (np.divide(size, cell_px)).astype(int) - shape + 1).min() < 1 or (
        places.prod() < 4 * shape.prod() * len(outlines)
    ):
        cell_px *= 0.9
    costs = np.zeros(places[::-1])
    for outline in outlines:
        costs[_overlapping(outline.min(axis=0) / cell_px, outline.max(axis=0) / cell_px, shape)] = COVERING_COST_CELLS

    badges = []
    for outline in outlines:
        target = outline[outline.sum(axis=1).argmin()].clip(0, size)
        corner = _cheapest(costs, (target / cell_px - shape).clip(0, places - 1))
        costs[_overlapping(corner, corner + shape, shape)] = math.inf
        nearest = outline[np.linalg.norm(outline - (corner + shape / 2) * cell_px, axis=1).argmin()].clip(0, size)
        (x, y), (width, height) = corner * cell_px, shape * cell_px
        badges.append(Badge(x, y, width, height, (nearest[0], nearest[1])))
    return badges


def _overlapping(low: NDArray[np.float64], high: NDArray[np.float64], shape: NDArray[np.int64]) -> tuple[slice, slice]:
    """The places at which a badge would overlap a rectangle, in cells."""
    left, top = np.floor(low - shape + 1).clip(0).astype(int)
    right, bottom = np.ceil(high).clip(0).astype(int)
    return slice(top, bottom), slice(left, right)


def _cheapest(costs: NDArray[np.float64], wanted: NDArray[np.float64]) -> NDArray[np.float64]:
    """Search ever wider, so that the work doesn't grow with the whole lattice."""
    reach = COVERING_COST_CELLS
    while True:
        left, top = (wanted - reach).clip(0).astype(int)
        right, bottom = (wanted + reach + 1).astype(int)
        near = costs[top:bottom, left:right]
        rows, columns = np.ogrid[top : top + near.shape[0], left : left + near.shape[1]]
        total = near + np.hypot(columns - wanted[0], rows - wanted[1])
        row, column = np.unravel_index(total.argmin(), total.shape)
        if total[row, column] < math.inf:
            return np.array([left + column, top + row], float)
        reach *= 2


def svg_path(polygons: Sequence[NDArray[np.float64]]) -> str:
    return "".join(
        "M" + " ".join(f"{x:g},{y:g}" for x, y in np.round(polygon, 1).tolist()) + "Z" for polygon in polygons
    )


def shaded_polygons(mask_png: bytes, size: tuple[int, int]) -> list[NDArray[np.float64]]:
    """The borders of a mask's white parts and of their holes, on a photo that is scaled to a width of 1000."""
    mask = np.asarray(cv2.imdecode(np.frombuffer(mask_png, np.uint8), cv2.IMREAD_GRAYSCALE))
    mask = cv2.resize(mask, (SHADING_SIDE_PX, SHADING_SIDE_PX), interpolation=cv2.INTER_NEAREST_EXACT)
    borders, _ = cv2.findContours((mask > 127).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    scale = np.divide(size, size[0]) * 1000 / (SHADING_SIDE_PX - 1)
    return [cv2.approxPolyDP(border, 1, closed=True)[:, 0].astype(float) * scale for border in borders]

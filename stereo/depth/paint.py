"""Finding plain paint in an image, and which of the edges around it are its own.

An edge lies at the depth of the nearer of the two surfaces that meet there, so the outline of a plain region may belong
to something far in front. What the paint surrounds is different: a label or a bolt doesn't float, so it is on it.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stereo.support.compiling import kernel
from stereo.support.errors import InputError

Bytes = NDArray[np.uint8]
Labels = NDArray[np.int32]

# Larger images are shrunk to about this many pixels, so that what counts as plain or thin doesn't depend on the sensor.
_WORKING_AREA_PX = 640 * 480
# Paint changes across three pixels by no more than this, for noise, plus a share of its level, for soft shadows.
_NOISE_LEVELS = 3
_SHADING_SHARE = 0.03
# Outside these levels an edge wouldn't show. The upper one also rules out most skies.
_BLACK, _BURNT_OUT = 30, 250
# A dark photo is brightened until its highlights reach this.
_HIGHLIGHT_LEVEL = 200
_LEAST_CELLS = 10
# From the last plain cell to the middle of the edge beside it, and to where a matcher may spread that edge's depth.
_EDGE_CELLS, _SPREAD_CELLS = 3, 7
# Regions are one coat if they are this alike in colour, across something this thin, on this share of the crossings.
_ALIKE_SHARE, _THIN_CELLS, _CROSSINGS_SHARE = 0.12, 20, 0.3
# Regions grow towards an edge by this many pixels, while their colour stays within this many levels.
_GROWTH_PX, _GROWTH_LEVELS = 8, 10

OUTLINE, OPEN = -1, 0
"""What `Paint.marks` holds near a region's outline, and far from any edge."""


class Paint(NamedTuple):
    """The plain regions of an image, numbered from 1.

    Attributes:
        pixels: Each pixel's region, or 0.
        cell_px: The side of the square cells of `regions` and `marks`.
        regions: Each cell's region, the edges beside it included, or 0.
        marks: The number of the surrounded thing that a cell is near, else `OUTLINE` or `OPEN`.
        coats: For each region, a number that it shares with like regions from which only a cable or a seam parts it.
    """

    pixels: Labels
    cell_px: int
    regions: Labels
    marks: Labels
    coats: Labels


def find_paint(rgb: Bytes, valid: NDArray[np.bool_]) -> Paint:
    """Find the plain regions among the `valid` pixels of an image."""
    height, width = valid.shape
    shrink = max(round(np.sqrt(valid.size / _WORKING_AREA_PX)), 1)
    cell_px = 2 * shrink
    if min(height, width) < cell_px:
        raise InputError(f"An image of {width}x{height} pixels is too small to show a plane.")
    whole = np.s_[: height - height % cell_px, : width - width % cell_px]
    small = cv2.resize(rgb[whole], None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    gain = max(_HIGHLIGHT_LEVEL / max(float(np.percentile(small[::8, ::8], 99)), 1), 1)
    smooth = np.asarray(cv2.GaussianBlur(small, (5, 5), 0), np.uint8)
    change = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    plain = _plain_cells(smooth, change, gain) & valid[whole][shrink::cell_px, shrink::cell_px]

    count, found = cv2.connectedComponents(plain.view(np.uint8), connectivity=4)
    is_large = (np.bincount(found.ravel()) >= _LEAST_CELLS) & (np.arange(count) > 0)
    cores = np.asarray((np.cumsum(is_large) * is_large).take(found), np.int32)
    regions = _spread(cores, np.zeros_like(cores), _EDGE_CELLS)
    count, things = cv2.connectedComponents((cores == 0).view(np.uint8), connectivity=8)
    beside_outline, beside_mark = (_spread(rim, regions, _SPREAD_CELLS) for rim in _rims(cores, things, count))
    marks = np.where(beside_outline, np.int32(OUTLINE), beside_mark)

    pixels = _grow(cores, cell_px, np.ascontiguousarray(rgb), _GROWTH_PX * shrink, int(_GROWTH_LEVELS / gain))
    pixels *= valid
    return Paint(pixels, cell_px, regions, marks, _coats(cores, smooth[::2, ::2]))


@kernel
def _plain_cells(smooth: Bytes, change: Bytes, gain: float) -> NDArray[np.bool_]:
    plain = np.ones((len(smooth) // 2, smooth.shape[1] // 2), np.bool_)
    limits = np.full(256, -1)
    for level in range(int(_BLACK / gain), _BURNT_OUT):
        limits[level] = _NOISE_LEVELS / gain + _SHADING_SHARE * level
    for y in range(len(smooth)):
        for x in range(smooth.shape[1]):
            level = max(smooth[y, x, 0], smooth[y, x, 1], smooth[y, x, 2])
            plain[y >> 1, x >> 1] &= max(change[y, x, 0], change[y, x, 1], change[y, x, 2]) <= limits[level]
    return plain


@kernel
def _spread(seeds: Labels, zones: Labels, reach: int) -> Labels:
    """Give each 0 the nearest seed within `reach` that lies in the same zone."""
    height, width = seeds.shape
    found, away = seeds.copy(), np.where(seeds > 0, np.int8(0), np.int8(reach + 1))
    for step in (1, -1):
        for y in range(1, height - 1) if step > 0 else range(height - 2, 0, -1):
            for x in range(1, width - 1) if step > 0 else range(width - 2, 0, -1):
                if away[y, x] > 1:
                    for v, u in ((y, x - step), (y - step, x), (y - step, x - 1), (y - step, x + 1)):
                        if away[v, u] + 1 < away[y, x] and zones[v, u] == zones[y, x]:
                            away[y, x], found[y, x] = away[v, u] + 1, found[v, u]
    return found


@kernel
def _rims(cores: Labels, things: Labels, count: int) -> tuple[Labels, Labels]:
    """Number the plain cells that touch their region's outline, and those that touch a thing which it surrounds."""
    height, width = cores.shape
    surrounded_by = np.full(count, -1)
    for y in range(height):
        for x in range(width):
            if y == 0 or x == 0 or y == height - 1 or x == width - 1:
                surrounded_by[things[y, x]] = 0
            elif surrounded_by[things[y, x]] < 0:
                surrounded_by[things[y, x]] = cores[y - 1, x]
    outline, marks = np.zeros_like(cores), np.zeros_like(cores)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            if cores[y, x]:
                for thing in (things[y - 1, x], things[y + 1, x], things[y, x - 1], things[y, x + 1]):
                    if thing:
                        (marks if surrounded_by[thing] == cores[y, x] else outline)[y, x] = thing
    return outline, marks


def _coats(cores: Labels, colours: Bytes) -> Labels:
    count = int(cores.max()) + 1
    turned = cores.T, colours.transpose(1, 0, 2)
    *ends, votes = np.vstack([_crossings(cores[::2], colours[::2]), _crossings(turned[0][::2], turned[1][::2])]).T
    links = coo_array((votes - _CROSSINGS_SHARE, np.sort(ends, axis=0)), (count, count)).tocsr()
    # One vote to spare takes two crossings at least.
    return np.asarray(connected_components(links > 1, directed=False)[1], np.int32)


@kernel
def _crossings(cores: Labels, colours: Bytes) -> Labels:
    """List where a row passes from one region to another over something thin: both, and 1 if they look alike."""
    found, count = np.empty((cores.size // 2, 3), np.int32), 0
    for y in range(len(cores)):
        last = -1
        for x in range(cores.shape[1]):
            if not cores[y, x]:
                continue
            if last >= 0 and x - last <= _THIN_CELLS and cores[y, last] != cores[y, x]:
                alike = True
                for channel in range(3):
                    one, other = colours[y, last, channel], colours[y, x, channel]
                    alike &= min(one, other) + 1 >= (1 - _ALIKE_SHARE) * max(one, other)
                found[count, 0], found[count, 1], found[count, 2] = cores[y, last], cores[y, x], alike
                count += 1
            last = x
    return found[:count]


@kernel
def _grow(cores: Labels, cell_px: int, rgb: Bytes, steps: int, tolerance: int) -> Labels:
    """Give the regions at full size, grown over the paint beside their edges."""
    height, width = rgb.shape[:2]
    pixels = np.zeros((height, width), np.int32)
    for y in range(len(cores) * cell_px):
        row, cells = pixels[y], cores[y // cell_px]
        for cell in range(len(cells)):
            for x in range(cell * cell_px, (cell + 1) * cell_px):
                row[x] = cells[cell]
    queue, end = np.empty((height * width, 4), np.int32), 0  # a pixel, and that from which it grew
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            if pixels[y, x] and not min(pixels[y - 1, x], pixels[y + 1, x], pixels[y, x - 1], pixels[y, x + 1]):
                queue[end] = y, x, y, x
                end += 1
    start = 0
    for _ in range(steps):
        front, start = queue[start:end], end
        for index in range(len(front)):
            y, x, root_y, root_x = front[index, 0], front[index, 1], front[index, 2], front[index, 3]
            for down, right in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                v, u = y + down, x + right
                if 0 <= v < height and 0 <= u < width and not pixels[v, u]:
                    is_alike = True
                    for channel in range(3):
                        one, other = rgb[v, u, channel], rgb[root_y, root_x, channel]
                        is_alike &= max(one, other) - min(one, other) <= tolerance
                    if is_alike:
                        pixels[v, u], queue[end, 0], queue[end, 1] = pixels[y, x], v, u
                        queue[end, 2], queue[end, 3] = root_y, root_x
                        end += 1
    return pixels

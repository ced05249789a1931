"""The centre line of a slender shape, with its branches."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from stereo.geometry.arrays import Floats

# Smoothing by this much takes out the staircase of pixels, which would add up to 8% to a length.
_SMOOTHING_PX = 1.5
# A branch reaches this many of its trunk's widths from the trunk's centre. A shorter one is a bump in the edge.
_BRANCH_WIDTHS = 1.5
# A width is averaged along this many widths of the line, and some pixels more, so that no one pixel sets it.
_STRETCH_WIDTHS, _STRETCH_PX = 2, 9


def length_and_width(
    mask: NDArray[np.uint8], areas: Floats, on_plane: Callable[[Floats], Floats]
) -> tuple[float, float]:
    """The length of a mask's centre line from tip to tip, with all branches, and its greatest width across that.

    Args:
        areas: Of each of the mask's pixels, row by row.
        on_plane: Lays (N, 2) pixels on the plane in which to measure.
    """
    padded = np.pad(mask, 1)
    radii = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    skeleton = cv2.ximgproc.thinning(255 * padded, thinningType=cv2.ximgproc.THINNING_GUOHALL)[1:-1, 1:-1]
    lines = [on_plane(path) for path in _paths(skeleton, radii)]
    if not lines:
        return 0.0, 0.0
    steps = [np.linalg.norm(np.gradient(line, axis=0), axis=1) for line in lines]
    # Each pixel belongs to the nearest point of a line, so a width is the area there over the length.
    nearest = KDTree(np.vstack(lines)).query(on_plane(np.argwhere(mask)[:, ::-1].astype(float)))[1]
    bounds = np.cumsum([len(line) for line in lines])
    shares = np.split(np.bincount(nearest, areas, bounds[-1]), bounds[:-1])
    stretch = round(_STRETCH_PX + _STRETCH_WIDTHS * len(areas) / bounds[-1])
    widths = [
        uniform_filter1d(share[1:-1], stretch) / uniform_filter1d(step[1:-1], stretch)  # An end gathers all beyond it.
        for share, step in zip(shares, steps, strict=True)
    ]
    length = sum(np.linalg.norm(np.diff(line, axis=0), axis=1).sum() for line in lines)
    return float(length), float(max(width.max(initial=0) for width in widths))


def _paths(skeleton: cv2.typing.MatLike, radii: cv2.typing.MatLike) -> Iterator[Floats]:
    """Cover each piece of a skeleton with its longest path, and then with the longest branch that is left."""
    pixels = np.argwhere(skeleton)[:, ::-1]
    pieces = cv2.connectedComponents(skeleton)[1][pixels[:, 1], pixels[:, 0]]
    for piece in np.split(pixels[np.argsort(pieces)], np.cumsum(np.bincount(pieces))[1:-1]):
        if len(piece) < 2:
            continue
        tree, radius = KDTree(piece), radii[piece[:, 1], piece[:, 0]]
        graph = csr_array(tree.sparse_distance_matrix(tree, 1.5, output_type="coo_matrix"))
        taken = [int(dijkstra(graph, indices=0).argmax())]
        while True:
            distances, before, roots = dijkstra(graph, indices=taken, min_only=True, return_predecessors=True)
            beyond = distances + radius - 2 * _BRANCH_WIDTHS * radius[roots] * (len(taken) > 1)
            path = [int(np.where(distances > 0, beyond, 0).argmax())]
            if distances[path[0]] == 0:
                break
            while before[path[-1]] >= 0:
                path.append(before[path[-1]])
            tips = radius[path[0]] - 0.5, (radius[path[-1]] - 0.5) * (len(taken) == 1)
            yield _smoothed(piece[path].astype(float), tips)
            taken += path[:-1]


def _smoothed(path: Floats, tips_px: tuple[float, float]) -> Floats:
    """Smooth a path, and carry its ends on to the shape's tips, which a skeleton stops short of."""
    margin = int(4 * _SMOOTHING_PX)
    longer = np.pad(path, ((margin, margin), (0, 0)), mode="reflect", reflect_type="odd")
    line = gaussian_filter1d(longer, _SMOOTHING_PX, axis=0)[margin:-margin]
    for tip_px in tips_px:
        outward = line[0] - line[min(margin, len(line) - 1)]
        reach = np.linspace(tip_px, 0, int(np.ceil(tip_px)), endpoint=False)[:, None] / np.linalg.norm(outward)
        line = np.vstack([line[0] + reach * outward, line])[::-1]
    return np.asarray(line)

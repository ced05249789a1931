"""Which views are usable, which are the most varied, and which repeat a pose."""

import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats
from stereo.support.compiling import njit

MIN_CORNERS = 6
# As a share of the board's distance: about a degree.
_SAME_POSE = 0.015


def showing_a_plane(sightings: Floats, points: Floats) -> NDArray[np.bool_]:
    """Tell which images fix a homography: enough corners, and more than one of them off any line.

    Args:
        sightings: (..., N, 2) pixels or (..., N, 3) rays, NaN where unseen.
    """
    seen = ~np.isnan(sightings[..., 0])
    usable = np.asarray(seen.all(axis=-1))
    partial = ~usable & (seen.sum(axis=-1) >= MIN_CORNERS)
    plane = np.column_stack([points[:, :2] / np.abs(points).max(), np.ones(len(points))])
    moments = (seen[partial][:, None] * plane.T) @ plane
    # A corner's leverage is 1 exactly when the others lie on a line.
    leverage = np.sum(plane @ np.linalg.inv(moments + 1e-9 * np.eye(3)) * plane, axis=-1)
    usable[partial] = (np.linalg.det(moments) > 1e-9) & ((leverage * seen[partial]).max(axis=-1, initial=0) < 0.99)
    return usable


def most_varied(pixels: Floats, count: int) -> NDArray[np.intp]:
    """Pick up to `count` of (views, N, 2) images, each as unlike the earlier picks as can be in place and outline."""
    spots = pixels[..., 0] + 1j * pixels[..., 1]
    seen = ~np.isnan(spots)
    corners = seen.sum(axis=1)
    centres = np.sum(spots, axis=1, where=seen) / np.maximum(corners, 1)
    offsets = np.where(seen, spots - centres[:, None], 0)
    sizes = np.sqrt(np.sum(offsets.real**2 + offsets.imag**2, axis=1) / np.maximum(corners, 1))
    stretches = np.sum(offsets**2, axis=1) / np.maximum(corners * sizes, 1e-9)
    features = np.column_stack([centres, 3 * sizes, 3 * stretches])
    novelty = np.where(corners >= np.median(corners[corners > 0]) / 3, np.inf, -1.0)
    picks = [int(corners.argmax())]
    for _ in range(min(count, int((novelty > 0).sum())) - 1):
        novelty = np.minimum(novelty, np.abs(features - features[picks[-1]]).sum(axis=1))
        novelty[picks[-1]] = -1.0
        picks.append(int(novelty.argmax()))
    return np.array(picks)


def pose_groups(rig_from_board: Floats, distances_m: Floats, board_radius_m: float) -> NDArray[np.intp]:
    """Number the distinct poses from 0, giving repeats one number, whichever way round their corners were counted."""
    normals = rig_from_board[:, :3, 2]
    features = np.hstack([rig_from_board[:, :3, 3], normals * board_radius_m])
    return _group(features, _SAME_POSE * distances_m)


@njit(cache=True)
def _group(features: Floats, radii: Floats) -> NDArray[np.intp]:
    """Join each view to its nearest earlier one, unless a slow video has carried that group far from its start."""
    groups, leaders = np.empty(len(features), np.intp), np.empty(len(features), np.intp)
    count = 0
    for view in range(len(features)):
        nearest, least = -1, radii[view] ** 2
        for earlier in range(view):
            gap = _squared_gap(features, view, earlier)
            if gap < least:
                nearest, least = earlier, gap
        drift = _squared_gap(features, view, leaders[groups[nearest]]) if nearest >= 0 else np.inf
        if drift < (3 * radii[view]) ** 2:
            groups[view] = groups[nearest]
        else:
            groups[view], leaders[count] = count, view
            count += 1
    return groups


@njit(cache=True, forceinline=True)
def _squared_gap(features: Floats, view: int, other: int) -> float:
    total = 0.0
    for axis in range(6):
        total += (features[view, axis] - features[other, axis]) ** 2
    return total

"""One cloud from many views."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stereo.depth import PointCloud
from stereo.formats.images import to_rgb8
from stereo.geometry import Pose
from stereo.geometry.arrays import Floats
from stereo.mapping.keyframes import Keyframe
from stereo.support.compiling import kernel
from stereo.support.errors import InputError

_NEIGHBOURS = 6
_SAME_SURFACE_PX, _SAME_SURFACE_SHARE = 0.7, 0.01  # of parallax; the share allows for a calibration's error
_CELL_BITS = 21  # for each axis, in one integer


def fuse(views: Sequence[Keyframe], poses: Sequence[Pose], cell_m: float | None = None) -> PointCloud:
    """Average the views' points into one for each cell. A point that other views mostly see through is dropped.

    Args:
        poses: Each view's `origin_from_rig`.
        cell_m: By default, what one and a half pixels of a keyframe cover at the usual distance.
    """
    if cell_m is not None and not 0 < cell_m < np.inf:
        raise InputError(f"A cell must have a length above 0, not {cell_m} m.")
    usual_px = [np.median(view.corners[:, 2]) / view.baseline_m for view in views if len(view.corners)]
    cell_m = cell_m or (1.5 / float(np.median(usual_px)) if usual_px else 0.002)
    tables = [(np.empty(0, np.int64), np.empty((0, 7), np.float32))]
    for view, pose, others in zip(views, poses, neighbours(views, poses, _NEIGHBOURS), strict=True):
        rows, columns = np.nonzero(view.parallax_px > 0)
        seen = np.column_stack([columns, rows, view.parallax_px[rows, columns]])
        votes, sums, counts = np.zeros(len(seen), np.int32), seen[:, 2].copy(), np.ones(len(seen))
        for other in others:
            matrix = view.transfer_to(views[other], poses[other].inverse() @ pose)
            _consult(seen, matrix, np.linalg.inv(matrix), views[other].parallax_px, votes, sums, counts)
        seen[:, 2], kept = sums / counts, votes >= 0
        points = (pose @ view.camera.camera_from_rig.inverse()).apply(view.points_in_camera(seen[kept]))
        values = np.column_stack([points, to_rgb8(view.image)[rows[kept], columns[kept]], np.ones(len(points))])
        cells = np.floor(points / cell_m).astype(np.int64) + 2 ** (_CELL_BITS - 1)
        inside = ((cells >= 0) & (cells < 2**_CELL_BITS)).all(axis=1)
        tables.append(_sum_by_cell(cells[inside] @ (1 << _CELL_BITS * np.arange(3)), values[inside]))
    _, totals = _sum_by_cell(*(np.concatenate(column) for column in zip(*tables, strict=True)))
    means = totals[:, :6] / totals[:, 6:]
    return PointCloud(means[:, :3], np.rint(means[:, 3:]).astype(np.uint8))


def neighbours(views: Sequence[Keyframe], poses: Sequence[Pose], count: int) -> list[list[int]]:
    """Give for each view the others that overlap it and look at the nearest spot, nearest first."""
    spots = np.zeros((len(views), 3))
    for index, (view, pose) in enumerate(zip(views, poses, strict=True)):
        spot = np.median(view.points_in_camera(view.corners), axis=0) if len(view.corners) else np.zeros(3)
        spots[index] = (pose @ view.camera.camera_from_rig.inverse()).apply(spot)
    found = []
    for own, (view, pose) in enumerate(zip(views, poses, strict=True)):
        nearest = np.argsort(np.linalg.norm(spots - spots[own], axis=1))[: count + 1].tolist()
        found.append([i for i in nearest if i != own and view.overlap(views[i], poses[i].inverse() @ pose) > 0.2])
    return found


def _sum_by_cell(cells: NDArray[np.int64], values: NDArray) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    distinct, places = np.unique(cells, return_inverse=True)
    return distinct, np.column_stack([np.bincount(places, column) for column in values.T]).astype(np.float32)


@kernel
def _consult(
    seen: Floats, there: Floats, back: Floats, other_px: Floats, votes: NDArray[np.int32], sums: Floats, counts: Floats
) -> None:
    """Let another view confirm each point and add its own measure of it, or vote against one that it sees through."""
    at = np.empty(4)
    for index in range(len(seen)):
        for axis in range(4):
            at[axis] = there[axis, 3]
            for term in range(3):
                at[axis] += there[axis, term] * seen[index, term]
        x, y, expected = at[0] / at[3], at[1] / at[3], at[2] / at[3]
        if not (expected > 0 and 0 <= x < other_px.shape[1] - 1 and 0 <= y < other_px.shape[0] - 1):
            continue
        found = other_px[round(y), round(x)]
        if abs(found - expected) < _SAME_SURFACE_PX + _SAME_SURFACE_SHARE * expected:
            votes[index] += 1
            scale = back[3, 0] * x + back[3, 1] * y + back[3, 2] * found + back[3, 3]
            sums[index] += (back[2, 0] * x + back[2, 1] * y + back[2, 2] * found + back[2, 3]) / scale
            counts[index] += 1
        elif found < expected:
            votes[index] -= 1

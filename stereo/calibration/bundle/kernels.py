"""The loops over every observation and view: residuals, and the normal equations from analytic Jacobians."""

import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats
from stereo.geometry.lens import lens_jacobian, project_point
from stereo.geometry.lens_models import EQUIDISTANT, LENS_PARAMETERS
from stereo.support.compiling import fused_inlined, fused_kernel, njit

_BEHIND_PX = 1e6
_VECTOR = 8
_Four = tuple[float, float, float, float]


@fused_inlined
def _move(pose: Floats, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3],
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3],
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3],
    )


@fused_inlined
def _write_pose_columns(
    jacobian: Floats, row: int, first: int, point: tuple[float, float, float], slope: tuple[float, float, float]
) -> None:
    """Write the derivatives by a small turn and a shift of the point's frame, given `slope` by the point itself."""
    jacobian[first, row] = point[1] * slope[2] - point[2] * slope[1]
    jacobian[first + 1, row] = point[2] * slope[0] - point[0] * slope[2]
    jacobian[first + 2, row] = point[0] * slope[1] - point[1] * slope[0]
    jacobian[first + 3, row], jacobian[first + 4, row], jacobian[first + 5, row] = slope


@fused_kernel
def residuals_px(intrinsics: Floats, camera_from_board: Floats, points: Floats, pixels: Floats) -> Floats:
    """Give projected minus observed pixels, (cameras, views, points, 2); NaN where unseen."""
    residuals = np.empty_like(pixels)
    for camera in range(pixels.shape[0]):
        lens = intrinsics[camera]
        for view in range(pixels.shape[1]):
            pose, seen, out = camera_from_board[camera, view], pixels[camera, view], residuals[camera, view]
            for point in range(len(points)):
                x, y, z = _move(pose, points[point, 0], points[point, 1], points[point, 2])
                u, v = project_point(lens, x, y, z)[:2] if z > 0 or lens[EQUIDISTANT] else (_BEHIND_PX, _BEHIND_PX)
                out[point, 0], out[point, 1] = u - seen[point, 0], v - seen[point, 1]
    return residuals


@fused_kernel
def accumulate(
    intrinsics: Floats,
    camera_from_board: Floats,
    points: Floats,
    modes: Floats,
    residuals: Floats,
    weights: Floats,
    slots: NDArray[np.intp],
    columns: NDArray[np.intp],
    folds: NDArray[np.intp],
    own: Floats,
    coupling: Floats,
    shared: Floats,
) -> None:
    """Add each image's [J r]ᵀ·W·[J r] into `own`, `coupling` and `shared`, the blocks of `NormalEquations`.

    An image's Jacobian has columns for the board's pose, the camera's pose, the lens's `slots`, the shape's `modes`
    (points, 3, K) and the residual. `columns` says where each after the board's pose goes, or -1 if it is fixed.
    """
    first_mode = 12 + len(slots)
    width = first_mode + modes.shape[2] + 1
    padded_width = -(-width // 4) * 4
    # Stored column by column, with zeros up to whole tiles and vectors.
    jacobian = np.zeros((padded_width, 2 * len(points) + _VECTOR))
    gram = np.empty((padded_width, padded_width))
    by_lens = np.empty(LENS_PARAMETERS)
    for camera in range(weights.shape[0]):
        lens, column_of = intrinsics[camera], columns[camera]
        for view in range(weights.shape[1]):
            pose = camera_from_board[camera, view]
            row = 0
            for point in range(len(points)):
                if weights[camera, view, point] == 0:
                    continue
                scale = np.sqrt(weights[camera, view, point])
                on_board = points[point, 0], points[point, 1], points[point, 2]
                in_camera = _move(pose, *on_board)
                projected, lens_rows = project_point(lens, *in_camera), lens_jacobian(lens, *in_camera)
                for axis in range(2):
                    dx, dy, dz = projected[2:5] if axis == 0 else projected[5:8]
                    dx, dy, dz = dx * scale, dy * scale, dz * scale
                    bx = dx * pose[0, 0] + dy * pose[1, 0] + dz * pose[2, 0]
                    by = dx * pose[0, 1] + dy * pose[1, 1] + dz * pose[2, 1]
                    bz = dx * pose[0, 2] + dy * pose[1, 2] + dz * pose[2, 2]
                    _write_pose_columns(jacobian, row, 0, on_board, (bx, by, bz))
                    _write_pose_columns(jacobian, row, 6, in_camera, (dx, dy, dz))
                    lens_row = lens_rows[0] if axis == 0 else lens_rows[1]
                    for slot in range(LENS_PARAMETERS):
                        by_lens[slot] = lens_row[slot]
                    for index in range(len(slots)):
                        jacobian[12 + index, row] = by_lens[slots[index]] * scale
                    for mode in range(modes.shape[2]):
                        along = bx * modes[point, 0, mode] + by * modes[point, 1, mode] + bz * modes[point, 2, mode]
                        jacobian[first_mode + mode, row] = along
                    jacobian[width - 1, row] = residuals[camera, view, point, axis] * scale
                    row += 1
            if row:
                rows = -(-row // _VECTOR) * _VECTOR
                for column in range(width):
                    for unused in range(row, rows):
                        jacobian[column, unused] = 0.0
                _multiply_out(jacobian, rows, gram)
                _scatter(gram, column_of, own[view], coupling[view], shared[folds[view]])


@njit(cache=True, fastmath={"contract", "reassoc", "nsz"})
def _multiply_out(jacobian: Floats, rows: int, gram: Floats) -> None:
    """Compute JᵀJ in 4x4 tiles of one triangle, which at these sizes is twice as fast as BLAS."""
    for i in range(0, len(gram), 4):
        for j in range(i, len(gram), 4):
            first = second = third = fourth = (0.0, 0.0, 0.0, 0.0)
            for row in range(rows):
                across = jacobian[j, row], jacobian[j + 1, row], jacobian[j + 2, row], jacobian[j + 3, row]
                first = _add_scaled(first, jacobian[i, row], across)
                second = _add_scaled(second, jacobian[i + 1, row], across)
                third = _add_scaled(third, jacobian[i + 2, row], across)
                fourth = _add_scaled(fourth, jacobian[i + 3, row], across)
            for k in range(4):
                gram[i, j + k] = gram[j + k, i] = first[k]
                gram[i + 1, j + k] = gram[j + k, i + 1] = second[k]
                gram[i + 2, j + k] = gram[j + k, i + 2] = third[k]
                gram[i + 3, j + k] = gram[j + k, i + 3] = fourth[k]


@njit(cache=True, forceinline=True, fastmath={"contract", "reassoc", "nsz"})
def _add_scaled(sums: _Four, scale: float, terms: _Four) -> _Four:
    return (
        sums[0] + scale * terms[0],
        sums[1] + scale * terms[1],
        sums[2] + scale * terms[2],
        sums[3] + scale * terms[3],
    )


@fused_inlined
def _scatter(gram: Floats, column_of: NDArray[np.intp], own: Floats, coupling: Floats, shared: Floats) -> None:
    for row in range(6):
        for column in range(6):
            own[row, column] += gram[row, column]
    for index, column in enumerate(column_of):
        if column < 0:
            continue
        for row in range(6):
            coupling[row, column] += gram[6 + index, row]
        for other, other_column in enumerate(column_of):
            if other_column >= 0:
                shared[column, other_column] += gram[6 + index, 6 + other]


@fused_kernel
def eliminate_poses(own: Floats, coupling: Floats, damping: float) -> Floats:
    """Solve each view's positive definite (6, 6) block, damped, for its (6, G) coupling."""
    solved, block = coupling.copy(), np.empty((6, 6))
    for view in range(len(own)):
        sides = solved[view]
        for row in range(6):
            for column in range(6):
                block[row, column] = own[view, row, column]
            # The small terms keep a pose still where nothing holds it: an unseen view, or the turn of a lone point.
            block[row, row] = block[row, row] * (1 + damping + 1e-13) + 1e-20
        for pivot in range(6):
            for row in range(6):
                if row != pivot:
                    factor = block[row, pivot] / block[pivot, pivot]
                    for column in range(pivot, 6):
                        block[row, column] -= factor * block[pivot, column]
                    for column in range(sides.shape[1]):
                        sides[row, column] -= factor * sides[pivot, column]
        for row in range(6):
            for column in range(sides.shape[1]):
                sides[row, column] /= block[row, row]
    return solved

"""The kernel behind `triangulate`. It works on blocks of points, in loops simple enough for LLVM to vectorise.

A pixel becomes three planes through its camera, u, v and w, such that a point p misses it by (u·p, v·p) / (w·p)
pixels. They hold the lens's distortion as it is at that pixel, so the solver needs to know nothing more of lenses.
"""

from typing import Any

import numpy as np
from numba.np.unsafe import ndarray
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats
from stereo.geometry.lens import distort, project_point, unproject_pixel
from stereo.geometry.lens_models import CX, CY, EQUIDISTANT, FIELD, FX, FY, SKEW
from stereo.support.compiling import fused_inlined, kernel, njit

_as_tuple: Any = ndarray.to_fixed_tuple
_stage = njit(error_model="numpy", fastmath={"contract"})

# Tables are flat, with rows of this many points, so that the compiler can see that rows don't overlap.
_BLOCK = 128
_U, _V, _W = 0, 4, 8
_PLANE_ROWS = 12
# A solution's rows: the point, then the normal equations, then their by-products.
_X, _Y, _Z, _XX, _XY, _XZ, _YY, _YZ, _ZZ, _RIGHT_X, _RIGHT_Y, _RIGHT_Z, _SQUARES, _WORST, _GAIN = range(15)
_SOLUTION_ROWS = 15
_ACROSS, _DOWN, _A, _B, _STEP = range(5)

_LENS_SLOTS = FIELD + 1
_NEWTON_STEPS = 3
_NEWTON_SETTLED = 1e-10
_MAX_REFINEMENTS = 20
# A refinement that moves the pixels less than this leaves about its square, over the focal length.
_SETTLED_PX = 0.3
# The determinant of the normal equations, over their size, at which rays count as parallel.
_PARALLEL = 1e-14

Triple = tuple[float, float, float]


@kernel
def intersect(
    lenses: Floats,
    poses: Floats,
    pixels: Floats,
    points: Floats,
    squares: Floats,
    worst: Floats,
    seen: NDArray[np.bool_],
) -> None:
    """Fill in each point, the sum and the greatest of its squared misses (infinite if it has none), and who saw it."""
    planes, scratch = np.zeros((len(lenses), _PLANE_ROWS * _BLOCK)), np.zeros(5 * _BLOCK)
    solution = np.zeros(_SOLUTION_ROWS * _BLOCK)
    for start in range(0, len(points), _BLOCK):
        count = min(_BLOCK, len(points) - start)
        for view in range(len(lenses)):
            _find_planes(
                lenses[view], poses[view], pixels[view, start:], count, scratch, planes[view], seen[view, start:]
            )
        solution[:] = 0
        for refinement in range(_MAX_REFINEMENTS):
            solution[_XX * _BLOCK :] = 0
            for view in range(len(lenses)):
                _add_view(planes[view], refinement > 0, solution)
            if _step(solution, count) == 0 and refinement > 0:
                break
        for at in range(count):
            found = solution[_GAIN * _BLOCK + at] < _SETTLED_PX**2 and solution[_WORST * _BLOCK + at] < np.inf
            for axis in range(3):
                points[start + at, axis] = solution[(_X + axis) * _BLOCK + at] if found else np.nan
            left_over = max(solution[_SQUARES * _BLOCK + at] - solution[_GAIN * _BLOCK + at], 0.0)
            squares[start + at], worst[start + at] = (
                (left_over, solution[_WORST * _BLOCK + at]) if found else (np.inf, np.inf)
            )


@fused_inlined
def _put_plane(planes: Floats, row: int, at: int, pose: tuple[float, ...], normal: tuple[float, ...]) -> None:
    """Store, in the rig's frame, a plane through the camera."""
    for column in range(4):
        planes[(row + column) * _BLOCK + at] = (
            normal[0] * pose[column] + normal[1] * pose[4 + column] + normal[2] * pose[8 + column]
        )


@_stage
def _find_planes(
    lens: Floats, matrix: Floats, pixels: Floats, count: int, scratch: Floats, planes: Floats, seen: NDArray[np.bool_]
) -> None:
    # Tuples stay in registers, where arrays would be read again for every point.
    pose = _as_tuple(matrix, 12)
    terms = _as_tuple(lens, _LENS_SLOTS)
    for at in range(count):
        down = (pixels[at, 1] - terms[CY]) * (1 / terms[FY])
        across = (pixels[at, 0] - terms[CX] - terms[SKEW] * down) * (1 / terms[FX])
        scratch[_ACROSS * _BLOCK + at] = scratch[_A * _BLOCK + at] = across
        scratch[_DOWN * _BLOCK + at] = scratch[_B * _BLOCK + at] = down
    for _ in range(_NEWTON_STEPS):
        for at in range(_BLOCK):
            a, b = scratch[_A * _BLOCK + at], scratch[_B * _BLOCK + at]
            across, down, aa, ab, bb = distort(terms, a, b)
            across, down = scratch[_ACROSS * _BLOCK + at] - across, scratch[_DOWN * _BLOCK + at] - down
            scale = 1 / (aa * bb - ab * ab)
            step_a, step_b = (bb * across - ab * down) * scale, (aa * down - ab * across) * scale
            scratch[_A * _BLOCK + at], scratch[_B * _BLOCK + at] = a + step_a, b + step_b
            scratch[_STEP * _BLOCK + at] = step_a * step_a + step_b * step_b
    for at in range(_BLOCK):
        a, b = scratch[_A * _BLOCK + at], scratch[_B * _BLOCK + at]
        aa, ab, bb = distort(terms, a, b)[2:]
        u_a, u_b = terms[FX] * aa + terms[SKEW] * ab, terms[FX] * ab + terms[SKEW] * bb
        v_a, v_b = terms[FY] * ab, terms[FY] * bb
        _put_plane(planes, _U, at, pose, (u_a, u_b, -u_a * a - u_b * b))
        _put_plane(planes, _V, at, pose, (v_a, v_b, -v_a * a - v_b * b))
        _put_plane(planes, _W, at, pose, (0.0, 0.0, 1.0))

    # Fisheyes, strong distortion and missing pixels need the lens's careful inverse.
    for at in range(count):
        a, b = scratch[_A * _BLOCK + at], scratch[_B * _BLOCK + at]
        seen[at] = (
            terms[EQUIDISTANT] == 0 and scratch[_STEP * _BLOCK + at] < _NEWTON_SETTLED and a * a + b * b < terms[FIELD]
        )
        if not seen[at]:
            ray = unproject_pixel(terms, pixels[at, 0], pixels[at, 1])
            slopes, nothing = project_point(terms, *ray), (0.0, 0.0, 0.0)
            seen[at] = not np.isnan(ray[2])
            _put_plane(planes, _U, at, pose, slopes[2:5] if seen[at] else nothing)
            _put_plane(planes, _V, at, pose, slopes[5:] if seen[at] else nothing)
            _put_plane(planes, _W, at, pose, ray if seen[at] else nothing)


@fused_inlined
def _triple(table: Floats, row: int, at: int) -> Triple:
    return table[row * _BLOCK + at], table[(row + 1) * _BLOCK + at], table[(row + 2) * _BLOCK + at]


@fused_inlined
def _height(planes: Floats, row: int, at: int, point: Triple) -> float:
    x, y, z = _triple(planes, row, at)
    return x * point[0] + y * point[1] + z * point[2] + planes[(row + 3) * _BLOCK + at]


@fused_inlined
def _equation(planes: Floats, row: int, at: int, point: Triple, scale: float, bend: float) -> tuple[float, ...]:
    """Give a miss's derivatives by the point, and the miss."""
    miss, own, w = _height(planes, row, at, point) * scale, _triple(planes, row, at), _triple(planes, _W, at)
    pull = miss * bend
    return (own[0] - pull * w[0]) * scale, (own[1] - pull * w[1]) * scale, (own[2] - pull * w[2]) * scale, miss


@_stage
def _add_view(planes: Floats, in_pixels: bool, solution: Floats) -> None:
    """Add a view's two equations: the linear collinearity equations at first, and then its misses in pixels."""
    bend = 1.0 if in_pixels else 0.0
    for at in range(_BLOCK):
        point = _triple(solution, _X, at)
        ahead = _height(planes, _W, at, point) * bend
        scale = 1 / (ahead if ahead != 0 else 1.0)
        u, v = _equation(planes, _U, at, point, scale, bend), _equation(planes, _V, at, point, scale, bend)
        solution[_XX * _BLOCK + at] += u[0] * u[0] + v[0] * v[0]
        solution[_XY * _BLOCK + at] += u[0] * u[1] + v[0] * v[1]
        solution[_XZ * _BLOCK + at] += u[0] * u[2] + v[0] * v[2]
        solution[_YY * _BLOCK + at] += u[1] * u[1] + v[1] * v[1]
        solution[_YZ * _BLOCK + at] += u[1] * u[2] + v[1] * v[2]
        solution[_ZZ * _BLOCK + at] += u[2] * u[2] + v[2] * v[2]
        for axis in range(3):
            solution[(_RIGHT_X + axis) * _BLOCK + at] -= u[axis] * u[3] + v[axis] * v[3]
        squared = u[3] * u[3] + v[3] * v[3]
        solution[_SQUARES * _BLOCK + at] += squared
        solution[_WORST * _BLOCK + at] = max(solution[_WORST * _BLOCK + at], np.inf if ahead < 0 else squared)


@_stage
def _step(solution: Floats, count: int) -> int:
    """Solve the normal equations and move the points. Give the number that are still on their way."""
    moving = 0
    for at in range(_BLOCK):
        (xx, xy, xz), (yy, yz, zz), (x, y, z) = (
            _triple(solution, _XX, at),
            _triple(solution, _YY, at),
            _triple(solution, _RIGHT_X, at),
        )
        a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
        determinant, size = xx * a + xy * b + xz * c, xx + yy + zz
        scale = 1 / (determinant if determinant > _PARALLEL * size * size * size else np.nan)
        step = (a * x + b * y + c * z) * scale, (b * x + d * y + e * z) * scale, (c * x + e * y + f * z) * scale
        for axis in range(3):
            solution[(_X + axis) * _BLOCK + at] += step[axis]
        gain = solution[_GAIN * _BLOCK + at] = step[0] * x + step[1] * y + step[2] * z
        moving += (gain >= _SETTLED_PX**2) & (solution[_WORST * _BLOCK + at] < np.inf) & (at < count)
    return moving

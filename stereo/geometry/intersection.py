"""The kernel behind `triangulate`. It works on blocks of points, in loops simple enough for LLVM to vectorise.

A pixel becomes three planes through its camera, u, v and w, such that a point p misses it by (u·p, v·p) / (w·p)
pixels. They hold the lens's distortion as it is at that pixel, so the solver needs to know nothing more of lenses.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats
from stereo.geometry.lens import distort, in_registers, project_point, radial_factor, unproject_pixel
from stereo.geometry.lens_models import CX, CY, EQUIDISTANT, FIELD, FX, FY, SKEW
from stereo.support.compiling import UNCOUNTED, fused_inlined, njit

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, **UNCOUNTED}
_stage = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
_kernel = njit(cache=True, nogil=True, **_OPTIONS)

# The kernel takes the views as one array. Stacked in parts of this many points, they never leave the cache.
_POINTS_AT_ONCE = 8192
# Tables are flat, with rows of this many points, so that the compiler can see that rows don't overlap.
_BLOCK = 64
_CACHE_LINE_BYTES = 64
_U, _V, _W = 0, 4, 8
# A solution's rows: the point, then the normal equations, then their by-products.
_X, _Y, _Z, _XX, _XY, _XZ, _YY, _YZ, _ZZ, _RIGHT_X, _RIGHT_Y, _RIGHT_Z, _SQUARES, _WORST, _GAIN, _VIEWS = range(16)
_SOLUTION_ROWS = 16
# A view's rows: the distorted point, the ideal one, the distortion's Jacobian there, and the last step's square.
_ACROSS, _DOWN, _A, _B, _AA, _AB, _BB, _STEP = range(8)

_MAX_NEWTON_STEPS = 4
_NEWTON_SETTLED = 1e-10
_MAX_REFINEMENTS = 20
# A refinement that moves the pixels less than this leaves about its square, over the focal length.
_SETTLED_PX = 0.3
# The determinant of the normal equations, over their size, at which rays count as parallel.
_PARALLEL = 1e-14

Triple = tuple[float, float, float]


class Fit(NamedTuple):
    """N points.

    Attributes:
        points: (N, 3), NaN where there is none.
        error_px: (N,): the RMS of each one's misses, or NaN.
        missed: (N,): whether there is no point, or a view misses it by too much.
        seen: (views, N): whether the view has a ray.
    """

    points: Floats
    error_px: Floats
    missed: NDArray[np.bool_]
    seen: NDArray[np.bool_]


def intersect(lenses: Floats, poses: Floats, views: Sequence[Floats], max_error_px: float) -> Fit:
    """Intersect the rays of each view's (N, 2) pixels. A pose is a camera's matrix from the rig, flattened."""
    count = len(views[0])
    fit = Fit(np.empty((count, 3)), np.empty(count), np.empty(count, bool), np.empty((len(views), count), bool))
    tables = _aligned_tables(len(views) + 2)
    for first in range(0, count, _POINTS_AT_ONCE):
        pixels = np.array([view[first : first + _POINTS_AT_ONCE].ravel() for view in views])
        _intersect(lenses, poses, pixels, float(max_error_px), tables, first, fit.points.ravel(), *fit[1:])
    return fit


def _aligned_tables(count: int) -> Floats:
    """Start on a cache line, so that no vector lies across two."""
    size = count * _SOLUTION_ROWS * _BLOCK
    room = np.zeros(size + _CACHE_LINE_BYTES // 8)
    return room[-room.ctypes.data % _CACHE_LINE_BYTES // 8 :][:size].reshape(count, -1)


@_kernel
def _intersect(
    lenses: Floats,
    poses: Floats,
    all_pixels: Floats,
    max_error_px: float,
    tables: Floats,
    first: int,
    points: Floats,
    error_px: Floats,
    missed: NDArray[np.bool_],
    all_seen: NDArray[np.bool_],
) -> None:
    """Fill in a `Fit`'s arrays from point `first` on. Pixels and points are flat, so that their strides are known."""
    planes, ideal, solution, total = tables[:-2], tables[-2], tables[-1], all_pixels.shape[1] // 2
    for start in range(0, total, _BLOCK):
        count, to = min(_BLOCK, total - start), first + start
        _fill(solution, _X, _VIEWS, 0.0)
        _fill(solution, _VIEWS, _SOLUTION_ROWS, float(len(lenses)))
        for view in range(len(lenses)):
            lens, pose, pixels, seen = lenses[view], poses[view], all_pixels[view, 2 * start :], all_seen[view, to:]
            _undistort(lens, pixels, count, ideal)
            if _find_planes(lens, pose, count, ideal, planes[view], seen):
                _find_other_planes(lens, pose, pixels, count, planes[view], seen, solution)
            _add_collinearity(planes[view], solution)
        _step(solution, count)
        for _ in range(_MAX_REFINEMENTS):
            _fill(solution, _XX, _GAIN, 0.0)
            for view in range(len(lenses)):
                _add_misses(planes[view], solution)
            if _step(solution, count) == 0:
                break
        _report(solution, count, max_error_px, points[3 * to :], error_px[to:], missed[to:])


@fused_inlined
def _fill(table: Floats, first_row: int, end_row: int, value: float) -> None:
    for at in range(first_row * _BLOCK, end_row * _BLOCK):
        table[at] = value


@fused_inlined
def _put_plane(planes: Floats, row: int, at: int, pose: tuple[float, ...], normal: tuple[float, ...]) -> None:
    """Store, in the rig's frame, a plane through the camera."""
    for column in range(4):
        planes[(row + column) * _BLOCK + at] = (
            normal[0] * pose[column] + normal[1] * pose[4 + column] + normal[2] * pose[8 + column]
        )


@_stage
def _undistort(lens: Floats, pixels: Floats, count: int, ideal: Floats) -> None:
    """Invert the distortion by Newton's method, with none of the care that strong distortion needs."""
    terms = in_registers(lens)
    for at in range(count):
        down = (pixels[2 * at + 1] - terms[CY]) * (1 / terms[FY])
        across = (pixels[2 * at] - terms[CX] - terms[SKEW] * down) * (1 / terms[FX])
        # Undoing the radial factor as it is here gains nearly as much as a step, for a third of the work.
        scale = 1 / radial_factor(terms, across * across + down * down)[0]
        ideal[_ACROSS * _BLOCK + at], ideal[_DOWN * _BLOCK + at] = across, down
        ideal[_A * _BLOCK + at], ideal[_B * _BLOCK + at] = across * scale, down * scale
    for _ in range(_MAX_NEWTON_STEPS):
        moving = 0
        for at in range(_BLOCK):
            a, b = ideal[_A * _BLOCK + at], ideal[_B * _BLOCK + at]
            across, down, aa, ab, bb = distort(terms, a, b)
            across, down = ideal[_ACROSS * _BLOCK + at] - across, ideal[_DOWN * _BLOCK + at] - down
            scale = 1 / (aa * bb - ab * ab)
            step_a, step_b = (bb * across - ab * down) * scale, (aa * down - ab * across) * scale
            ideal[_A * _BLOCK + at], ideal[_B * _BLOCK + at] = a + step_a, b + step_b
            ideal[_AA * _BLOCK + at], ideal[_AB * _BLOCK + at], ideal[_BB * _BLOCK + at] = aa, ab, bb
            step = ideal[_STEP * _BLOCK + at] = step_a * step_a + step_b * step_b
            moving += step >= _NEWTON_SETTLED
        if moving == 0:
            break


@_stage
def _find_planes(
    lens: Floats, matrix: Floats, count: int, ideal: Floats, planes: Floats, seen: NDArray[np.bool_]
) -> int:
    """Make the planes of the pixels that `_undistort` settled, and mark them as seen. Give the number of others."""
    pose, terms = in_registers(matrix), in_registers(lens)
    for at in range(_BLOCK):
        a, b = ideal[_A * _BLOCK + at], ideal[_B * _BLOCK + at]
        aa, ab, bb = _triple(ideal, _AA, at)
        u_a, u_b = terms[FX] * aa + terms[SKEW] * ab, terms[FX] * ab + terms[SKEW] * bb
        v_a, v_b = terms[FY] * ab, terms[FY] * bb
        _put_plane(planes, _U, at, pose, (u_a, u_b, -u_a * a - u_b * b))
        _put_plane(planes, _V, at, pose, (v_a, v_b, -v_a * a - v_b * b))
        _put_plane(planes, _W, at, pose, (0.0, 0.0, 1.0))
    field, others = terms[FIELD] if terms[EQUIDISTANT] == 0 else 0.0, 0
    for at in range(count):
        a, b = ideal[_A * _BLOCK + at], ideal[_B * _BLOCK + at]
        settled = seen[at] = (ideal[_STEP * _BLOCK + at] < _NEWTON_SETTLED) & (a * a + b * b < field)
        others += not settled
    return others


@_stage
def _find_other_planes(
    lens: Floats, matrix: Floats, pixels: Floats, count: int, planes: Floats, seen: NDArray[np.bool_], solution: Floats
) -> None:
    """Fisheyes, strong distortion and missing pixels need the lens's careful inverse."""
    pose, terms = in_registers(matrix), in_registers(lens)
    for at in range(count):
        if not seen[at]:
            ray = unproject_pixel(terms, pixels[2 * at], pixels[2 * at + 1])
            slopes, nothing = project_point(terms, *ray), (0.0, 0.0, 0.0)
            seen[at] = not np.isnan(ray[2])
            solution[_VIEWS * _BLOCK + at] -= not seen[at]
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
def _plane(planes: Floats, row: int, at: int) -> tuple[float, ...]:
    x, y, z = _triple(planes, row, at)
    return x, y, z, planes[(row + 3) * _BLOCK + at]


@fused_inlined
def _miss(planes: Floats, row: int, at: int, point: Triple, scale: float) -> tuple[float, ...]:
    """Give a miss's derivatives by the point, and the miss."""
    miss, own, w = _height(planes, row, at, point) * scale, _triple(planes, row, at), _triple(planes, _W, at)
    return (own[0] - miss * w[0]) * scale, (own[1] - miss * w[1]) * scale, (own[2] - miss * w[2]) * scale, miss


@fused_inlined
def _add_equations(solution: Floats, at: int, u: tuple[float, ...], v: tuple[float, ...]) -> None:
    solution[_XX * _BLOCK + at] += u[0] * u[0] + v[0] * v[0]
    solution[_XY * _BLOCK + at] += u[0] * u[1] + v[0] * v[1]
    solution[_XZ * _BLOCK + at] += u[0] * u[2] + v[0] * v[2]
    solution[_YY * _BLOCK + at] += u[1] * u[1] + v[1] * v[1]
    solution[_YZ * _BLOCK + at] += u[1] * u[2] + v[1] * v[2]
    solution[_ZZ * _BLOCK + at] += u[2] * u[2] + v[2] * v[2]
    for axis in range(3):
        solution[(_RIGHT_X + axis) * _BLOCK + at] -= u[axis] * u[3] + v[axis] * v[3]


@_stage
def _add_collinearity(planes: Floats, solution: Floats) -> None:
    """Add a view's two linear equations: the point lies on u and on v."""
    for at in range(_BLOCK):
        _add_equations(solution, at, _plane(planes, _U, at), _plane(planes, _V, at))


@_stage
def _add_misses(planes: Floats, solution: Floats) -> None:
    """Add a view's two misses in pixels, as they change about the present point."""
    for at in range(_BLOCK):
        point = _triple(solution, _X, at)
        ahead = _height(planes, _W, at, point)
        scale = 1 / (ahead if ahead != 0 else 1.0)
        u, v = _miss(planes, _U, at, point, scale), _miss(planes, _V, at, point, scale)
        _add_equations(solution, at, u, v)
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


@_stage
def _report(
    solution: Floats, count: int, max_error_px: float, points: Floats, error_px: Floats, missed: NDArray[np.bool_]
) -> None:
    for at in range(count):
        squares, worst, gain = _triple(solution, _SQUARES, at)
        nan_if_none = 0.0 if (gain < _SETTLED_PX**2) & (worst < np.inf) else np.nan
        for axis in range(3):
            points[3 * at + axis] = solution[(_X + axis) * _BLOCK + at] + nan_if_none
        error_px[at] = np.sqrt(max(squares - gain, 0.0) / solution[_VIEWS * _BLOCK + at]) + nan_if_none
        missed[at] = not worst + nan_if_none <= max_error_px**2

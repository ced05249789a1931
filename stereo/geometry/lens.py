"""The projection that every lens shares, as Numba kernels for single points and for arrays.

A ray first lands on an ideal plane at (a, b): in perspective or, for a fisheye, as far from the axis as its angle.
With s = a² + b², distortion scales that by (1 + n1·s + n2·s² + n3·s³ + n4·s⁴) / (1 + d1·s + d2·s² + d3·s³) and adds
the tangential terms. Brown, rational and fisheye lenses differ only in which of these terms they use.

The kernels take `lens`, the vector `Camera.intrinsics`, whose slots lens_models.py names.
"""

import math
from typing import Any

import numpy as np

from stereo.geometry.arrays import Floats
from stereo.geometry.lens_models import CX, CY, D1, D2, D3, EQUIDISTANT, FIELD, FX, FY, N1, N2, N3, N4, P1, P2, SKEW
from stereo.support.compiling import fused_inlined, kernel

_MAX_NEWTON_STEPS = 60


@fused_inlined
def _four(values: Floats, first: int) -> tuple[float, ...]:
    return values[first], values[first + 1], values[first + 2], values[first + 3]


@fused_inlined
def in_registers(values: Floats) -> Any:
    """Copy the 16 numbers of a lens or a pose to a tuple. A loop would read an array again for every point."""
    return _four(values, 0) + _four(values, 4) + _four(values, 8) + _four(values, 12)


@fused_inlined
def to_ideal_plane(lens: Floats, x: float, y: float, z: float) -> tuple[float, ...]:
    """Give (a, b), then the derivatives of a and of b by (x, y, z)."""
    off_axis_squared = x * x + y * y
    if lens[EQUIDISTANT] == 0 or off_axis_squared < 1e-16 * z * z:
        scale = 1 / z
        return x * scale, y * scale, scale, 0.0, -x * scale * scale, 0.0, scale, -y * scale * scale
    off_axis = math.sqrt(off_axis_squared)
    scale = math.atan2(off_axis, z) / off_axis
    by_z = -1 / (off_axis_squared + z * z)
    by_xy = -(z * by_z + scale) / off_axis_squared
    mixed = x * y * by_xy
    return x * scale, y * scale, scale + x * x * by_xy, mixed, x * by_z, mixed, scale + y * y * by_xy, y * by_z


@fused_inlined
def radial_factor(lens: Floats, s: float) -> tuple[float, float, float]:
    """Give the factor that scales the ideal point, its derivative by s, and the inverse of its denominator."""
    numerator = 1 + s * (lens[N1] + s * (lens[N2] + s * (lens[N3] + s * lens[N4])))
    numerator_slope = lens[N1] + s * (2 * lens[N2] + s * (3 * lens[N3] + s * (4 * lens[N4])))
    if (lens[D1] == 0) & (lens[D2] == 0) & (lens[D3] == 0):
        return numerator, numerator_slope, 1.0
    inverse = 1 / (1 + s * (lens[D1] + s * (lens[D2] + s * lens[D3])))
    factor = numerator * inverse
    denominator_slope = lens[D1] + s * (2 * lens[D2] + s * (3 * lens[D3]))
    return factor, (numerator_slope - factor * denominator_slope) * inverse, inverse


@fused_inlined
def distort(lens: Floats, a: float, b: float) -> tuple[float, float, float, float, float]:
    """Give the distorted point, then its symmetric Jacobian by (a, b) as aa, ab and bb."""
    s = a * a + b * b
    factor, slope, _ = radial_factor(lens, s)
    p1, p2 = lens[P1], lens[P2]
    # The tangential terms, 2·p1·a·b + p2·(s + 2·a²) and its mirror image, share a part that acts as the factor does.
    scale = factor + 2 * p1 * b + 2 * p2 * a
    scale_by_a, scale_by_b = 2 * slope * a + 2 * p2, 2 * slope * b + 2 * p1
    return (
        a * scale + p2 * s,
        b * scale + p1 * s,
        scale + a * (scale_by_a + 2 * p2),
        a * scale_by_b + 2 * p2 * b,
        scale + b * (scale_by_b + 2 * p1),
    )


@fused_inlined
def in_field(lens: Floats, x: float, y: float, z: float) -> bool:
    """Tell whether a point lies where the lens model holds: in view, and before its distortion folds back."""
    if z <= 0 and (lens[EQUIDISTANT] == 0 or (x == 0 and y == 0)):
        return False
    ideal = to_ideal_plane(lens, x, y, z)
    return ideal[0] * ideal[0] + ideal[1] * ideal[1] < lens[FIELD]


@fused_inlined
def project_point(lens: Floats, x: float, y: float, z: float) -> tuple[float, ...]:
    """Give the pixel (u, v), then the derivatives of u and of v by (x, y, z). It means nothing unless `in_field`."""
    a, b, a_x, a_y, a_z, b_x, b_y, b_z = to_ideal_plane(lens, x, y, z)
    across, down, aa, ab, bb = distort(lens, a, b)
    u_a, u_b = lens[FX] * aa + lens[SKEW] * ab, lens[FX] * ab + lens[SKEW] * bb
    v_a, v_b = lens[FY] * ab, lens[FY] * bb
    return (
        lens[FX] * across + lens[SKEW] * down + lens[CX],
        lens[FY] * down + lens[CY],
        u_a * a_x + u_b * b_x,
        u_a * a_y + u_b * b_y,
        u_a * a_z + u_b * b_z,
        v_a * a_x + v_b * b_x,
        v_a * a_y + v_b * b_y,
        v_a * a_z + v_b * b_z,
    )


@fused_inlined
def lens_jacobian(lens: Floats, x: float, y: float, z: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Give the derivatives of u and of v by each of the lens's parameters, in the order of their slots."""
    a, b = to_ideal_plane(lens, x, y, z)[:2]
    across, down = distort(lens, a, b)[:2]
    s = a * a + b * b
    factor, _, inverse = radial_factor(lens, s)
    n1 = s * inverse
    n2, n3, n4 = n1 * s, n1 * s * s, n1 * s * s * s
    d1, d2, d3 = -factor * n1, -factor * n2, -factor * n3
    u, v = lens[FX] * a + lens[SKEW] * b, lens[FY] * b
    mixed, stretch_a, stretch_b = 2 * a * b, s + 2 * a * a, s + 2 * b * b
    u_p1, u_p2 = lens[FX] * mixed + lens[SKEW] * stretch_b, lens[FX] * stretch_a + lens[SKEW] * mixed
    v_p1, v_p2 = lens[FY] * stretch_b, lens[FY] * mixed
    return (
        (across, 0.0, 1.0, 0.0, down, u * n1, u * n2, u * n3, u * n4, u * d1, u * d2, u * d3, u_p1, u_p2),
        (0.0, down, 0.0, 1.0, 0.0, v * n1, v * n2, v * n3, v * n4, v * d1, v * d2, v * d3, v_p1, v_p2),
    )


@fused_inlined
def undistort(lens: Floats, across: float, down: float) -> tuple[float, float]:
    """Invert `distort` by Newton's method, halving each step that leaves the field or misses by more. NaN if none."""
    # The first step leaves the origin, where distortion is the identity.
    a = b = 0.0
    step_a, step_b = across, down
    miss = across * across + down * down
    for _ in range(_MAX_NEWTON_STEPS):
        next_a, next_b = a + step_a, b + step_b
        at_across, at_down, aa, ab, bb = distort(lens, next_a, next_b)
        miss_a, miss_b = across - at_across, down - at_down
        next_miss = miss_a * miss_a + miss_b * miss_b
        if next_miss <= miss and next_a * next_a + next_b * next_b < lens[FIELD]:
            a, b, miss = next_a, next_b, next_miss
            scale = 1 / (aa * bb - ab * ab)
            step_a, step_b = (bb * miss_a - ab * miss_b) * scale, (aa * miss_b - ab * miss_a) * scale
            if step_a * step_a + step_b * step_b < 1e-15:
                return a + step_a, b + step_b
        elif math.isnan(miss):
            break
        else:
            step_a, step_b = step_a / 2, step_b / 2
    return math.nan, math.nan


@fused_inlined
def unproject_pixel(lens: Floats, u: float, v: float) -> tuple[float, float, float]:
    """Give the unit ray that lands on a pixel, or NaN if none in the field does."""
    down = (v - lens[CY]) / lens[FY]
    a, b = undistort(lens, (u - lens[CX] - lens[SKEW] * down) / lens[FX], down)
    if lens[EQUIDISTANT] == 0:
        scale = 1 / math.sqrt(a * a + b * b + 1)
        return a * scale, b * scale, scale
    angle = math.sqrt(a * a + b * b)
    scale = math.sin(angle) / angle if angle > 0 else 1.0
    return a * scale, b * scale, math.cos(angle)


@kernel
def project_points(lens: Floats, points: Floats) -> Floats:
    """Project (N, 3) points to (N, 2) pixels, NaN outside the field."""
    pixels = np.empty((len(points), 2))
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        seen = in_field(lens, x, y, z)
        pixels[index, 0], pixels[index, 1] = project_point(lens, x, y, z)[:2] if seen else (math.nan, math.nan)
    return pixels


@kernel
def unproject_pixels(lens: Floats, pixels: Floats) -> Floats:
    """Turn (N, 2) pixels into (N, 3) unit rays, NaN outside the field."""
    rays = np.empty((len(pixels), 3))
    for index in range(len(pixels)):
        rays[index, 0], rays[index, 1], rays[index, 2] = unproject_pixel(lens, pixels[index, 0], pixels[index, 1])
    return rays


@kernel
def projection_jacobians(lens: Floats, points: Floats) -> tuple[Floats, Floats]:
    """Give the derivatives of N pixels by their points, (N, 2, 3), and by the lens's parameters, (N, 2, 14)."""
    by_point = np.empty((len(points), 2, 3))
    by_lens = np.empty((len(points), 2, EQUIDISTANT))
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        projected, rows = project_point(lens, x, y, z), lens_jacobian(lens, x, y, z)
        for row in range(2):
            for axis in range(3):
                by_point[index, row, axis] = projected[2 + 3 * row + axis]
            for slot in range(EQUIDISTANT):
                by_lens[index, row, slot] = rows[row][slot]
    return by_point, by_lens

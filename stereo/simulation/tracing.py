"""Ray tracing of one surface. Lengths are in its texels, and texel centres lie at integers."""

import math

import numpy as np
from numpy.typing import NDArray

from stereo.simulation.scene import GLOSS, OPACITY
from stereo.support.compiling import njit

BLOCK = 8
"""The side of the blocks whose highest point lets a ray skip ahead."""

Floats = NDArray[np.float32]
Vector = tuple[float, float, float]


@njit(inline="always")
def _cell(rows: int, columns: int, x: float, y: float) -> tuple[int, int, float, float]:
    x, y = min(max(x, 0.0), columns - 1.0001), min(max(y, 0.0), rows - 1.0001)
    return int(y), int(x), y - int(y), x - int(x)


@njit(inline="always")
def _blend(values: Floats, cell: tuple[int, int, float, float], channel: int) -> float:
    row, column, down, right = cell
    top = values[row, column, channel] * (1 - right) + values[row, column + 1, channel] * right
    bottom = values[row + 1, column, channel] * (1 - right) + values[row + 1, column + 1, channel] * right
    return top * (1 - down) + bottom * down


@njit(cache=True, fastmath=True)
def _height_at(heights: Floats, x: float, y: float) -> float:
    return _blend(heights, _cell(heights.shape[0], heights.shape[1], x, y), 0)


@njit(cache=True, fastmath=True, error_model="numpy")
def _first_contact(heights: Floats, ceilings: Floats, top: float, x: float, y: float, dx: float, dy: float) -> float:
    """Find the z at which the ray (x + z dx, y + z dy, z) meets the relief, whose own z is minus its height."""
    step = 0.7 / max(abs(dx), abs(dy), 0.1)
    z = -top
    while True:
        row, column, _, _ = _cell(heights.shape[0], heights.shape[1], x + z * dx, y + z * dy)
        clearance = -ceilings[row // BLOCK, column // BLOCK] - z
        ahead = z + min(max(clearance, step), BLOCK * step)
        gap_ahead = -ahead - _height_at(heights, x + ahead * dx, y + ahead * dy)
        if gap_ahead <= 0:
            break
        z = ahead
    for _ in range(12):
        gap = -z - _height_at(heights, x + z * dx, y + z * dy)
        guess = z + (ahead - z) * gap / max(gap - gap_ahead, 1e-12)
        gap_there = -guess - _height_at(heights, x + guess * dx, y + guess * dy)
        if abs(gap_there) < 1e-3:
            break
        if gap_there > 0:
            z = guess
        else:
            ahead, gap_ahead = guess, gap_there
    return guess


@njit(inline="always")
def _unit(x: float, y: float, z: float) -> Vector:
    scale = 1 / math.sqrt(x * x + y * y + z * z)
    return x * scale, y * scale, z * scale


@njit(inline="always")
def _facing(a: Vector, b: Vector) -> float:
    return max(a[0] * b[0] + a[1] * b[1] + a[2] * b[2], 0.0)


@njit(cache=True, fastmath={"contract", "reassoc", "arcp", "afn"}, error_model="numpy", nogil=True)
def trace_surface(
    rays: Floats,
    rotation: NDArray[np.float64],
    eye: Vector,
    texture: Floats,
    heights: Floats,
    ceilings: Floats,
    lamp: Vector,
    shading: Vector,
    texel_m: float,
    light_seen: Floats,
    z_m: Floats,
) -> None:
    """Add a surface behind all that the rays have met so far.

    Args:
        rays: (N, 3) unit directions in the camera's frame; `rotation` turns them into the surface's.
        heights: (rows, columns, 1), or empty if flat. `ceilings` bounds it over each block and its neighbours.
        shading: Ambient light, direct light and shininess.
        light_seen: (N, 4) RGB and opacity so far, updated in place like `z_m`.
    """
    ambient, direct, shininess = shading
    rows, columns = texture.shape[:2]
    has_relief = heights.size > 0
    top = ceilings.max() + 1.0 if has_relief else 0.0
    for index in range(len(rays)):
        clear = 1 - light_seen[index, OPACITY]
        a, b, c = rays[index, 0], rays[index, 1], rays[index, 2]
        forward = rotation[2, 0] * a + rotation[2, 1] * b + rotation[2, 2] * c
        if clear < 1e-3 or not forward > 0.02 or eye[2] >= -top:
            continue
        dx = (rotation[0, 0] * a + rotation[0, 1] * b + rotation[0, 2] * c) / forward
        dy = (rotation[1, 0] * a + rotation[1, 1] * b + rotation[1, 2] * c) / forward
        x, y = eye[0] - eye[2] * dx, eye[1] - eye[2] * dy
        reach = top * max(abs(dx), abs(dy)) + 0.5
        if not (-reach <= x <= columns - 1 + reach and -reach <= y <= rows - 1 + reach):
            continue
        z = _first_contact(heights, ceilings, top, x, y, dx, dy) if has_relief else 0.0
        x, y = x + z * dx, y + z * dy
        if not (-0.5 <= x <= columns - 0.5 and -0.5 <= y <= rows - 0.5):
            continue
        cell = _cell(rows, columns, x, y)
        opacity, gloss = _blend(texture, cell, OPACITY), _blend(texture, cell, GLOSS)
        if opacity == 0 and gloss == 0:
            continue

        normal = (0.0, 0.0, -1.0)
        if has_relief:
            slope_x = _height_at(heights, x + 0.5, y) - _height_at(heights, x - 0.5, y)
            slope_y = _height_at(heights, x, y + 0.5) - _height_at(heights, x, y - 0.5)
            normal = _unit(-slope_x, -slope_y, -1.0)
        to_lamp = _unit(lamp[0] - x, lamp[1] - y, lamp[2] - z)
        diffuse, glare = ambient + direct * _facing(normal, to_lamp), 0.0
        if gloss > 0:
            halfway = _unit(to_lamp[0] - dx * forward, to_lamp[1] - dy * forward, to_lamp[2] - forward)
            glare = direct * gloss * math.exp(max(shininess * (_facing(normal, halfway) - 1), -20.0))
        for channel in range(3):
            light_seen[index, channel] += clear * (_blend(texture, cell, channel) * diffuse + glare)
        light_seen[index, OPACITY] += clear * opacity
        if opacity >= 0.5 and math.isnan(z_m[index]):
            z_m[index] = (z - eye[2]) / forward * c * texel_m

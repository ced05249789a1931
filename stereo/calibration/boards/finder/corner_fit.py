"""Sub-pixel corners, by fitting a blurred corner to the pixels along its two edges.

In a strip along each edge, with `s` along it and `d` across it as the board's own axes run,

    grey = mean + slope * s + contrast * side * step((d - offset - turn * s - spread * side) / blur)

where `step` is a blurred step from -1 to 1, and `side` is the other edge's step. `spread` takes up ink and glare that
make dark squares larger or smaller, which would move the two halves of an edge apart. The strips are symmetric about
the corner, so a lens whose blur has another shape moves nothing.
"""

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.lattice import ALONG, CONTRAST, DOWN, POSITION, Lattice
from stereo.calibration.boards.finder.pyramid import (
    Grey,
    Pyramid,
    cross,
    is_inside,
    kernel,
    length,
    level_for,
    rescale,
    sample,
    solve_normal,
)

REACH = 0.5
"""How far a strip runs, in squares. At a half, no two corners share a pixel, so their errors are independent."""
MAX_REACH_PX = 64.0
MIN_BLUR_PX = 1.6
"""Blur is the half-width of the whole step, about three standard deviations. A sharper one would follow pixel phase."""
MAX_BLUR_PX = 9.0
MARGIN_PX = 2.0
MAX_MISFIT = 0.6
TOLERANCE_PX = 0.004
USUAL_TURN, USUAL_SPREAD, USUAL_SHADING = 0.02, 0.2, 0.02
"""Standard deviations before the fit: radians, shares of the blur, and of the light from corner to strip's end."""

# An edge's state: the fitted parameters, then its strip.
OFFSET, TURN, SPREAD, BLUR, MEAN, SLOPE, HALF_CONTRAST, HALF_WIDTH, HALF_LENGTH, MISFIT = range(10)
_UNKNOWNS = 7
# A strip's rows lie in one flat array at fixed distances, so the compiler can see that they don't overlap.
_CAPACITY = 4112
_S, _D, _GREY, _ROWS = (row * _CAPACITY for row in range(4))

Floats = NDArray[np.float64]
Strip = NDArray[np.float32]
f32 = np.float32


@kernel
def _step(z: np.float32) -> tuple[np.float32, np.float32]:
    """A blurred step and its slope. The blur is (1 - z^2)^3: close to a Gaussian, and far cheaper."""
    z = f32(1) if z > f32(1) else z
    z = f32(-1) if z < f32(-1) else z
    square = z * z
    rest = f32(1) - square
    value = z * (f32(35 / 16) + square * (f32(-35 / 16) + square * (f32(21 / 16) - square * f32(5 / 16))))
    return value, f32(35 / 16) * rest * rest * rest


@kernel
def _ramp(value: np.float32) -> np.float32:
    value = f32(1) if value > f32(1) else value
    return value if value > f32(0) else f32(0)


@kernel
def _slab(x_rate: float, rest: float, limit: float) -> tuple[float, float]:
    """The range of x in which |x_rate * x + rest| <= limit."""
    inverse = 1 / (x_rate if abs(x_rate) > 1e-6 else 1e-6)
    return -rest * inverse - limit * abs(inverse), -rest * inverse + limit * abs(inverse)


@kernel
def _gather(image: Grey, centre: complex, along: complex, across: complex, edge: Floats, strip: Strip) -> int:
    """Copy the pixels of an edge's strip, and a pixel more all round, with their s and d. Give their number.

    Args:
        along, across: What a pixel of `s` and a pixel of `d` are in the image.
    """
    half_length, half_width, area = edge[HALF_LENGTH] + 1, edge[HALF_WIDTH] + 0.5, cross(along, across)
    s_x, s_y, d_x, d_y = across.imag / area, -across.real / area, -along.imag / area, along.real / area
    half_height = half_length * abs(along.imag) + half_width * abs(across.imag)
    count = 0
    for y in range(max(int(centre.imag - half_height) + 1, 0), min(int(centre.imag + half_height) + 1, len(image))):
        s, d = s_y * (y - centre.imag) - s_x * centre.real, d_y * (y - centre.imag) - d_x * centre.real
        (s_from, s_to), (d_from, d_to) = _slab(s_x, s, half_length), _slab(d_x, d, half_width)
        first, last = int(max(s_from, d_from, -1.0) + 1), int(min(s_to, d_to, image.shape[1] - 1.0))
        for x in range(first, min(last + 1, first + _CAPACITY - count)):
            strip[np.uintp(_S + count)], strip[np.uintp(_D + count)] = s + s_x * x, d + d_x * x
            strip[np.uintp(_GREY + count)] = image[np.uintp(y), np.uintp(x)]
            count += 1
    return count


@kernel
def _linearise(strip: Strip, count: int, edge: Floats, other: Floats) -> None:
    """Fill the strip's last rows with each pixel's weighted derivatives and residual."""
    offset, turn, spread, sharpness = f32(edge[OFFSET]), f32(edge[TURN]), f32(edge[SPREAD]), f32(1 / edge[BLUR])
    mean, slope, contrast = f32(edge[MEAN]), f32(edge[SLOPE]), f32(edge[HALF_CONTRAST])
    half_length, half_width = f32(edge[HALF_LENGTH]), f32(edge[HALF_WIDTH])
    other_offset, other_sharpness = f32(other[OFFSET]), f32(1 / other[BLUR])
    # Light that falls off across this strip would shift the edge. The other strip runs that way, and measures it.
    shading = f32(other[SLOPE] / max(other[MEAN], 1.0))
    for pixel in range(count):
        s, d = strip[_S + pixel] - other_offset, strip[_D + pixel] - offset
        weight = _ramp((half_length - abs(s)) * f32(0.5) + f32(0.5)) * _ramp(half_width - abs(d))
        side, _ = _step(s * other_sharpness)
        z = (d - turn * s - spread * side) * sharpness
        value, steepness = _step(z)
        shift = -weight * contrast * side * steepness * sharpness
        strip[_ROWS + OFFSET * _CAPACITY + pixel] = shift
        strip[_ROWS + TURN * _CAPACITY + pixel] = shift * s
        strip[_ROWS + SPREAD * _CAPACITY + pixel] = shift * side
        strip[_ROWS + BLUR * _CAPACITY + pixel] = shift * z
        strip[_ROWS + MEAN * _CAPACITY + pixel] = weight
        strip[_ROWS + SLOPE * _CAPACITY + pixel] = weight * s
        strip[_ROWS + HALF_CONTRAST * _CAPACITY + pixel] = weight * side * value
        model = (mean + slope * s + contrast * side * value) * (f32(1) + shading * d)
        strip[_ROWS + _UNKNOWNS * _CAPACITY + pixel] = weight * (strip[_GREY + pixel] - model)


@kernel
def _improve(strip: Strip, count: int, edge: Floats, other: Floats, system: Floats) -> float:
    """Take one Gauss-Newton step for an edge. Give how far it moved."""
    _linearise(strip, count, edge, other)
    for first in range(_UNKNOWNS + 1):
        for second in range(first, _UNKNOWNS + 1):
            total = f32(0)
            one, another = np.uintp(_ROWS + first * _CAPACITY), np.uintp(_ROWS + second * _CAPACITY)
            for pixel in range(count):
                total += strip[one + np.uintp(pixel)] * strip[another + np.uintp(pixel)]
            system[first, second] = system[second, first] = total
    variance = system[_UNKNOWNS, _UNKNOWNS] / system[MEAN, MEAN]
    edge[MISFIT] = variance**0.5 / abs(edge[HALF_CONTRAST])
    # In a short, blurred or noisy strip, a turn looks like spread and a slope like an offset. What is usual decides.
    usual_slope = USUAL_SHADING * (edge[MEAN] + 1) / edge[HALF_LENGTH]
    for unknown, usual in ((TURN, USUAL_TURN), (SPREAD, USUAL_SPREAD * edge[BLUR]), (SLOPE, usual_slope)):
        system[unknown, unknown] += (variance + 0.1) / usual**2
        system[unknown, _UNKNOWNS] -= (variance + 0.1) / usual**2 * edge[unknown]
    system[BLUR, BLUR] *= 1.02
    widest = 1.5 * edge[HALF_WIDTH]
    if edge[BLUR] <= MIN_BLUR_PX if system[BLUR, _UNKNOWNS] < 0 else edge[BLUR] >= widest:
        system[BLUR, BLUR] *= 1e6
    solve_normal(system, _UNKNOWNS)
    largest = max(abs(system[OFFSET, _UNKNOWNS]), abs(system[SPREAD, _UNKNOWNS]), abs(system[BLUR, _UNKNOWNS]))
    share = min(1.0, 0.5 * edge[BLUR] / largest)
    for unknown in range(_UNKNOWNS):
        edge[unknown] += share * system[unknown, _UNKNOWNS]
    edge[BLUR] = min(max(edge[BLUR], MIN_BLUR_PX), widest)
    return max(abs(system[OFFSET, _UNKNOWNS]), 0.05 * share * largest)


@kernel
def _survey(image: Grey, centre: complex, along: complex, across: complex, edge: Floats) -> None:
    """Take an edge's first mean and contrast, and shorten its strip to where both halves are in plain view.

    Outer squares are often cut short, and fingers and the image's border hide others.
    """
    aside = across * min(edge[BLUR], edge[HALF_WIDTH] - 0.5)
    stride = max(edge[HALF_LENGTH] / 6, 1.0)
    sign, strongest, reached = 1.0 if edge[HALF_CONTRAST] > 0 else -1.0, 0.0, 0.0
    while reached < edge[HALF_LENGTH]:
        ahead, behind = centre + along * (reached + 2 * stride), centre - along * (reached + 2 * stride)
        first, second = sample(image, ahead + aside), sample(image, behind - aside)
        third, fourth = sample(image, ahead - aside), sample(image, behind + aside)
        weaker = min(sign * (first - third), sign * (second - fourth))
        if reached > 0 and not (weaker > 0.4 * strongest and is_inside(image, ahead) and is_inside(image, behind)):
            break
        if reached == 0 or weaker > strongest:
            strongest, edge[MEAN] = weaker, (first + second + third + fourth) / 4
            edge[HALF_CONTRAST] = sign * max(sign * (first + second - third - fourth) / 4, 0.5)
        reached += stride
    edge[HALF_LENGTH] = min(edge[HALF_LENGTH], max(reached, 2.5))


@kernel
def _fit_corner(pyramid: Pyramid, cell: Lattice, clear: float, blurs: Floats, strips: Strip, found: Floats) -> bool:
    """Fit one corner, starting from `blurs`, and update them. Write its x, y and the strips' reach to `found`."""
    position, along, down = cell[POSITION], cell[ALONG], cell[DOWN]
    edges, system = np.zeros((2, MISFIT + 1)), np.empty((_UNKNOWNS + 1, _UNKNOWNS + 1))
    area = cross(along, down)
    heights = (area / length(down), area / length(along))
    axes = (along * (1 / heights[0]), down * (1 / heights[1]))
    counts = np.zeros(2, np.intp)
    for attempt in range(4):
        level = level_for(2 * max(blurs[0], blurs[1]) / MAX_BLUR_PX)
        image, scale = pyramid[level], float(1 << level)
        centre = rescale(position, 1 / scale)
        for axis in range(2):
            edge = edges[axis]
            edge[OFFSET], edge[SLOPE], edge[HALF_CONTRAST] = 0.0, 0.0, cell[CONTRAST].real
            edge[BLUR] = max(blurs[axis] / scale, MIN_BLUR_PX)
            edge[HALF_WIDTH] = max(min(edge[BLUR] + MARGIN_PX, clear * heights[1 - axis] / scale), 2.0)
            edge[HALF_LENGTH] = min(REACH * heights[axis] / scale, MAX_REACH_PX)
            _survey(image, centre, axes[axis], axes[1 - axis], edge)
            counts[axis] = _gather(image, centre, axes[axis], axes[1 - axis], edge, strips[axis])
        moved = 0.0
        for _ in range(12):
            moved = _improve(strips[0], counts[0], edges[0], edges[1], system)
            moved = max(moved, _improve(strips[1], counts[1], edges[1], edges[0], system))
            if not moved > TOLERANCE_PX:
                break
        position += (axes[1] * edges[0, OFFSET] + axes[0] * edges[1, OFFSET]) * scale
        if not length(position - cell[POSITION]) < 1 + 0.25 * min(heights):
            return False
        settled = True
        for axis in range(2):
            change = edges[axis, BLUR] * scale / blurs[axis]
            blurs[axis] *= change
            settled &= abs(edges[axis, OFFSET]) < 0.6 and 0.7 < change < 1.3
            found[2 + axis] = edges[axis, HALF_LENGTH] * scale / heights[axis]
        if settled or attempt == 3:
            found[0], found[1] = position.real, position.imag
            plausible = max(edges[0, MISFIT], edges[1, MISFIT]) < MAX_MISFIT and is_inside(pyramid[0], position)
            return plausible and moved < 0.05 * edges[0, BLUR]
    return False


@kernel
def fit_corners(pyramid: Pyramid, cells: Lattice, clear: float) -> Floats:
    """Fit the corners of (N, 4) lattice cells.

    Args:
        clear: The share of a square's side that is plain beside each edge.

    Returns:
        (N, 4) x, y, and how far the row's and the column's edge were followed, in squares. NaN where no corner fits.
    """
    found = np.empty((len(cells), 4))
    strips = np.empty((2, _ROWS + (_UNKNOWNS + 1) * _CAPACITY), np.float32)
    blurs, last_blurs = np.empty(2), np.zeros(2)
    for index in range(len(cells)):
        cell, fitted = cells[index], False
        side = min(length(cell[ALONG]), length(cell[DOWN]))
        # The last corner's blur is nearly always right. Failing that, start from a wide one, which reaches further.
        for attempt in range(2):
            if cell[CONTRAST] != 0 and not fitted and (attempt == 1 or last_blurs[0] > 0):
                for axis in range(2):
                    blurs[axis] = max(last_blurs[axis], side / 50) if attempt == 0 else max(clear * side / 4, 2.0)
                fitted = _fit_corner(pyramid, cell, clear, blurs, strips, found[index])
        if fitted:
            last_blurs[0], last_blurs[1] = blurs[0], blurs[1]
        else:
            found[index] = np.nan
    return found

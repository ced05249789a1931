"""A blurred corner, fitted to the pixels along one of its two edges.

In a strip along the edge, with `s` along it and `d` across it as the board's own axes run,

    grey = mean + slope * s + contrast * side * step((d - offset - turn * s - spread * side) / blur)

where `step` is a blurred step from -1 to 1, and `side` is the other edge's step. `spread` takes up ink and glare that
make dark squares larger or smaller, which would move the two halves of an edge apart. The strips are symmetric about
the corner, so a lens whose blur has another shape moves nothing.
"""

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.pyramid import Grey, cross, is_inside, sample, solve_normal
from stereo.geometry.arrays import Floats
from stereo.support.compiling import fast_math_part

USUAL_TURN, USUAL_SPREAD, USUAL_SHADING = 0.02, 0.2, 0.02
"""Standard deviations before the fit: radians, shares of the blur, and of the light from corner to strip's end."""

# An edge's state: the fitted parameters, its strip, and what the fit reports. BOW_SHIFT is how far a bow of s^2 in the
# edge would move the fitted offset.
UNKNOWNS, EDGE_SLOTS = 7, 13
OFFSET, TURN, SPREAD, BLUR, MEAN, SLOPE, HALF_CONTRAST = range(UNKNOWNS)
HALF_WIDTH, HALF_LENGTH, PIXELS, LEAST_BLUR, MISFIT, BOW_SHIFT = range(UNKNOWNS, EDGE_SLOTS)
SYSTEM_COLUMNS = UNKNOWNS + 2
CAPACITY = 4112
# A strip's rows: its pixels, then what the model makes of them. It is flat, so the compiler sees that none overlap.
STRIP_SIZE = 9 * CAPACITY
_S, _D, _GREY, _WEIGHT, _SIDE, _Z, _MISS, _BY_OFFSET, _BY_CONTRAST = range(0, STRIP_SIZE, CAPACITY)
# A strip is padded to whole vectors, with pixels too far from the edge to have any weight.
_PIXELS_AT_ONCE, _FAR_AWAY = 16, 1000.0

Strip = NDArray[np.float32]
f32 = np.float32


@fast_math_part
def _step(z: np.float32) -> tuple[np.float32, np.float32]:
    """A blurred step and its slope. The blur is (1 - z^2)^3: close to a Gaussian, and far cheaper."""
    z = f32(1) if z > f32(1) else z
    z = f32(-1) if z < f32(-1) else z
    square = z * z
    rest = f32(1) - square
    value = z * (f32(35 / 16) + square * (f32(-35 / 16) + square * (f32(21 / 16) - square * f32(5 / 16))))
    return value, f32(35 / 16) * rest * rest * rest


@fast_math_part
def _ramp(value: np.float32) -> np.float32:
    value = f32(1) if value > f32(1) else value
    return value if value > f32(0) else f32(0)


@fast_math_part
def _slab(x_rate: float, rest: float, limit: float) -> tuple[float, float]:
    """The range of x in which |x_rate * x + rest| <= limit."""
    inverse = 1 / (x_rate if abs(x_rate) > 1e-6 else 1e-6)
    return -rest * inverse - limit * abs(inverse), -rest * inverse + limit * abs(inverse)


@fast_math_part
def gather(image: Grey, centre: complex, along: complex, across: complex, edge: Floats, strip: Strip) -> int:
    """Copy the pixels of an edge's strip, and a pixel more all round, with their s and d. Give their padded number.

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
        for x in range(first, min(last + 1, first + CAPACITY - count)):
            # An unsigned index needs no test for wrapping round.
            strip[np.uintp(_S + count)], strip[np.uintp(_D + count)] = s + s_x * x, d + d_x * x
            strip[np.uintp(_GREY + count)] = image[np.uintp(y), np.uintp(x)]
            count += 1
    while count % _PIXELS_AT_ONCE:
        strip[_S + count], strip[_D + count], strip[_GREY + count] = 0, _FAR_AWAY, 0
        count += 1
    return count


@fast_math_part
def _compare(strip: Strip, edge: Floats, other: Floats) -> None:
    """Fill in each pixel's weighted miss from the model, and the makings of its derivatives."""
    offset, turn, spread, sharpness = f32(edge[OFFSET]), f32(edge[TURN]), f32(edge[SPREAD]), f32(1 / edge[BLUR])
    mean, slope, contrast = f32(edge[MEAN]), f32(edge[SLOPE]), f32(edge[HALF_CONTRAST])
    half_length, half_width = f32(edge[HALF_LENGTH]), f32(edge[HALF_WIDTH])
    other_offset, other_sharpness = f32(other[OFFSET]), f32(1 / other[BLUR])
    # Light that falls off across this strip would shift the edge. The other strip runs that way, and measures it.
    shading = f32(other[SLOPE] / max(other[MEAN], 1.0))
    for pixel in range(int(edge[PIXELS])):
        s, d = strip[_S + pixel] - other_offset, strip[_D + pixel] - offset
        weight = _ramp((half_length - abs(s)) * f32(0.5) + f32(0.5)) * _ramp(half_width - abs(d))
        side, _ = _step(s * other_sharpness)
        z = (d - turn * s - spread * side) * sharpness
        value, steepness = _step(z)
        model = (mean + slope * s + contrast * side * value) * (f32(1) + shading * d)
        strip[_WEIGHT + pixel], strip[_SIDE + pixel], strip[_Z + pixel] = weight, side, z
        strip[_MISS + pixel] = weight * (strip[_GREY + pixel] - model)
        strip[_BY_OFFSET + pixel] = -weight * contrast * side * steepness * sharpness
        strip[_BY_CONTRAST + pixel] = weight * side * value


@fast_math_part
def _normal_equations(strip: Strip, edge: Floats, other: Floats, system: Floats) -> float:
    """Fill in an edge's Gauss-Newton equations, and give the variance of its residuals.

    Derivatives that differ in symmetry about the corner are orthogonal, so most products needn't be summed. The rest
    take two loops, each of whose sums fit in AVX2's 16 registers.
    """
    _compare(strip, edge, other)
    other_offset = f32(other[OFFSET])
    offset_2 = turn_2 = slope_2 = offset_miss = turn_miss = slope_miss = f32(0)
    offset_slope = bow_slope = turn_spread = f32(0)
    for pixel in range(int(edge[PIXELS])):
        s, miss = strip[_S + pixel] - other_offset, strip[_MISS + pixel]
        by_offset, by_mean = strip[_BY_OFFSET + pixel], strip[_WEIGHT + pixel]
        by_turn, by_spread, by_slope = by_offset * s, by_offset * strip[_SIDE + pixel], by_mean * s
        offset_2, offset_miss = offset_2 + by_offset * by_offset, offset_miss + by_offset * miss
        turn_2, turn_miss = turn_2 + by_turn * by_turn, turn_miss + by_turn * miss
        slope_2, slope_miss = slope_2 + by_slope * by_slope, slope_miss + by_slope * miss
        offset_slope += by_offset * by_slope
        bow_slope += by_turn * s * by_slope
        turn_spread += by_turn * by_spread

    spread_2 = blur_2 = mean_2 = contrast_2 = spread_miss = blur_miss = mean_miss = contrast_miss = f32(0)
    spread_mean = blur_contrast = miss_2 = f32(0)
    for pixel in range(int(edge[PIXELS])):
        miss, by_mean, by_contrast = strip[_MISS + pixel], strip[_WEIGHT + pixel], strip[_BY_CONTRAST + pixel]
        by_offset = strip[_BY_OFFSET + pixel]
        by_spread, by_blur = by_offset * strip[_SIDE + pixel], by_offset * strip[_Z + pixel]
        spread_2, spread_miss = spread_2 + by_spread * by_spread, spread_miss + by_spread * miss
        blur_2, blur_miss = blur_2 + by_blur * by_blur, blur_miss + by_blur * miss
        mean_2, mean_miss = mean_2 + by_mean * by_mean, mean_miss + by_mean * miss
        contrast_2, contrast_miss = contrast_2 + by_contrast * by_contrast, contrast_miss + by_contrast * miss
        spread_mean += by_spread * by_mean
        blur_contrast += by_blur * by_contrast
        miss_2 += miss * miss

    squares = (offset_2, turn_2, spread_2, blur_2, mean_2, slope_2, contrast_2)
    misses = (offset_miss, turn_miss, spread_miss, blur_miss, mean_miss, slope_miss, contrast_miss)
    system[:] = 0
    for unknown in range(UNKNOWNS):
        system[unknown, unknown], system[unknown, UNKNOWNS] = squares[unknown], misses[unknown]
    system[OFFSET, SLOPE] = system[SLOPE, OFFSET] = system[TURN, MEAN] = system[MEAN, TURN] = offset_slope
    system[TURN, SPREAD] = system[SPREAD, TURN] = turn_spread
    system[SPREAD, MEAN] = system[MEAN, SPREAD] = spread_mean
    system[BLUR, HALF_CONTRAST] = system[HALF_CONTRAST, BLUR] = blur_contrast
    system[OFFSET, UNKNOWNS + 1], system[SLOPE, UNKNOWNS + 1] = turn_2, bow_slope
    return float(miss_2 / mean_2)


@fast_math_part
def improve(strip: Strip, edge: Floats, other: Floats, system: Floats, share: float) -> float:
    """Take a share of a Gauss-Newton step for an edge. Give how far it moved."""
    variance = _normal_equations(strip, edge, other, system)
    edge[MISFIT] = variance**0.5 / abs(edge[HALF_CONTRAST])
    # In a short, blurred or noisy strip, a turn looks like spread and a slope like an offset. What is usual decides.
    usual_slope = USUAL_SHADING * (edge[MEAN] + 1) / edge[HALF_LENGTH]
    for unknown, usual in ((TURN, USUAL_TURN), (SPREAD, USUAL_SPREAD * edge[BLUR]), (SLOPE, usual_slope)):
        system[unknown, unknown] += (variance + 0.1) / usual**2
        system[unknown, UNKNOWNS] -= (variance + 0.1) / usual**2 * edge[unknown]
    system[BLUR, BLUR] *= 1.02
    widest = 1.5 * edge[HALF_WIDTH]
    if edge[BLUR] <= edge[LEAST_BLUR] if system[BLUR, UNKNOWNS] < 0 else edge[BLUR] >= widest:
        system[BLUR, BLUR] *= 1e6
    solve_normal(system, UNKNOWNS)
    edge[BOW_SHIFT] = system[OFFSET, UNKNOWNS + 1]
    largest = max(abs(system[OFFSET, UNKNOWNS]), abs(system[SPREAD, UNKNOWNS]), abs(system[BLUR, UNKNOWNS]))
    share = min(share, 0.5 * edge[BLUR] / largest)
    for unknown in range(UNKNOWNS):
        edge[unknown] += share * system[unknown, UNKNOWNS]
    edge[BLUR] = min(max(edge[BLUR], edge[LEAST_BLUR]), widest)
    return max(abs(system[OFFSET, UNKNOWNS]), 0.1 * share * largest)


@fast_math_part
def survey(image: Grey, centre: complex, along: complex, across: complex, edge: Floats) -> None:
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

"""Places where a chequer may start: a crossing of two edges, each of which leads to another crossing."""

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.pyramid import Grey, cross, length, sample
from stereo.support.compiling import fast_math_kernel, fast_math_part, zeros_on_stack

TILE_PX = 16
RADIUS_PX = 3
MIN_RESPONSE = 3
MIN_SYMMETRY = 0.8
MAX_EDGE_STRIDES, MAX_MARKED_STRIDES = 20, 30
"""An edge is followed for 40 pixels; or 90 beside markers, which blur into it on the smaller levels."""

_HALF_RING = np.exp(1j * np.pi * np.arange(8) / 8) * RADIUS_PX
_RING_X, _RING_Y = np.rint(_HALF_RING.real).astype(np.intp), np.rint(_HALF_RING.imag).astype(np.intp)


@fast_math_part
def _excess(first: np.uint8, second: np.uint8) -> np.uint8:
    return np.uint8(max(first, second) - second)


@fast_math_part
def _respond(image: Grey, y: int, plain: bool, best: NDArray[np.uint16]) -> None:
    """Score a row as crossings, and keep in `best` each column's highest score, with the row in its low byte.

    At a crossing, opposite points of a ring are alike, and those a quarter turn away differ. Bytes and indices that
    count up from zero let this compile to vector instructions.

    A thin line passes that test too, and the margins around markers are such lines. So unless the squares are `plain`,
    the centre must also lie between the ring's dark and light.
    """
    top, upper, middle, lower, bottom = image[y - 3], image[y - 2], image[y], image[y + 2], image[y + 3]
    row = np.uint16(y % TILE_PX)
    for x in range(image.shape[1] - 2 * RADIUS_PX):
        low_0, high_0 = min(middle[x], middle[x + 6]), max(middle[x], middle[x + 6])
        low_1, high_1 = min(upper[x + 1], lower[x + 5]), max(upper[x + 1], lower[x + 5])
        low_2, high_2 = min(top[x + 3], bottom[x + 3]), max(top[x + 3], bottom[x + 3])
        low_3, high_3 = min(upper[x + 5], lower[x + 1]), max(upper[x + 5], lower[x + 1])
        light, dark = max(max(low_0, low_1), max(low_2, low_3)), min(min(high_0, high_1), min(high_2, high_3))
        contrast = _excess(light, dark)
        between = min(_excess(light, middle[x + 3]), _excess(middle[x + 3], dark))
        contrast = contrast if plain else np.uint8(np.uint8(contrast >> 1) + between)
        unlike_straight = max(np.uint8(high_0 - low_0), np.uint8(high_2 - low_2))
        unlike_slanted = max(np.uint8(high_1 - low_1), np.uint8(high_3 - low_3))
        response = _excess(contrast, np.uint8(max(unlike_straight, unlike_slanted) >> 1))
        best[x] = max(best[x], np.uint16(np.uint16(response) << 8 | row))


@fast_math_part
def _promise(image: Grey, x: int, y: int) -> int:
    """Score a place by how strongly a ring around it goes light and dark twice; 0 if the ring does much else."""
    total = squares = 0.0
    wave = 0j
    for step in range(8):
        one = float(image[y + _RING_Y[step], x + _RING_X[step]])
        opposite = float(image[y - _RING_Y[step], x - _RING_X[step]])
        total += one + opposite
        squares += one**2 + opposite**2
        wave += (one + opposite) * (_HALF_RING[step] * _HALF_RING[step])
    variance = squares / 16 - (total / 16) ** 2
    centre = (float(image[y, x]) + image[y - 1, x] + image[y + 1, x] + image[y, x - 1] + image[y, x + 1]) / 5
    amplitude = length(wave) / (8 * RADIUS_PX**2)
    if amplitude**2 / 2 < MIN_SYMMETRY**2 * variance:
        return 0
    # A centre as light or as dark as the ring gets is most often a line, but glare makes a true corner look so too.
    return int(amplitude * (4 if abs(centre - total / 16) < 0.6 * amplitude else 1))


@fast_math_kernel
def find_crossings(image: Grey, plain: bool) -> NDArray[np.int64]:
    """List the best crossing of each tile that has one, as (N, 3) promise, x and y."""
    height, width = image.shape
    found = np.empty(((height // TILE_PX + 1) * (width // TILE_PX + 1), 3), np.int64)
    best = np.empty(width + TILE_PX, np.uint16)
    count = 0
    for top in range(0, height, TILE_PX):
        best[:] = 0
        for y in range(max(top, RADIUS_PX), min(top + TILE_PX, height - RADIUS_PX)):
            _respond(image, y, plain, best)
        for left in range(0, width, TILE_PX):
            peak = 0
            for column in range(TILE_PX):
                peak = max(peak, np.int64(best[np.uintp(left + column)]) << 8 | column)  # type: ignore[assignment]
            response, x, y = peak >> 16, left + (peak & 255) + RADIUS_PX, top + (peak >> 8 & 255)
            promise = _promise(image, x, y) if response >= MIN_RESPONSE else 0
            if promise > 0:
                found[count, 0], found[count, 1], found[count, 2] = promise, x, y
                count += 1
    return found[:count]


@fast_math_part
def follow_edge(image: Grey, start: complex, direction: complex, contrast: float, strides: int) -> complex:
    """Follow an edge until its light and dark sides swap. Give the step to that place, or 0 if there is none.

    Args:
        contrast: How much lighter the edge's right side is than its left.
    """
    step, last_step, last_side = 2 * direction, 2 * direction, 1.0
    stride = 1.0
    for _ in range(strides):
        right, left = sample(image, start + step + 1.5j * direction), sample(image, start + step - 1.5j * direction)
        side = (right - left) / contrast
        if side < -0.3:
            return last_step + (step - last_step) * (last_side / (last_side - side))
        if side > 0.3:
            drift = ((right + left) / 2 - sample(image, start + step)) / (right - left)
            step += 1j * direction * max(-0.5, min(drift, 0.5))
            direction = step * (1 / length(step))
            last_step, last_side = step, side
        elif length(step - last_step) > 3 + length(last_step) / 2:
            break
        step += direction * stride
        stride *= 1.07
    return 0j


@fast_math_part
def square_at(image: Grey, centre: complex, stagger: float, plain: bool) -> tuple[complex, complex, float]:
    """Find the steps from a crossing to its neighbours along both edges, the second clockwise of the first.

    With a stagger they point into the large square. They come with the sign of the crossing's contrast, and all three
    are 0 if it has no such neighbours.
    """
    strides = MAX_EDGE_STRIDES if plain else MAX_MARKED_STRIDES
    ring = zeros_on_stack(1, 8)[0]
    low, high = 510.0, 0.0
    for index in range(8):
        ring[index] = sample(image, centre + _HALF_RING[index]) + sample(image, centre - _HALF_RING[index])
        low, high = min(low, ring[index]), max(high, ring[index])
    first = second = 0j
    for index in range(8):
        here, after = ring[index] - (low + high) / 2, ring[(index + 1) % 8] - (low + high) / 2
        if (here > 0) == (after > 0):
            continue
        angle = (index + here / (here - after)) * np.pi / 8
        direction = complex(np.cos(angle), np.sin(angle))
        contrast = (high - low) / 2 * (1 if after > 0 else -1)
        forward = follow_edge(image, centre, direction, contrast, strides)
        backward = follow_edge(image, centre, -direction, contrast, strides)
        step = (forward - backward) * (0.5 if forward != 0 and backward != 0 else 1.0)
        if stagger > 0:
            step = (forward if length(forward) > length(backward) else backward) * (1 / (1 + stagger))
        if step == 0 or second != 0:
            return 0j, 0j, 0.0
        first, second = (step, second) if first == 0 else (first, step)
    if stagger > 0 and cross(first, second) < 0:
        first, second = second, first
    if not cross(first, second) > 6:
        return 0j, 0j, 0.0
    between = first * (1 / length(first)) + second * (1 / length(second))
    between *= RADIUS_PX / length(between)
    lighter = sample(image, centre + between) + sample(image, centre - between) > (low + high) / 2
    return first, second, 1.0 if lighter else -1.0

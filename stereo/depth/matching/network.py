"""A very small U-Net, run in 16-bit integers so that every processor gives the same result.

benchmarks/depth/train_networks.py makes the weights, from generated scenes alone.
"""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.simd import LANES, MAX_LANES, Vector, alternate, full, high_product, load, store
from stereo.depth.matching.tiles import aligned_empty
from stereo.support.compiling import inlined, kernel

WEIGHTS = Path(__file__).with_name("weights")
ONE = 1 << 11
CEILING = 8
"""Every layer's output is cut to between 0 and this, so that the sum of two fits 16 bits."""
MARGIN = 16
"""The zeros above and below each column of values."""

_GROUP = 4  # outputs summed at once: as many as AVX2's registers hold

Values = NDArray[np.int16]
"""(columns, channels, rows) in units of 1 / ONE, with a column of zeros at each side."""


class Layer(NamedTuple):
    weights: NDArray[np.int16]  # (groups, taps, _GROUP, 2): each is there twice, which is quicker to copy to all lanes
    biases: NDArray[np.int16]
    gain: int  # from the sums' units to those of values
    side: int


Network = tuple[Layer, ...]
"""The first layer, one for each halving, as many and one more on the way back, and the last."""


@cache
def load_network(name: str) -> Network:
    with np.load(WEIGHTS / f"{name}.npz") as file:
        arrays = list(file.values())
    return quantise(list(zip(arrays[::2], arrays[1::2], strict=True)))


def quantise(layers: Sequence[tuple[NDArray[np.floating], NDArray[np.floating]]]) -> Network:
    """Convert (outputs, inputs, columns, rows) weights, and their biases."""
    return tuple(_quantise(weights.astype(float), biases.astype(float)) for weights, biases in layers)


def _quantise(weights: NDArray[np.float64], biases: NDArray[np.float64]) -> Layer:
    # A gain of 2 at least leaves sums room to reach four times the ceiling.
    gain = 1 << math.ceil(math.log2(max(2.001 * np.abs(weights).max(), 2)))
    by_tap = (
        weights.reshape(-1, _GROUP, *weights.shape[1:]).transpose(0, 3, 2, 4, 1).reshape(-1, weights[0].size, _GROUP)
    )
    # Products are rounded down. So that the losses cancel, each tap takes the sum so far from its own product.
    signs = (-1) ** np.arange(weights[0].size)[::-1]
    biases = -signs[0] * biases * ONE / gain
    doubled = np.rint(by_tap * signs[:, None] * 65536 / gain).astype(np.int16)[..., None].repeat(2, axis=-1)
    return Layer(doubled, np.rint(biases).astype(np.int16), gain, weights.shape[-1])


def new_values(columns: int, channels: int, rows: int) -> Values:
    """Allocate values whose inside is yet to be written."""
    values = aligned_empty((columns + 2, channels, -(-rows // MAX_LANES) * MAX_LANES + 2 * MARGIN), np.int16)
    values[0] = values[-1] = 0
    return values


def run(network: Network, inputs: Values, rows: int) -> Values:
    """`rows` must be even at every size. The first layer looks at one place alone, so `inputs` needs no zeros."""
    halvings = (len(network) - 3) // 2
    first, *down = network[: halvings + 1]
    *up, last = network[halvings + 1 :]
    sizes = [_apply(first, inputs, rows)]
    for layer in down:
        rows //= 2
        halved = new_values((len(sizes[-1]) - 1) // 2, sizes[-1].shape[1], rows)
        _halve(sizes[-1], rows, halved)
        sizes.append(_apply(layer, halved, rows))
    values = _apply(up[0], sizes.pop(), rows)
    for layer in up[1:]:
        _add_doubled(values, rows, sizes[-1].view(np.int32))
        rows *= 2
        values = _apply(layer, sizes.pop(), rows)
    return _apply(last, values, rows)


def _apply(layer: Layer, inputs: Values, rows: int) -> Values:
    outputs = new_values(len(inputs) - 2, len(layer.biases), rows)
    _convolve(inputs, layer, rows, outputs)
    return outputs


@kernel
def _convolve(inputs: Values, layer: Layer, rows: int, outputs: Values) -> None:
    weights, biases, gain, side = layer
    _, channels, pitch = inputs.shape
    flat, taps = inputs.ravel(), np.empty(weights.shape[1], np.intp)
    for tap in range(len(taps)):
        taps[tap] = (tap // side - side // 2 * channels) * pitch + tap % side - side // 2
    for x in range(1, len(inputs) - 1):
        for group in range(len(weights)):
            at = _GROUP * group
            for y in range(MARGIN, MARGIN + rows, LANES):
                first, second = full(biases[at], np.int16), full(biases[at + 1], np.int16)
                third, fourth = full(biases[at + 2], np.int16), full(biases[at + 3], np.int16)
                for tap in range(len(taps)):
                    value = load(flat, (x * channels * pitch + y + taps[tap],))
                    first = high_product(value, alternate(weights, (group, tap, 0, 0))) - first
                    second = high_product(value, alternate(weights, (group, tap, 1, 0))) - second
                    third = high_product(value, alternate(weights, (group, tap, 2, 0))) - third
                    fourth = high_product(value, alternate(weights, (group, tap, 3, 0))) - fourth
                store(outputs, (x, at, y), _activate(first, gain))
                store(outputs, (x, at + 1, y), _activate(second, gain))
                store(outputs, (x, at + 2, y), _activate(third, gain))
                store(outputs, (x, at + 3, y), _activate(fourth, gain))
        for channel in range(outputs.shape[1]):
            outputs[x, channel, MARGIN - 1] = outputs[x, channel, MARGIN + rows] = 0


@inlined
def _activate(total: Vector, gain: int) -> Vector:
    return min(max(total, 0), CEILING * ONE // gain - 1) * gain


@kernel
def _halve(values: Values, rows: int, halved: Values) -> None:
    pairs = values.view(np.uint32)
    for x in range(1, len(halved) - 1):
        for channel in range(halved.shape[1]):
            first, second, out = pairs[2 * x - 1, channel], pairs[2 * x, channel], halved[x, channel]
            for y in range(np.uintp(rows)):
                both = first[np.uintp(MARGIN // 2) + y] + second[np.uintp(MARGIN // 2) + y]
                out[np.uintp(MARGIN) + y] = np.uint16(both) + np.uint16(both >> 16) >> 2
            out[MARGIN - 1] = out[MARGIN + rows] = 0


@kernel
def _add_doubled(values: Values, rows: int, pairs: NDArray[np.int32]) -> None:
    """Add each value to the four at twice the size, which are two `pairs`."""
    for x in range(1, len(pairs) - 1):
        for channel in range(pairs.shape[1]):
            small, out = values[(x + 1) // 2, channel], pairs[x, channel]
            for y in range(np.uintp(rows)):
                out[np.uintp(MARGIN // 2) + y] += small[np.uintp(MARGIN) + y] * 65537

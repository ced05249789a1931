import numpy as np
import pytest
from scipy.ndimage import correlate

from stereo.depth.matching import network
from stereo.depth.matching.presets import PRESETS


def in_floats(layers, values):
    """The U-Net on (channels, columns, rows) values."""

    def apply(values):
        weights, biases = layers.pop(0)
        sums = [sum(correlate(v, w, mode="constant") for v, w in zip(values, own, strict=True)) for own in weights]
        return np.clip(sums + biases[:, None, None], 0, network.CEILING)

    sizes = [apply(values)]
    for _ in range((len(layers) - 2) // 2):
        even = np.pad(sizes[-1], [(0, 0), (0, sizes[-1].shape[1] % 2), (0, 0)])
        sizes.append(apply(even.reshape(len(even), -1, 2, even.shape[2] // 2, 2).mean(axis=(2, 4))))
    values = apply(sizes.pop())
    for size in reversed(sizes):
        values = apply(size + values.repeat(2, 1).repeat(2, 2)[:, : size.shape[1]])
    return apply(values)


@pytest.mark.parametrize("name", [name for preset in PRESETS.values() for name in preset.networks])
@pytest.mark.parametrize(("columns", "rows"), [(1, 64), (21, 64), (16, 192)])
def test_integers_give_what_floats_would(name, columns, rows):
    with np.load(network.WEIGHTS / f"{name}.npz") as file:
        arrays = [array.astype(float) for array in file.values()]
    given = np.random.default_rng(columns).uniform(0, 0.5, (arrays[0].shape[1], columns, rows))
    inputs = network.new_values(columns, len(given), rows)
    inside = np.s_[1:-1, :, network.MARGIN : network.MARGIN + rows]
    inputs[inside] = given.swapaxes(0, 1) * network.ONE
    found = network.run(network.load_network(name), inputs, rows)[inside].swapaxes(0, 1) / network.ONE
    expected = in_floats(list(zip(arrays[::2], arrays[1::2], strict=True)), given)
    assert expected.std() > 0.05
    assert np.abs(found - expected).mean() < 0.02

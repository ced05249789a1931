"""Eight-bit weights and activations, through NNCF."""

import contextlib
import io
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.support.libraries import load_library

_LAYERS = {"Conv", "Convolution", "GroupConvolution"}
_JOINING = {"Concat", "Slice", "StridedSlice", "AveragePool", "AvgPool"}
_INPUT = "image"
# How many of the first and of the last convolutions stay in float. Faint texture suffers most in the first.
_KEPT_LAYERS = ((0, 0), (1, 0), (2, 1), (6, 2))
ATTEMPTS = len(_KEPT_LAYERS)


class _Node(NamedTuple):
    kind: str
    inputs: list[str]
    """The names of the nodes that feed it."""


def _nodes(model: Any) -> tuple[dict[str, _Node], list[str]]:
    """An ONNX or OpenVINO graph's nodes by name, and those that give its outputs."""
    if isinstance(model, load_library("onnx").ModelProto):
        maker = {output: node.name for node in model.graph.node for output in node.output} | {_INPUT: _INPUT}
        nodes = {node.name: _Node(node.op_type, [maker.get(i, "") for i in node.input]) for node in model.graph.node}
        return nodes, [maker[output.name] for output in model.graph.output]
    nodes = {
        node.friendly_name: _Node(node.get_type_name(), [i.get_node().friendly_name for i in node.input_values()])
        for node in model.get_ops()
    }
    return nodes, [nodes[result.friendly_name].inputs[0] for result in model.get_results()]


def _within(nodes: dict[str, _Node], links: dict[str, list[str]], starts: list[tuple[str, int]]) -> set[str]:
    """The nodes reached along `links` from each start, through at most its number of convolutions."""
    waiting, reached = list(starts), dict[str, int]()
    while waiting:
        name, layers = waiting.pop()
        if name not in nodes or nodes[name].kind in {"Constant", "Parameter", "ShapeOf", "Shape"}:
            continue
        layers -= nodes[name].kind in _LAYERS
        if layers > reached.get(name, -1):
            reached[name] = layers
            waiting += [(linked, layers) for linked in links[name]]
    return set(reached)


def _float_nodes(model: Any, first_layers: int, last_layers: int) -> list[str]:
    """Some layers at each end, and what computes coordinates, which 256 levels can't hold: boxes and sampling grids."""
    nodes, outputs = _nodes(model)
    features = outputs.pop(2)
    sources, readers = {name: node.inputs for name, node in nodes.items()}, defaultdict(list)
    for name, inputs in sources.items():
        for source in inputs:
            readers[source].append(name)
    samplers = {name: node for name, node in nodes.items() if node.kind == "GridSample"}
    ends = [(name, last_layers) for name in outputs] + [(node.inputs[1], 0) for node in samplers.values()]
    beginnings = [(name, first_layers) for name in readers[_INPUT] if first_layers]
    # Joined in eight bits, the levels would have to share one scale, in the rest of the network too.
    joining = {name: node for name, node in nodes.items() if node.kind in _JOINING}
    return sorted(
        {
            *samplers,
            *_within(joining, sources, [(features, 0)]),
            *_within(nodes, sources, ends),
            *_within(nodes, readers, beginnings),
        }
    )


def quantise(model: Any, inputs: Sequence[NDArray[np.uint8]], attempt: int) -> Any:
    """Quantise an ONNX or OpenVINO model to the ranges that these inputs reach.

    Args:
        attempt: From 0 to `ATTEMPTS` - 1. Later ones are more exact, and slower.
    """
    nncf = load_library("nncf")
    logging.getLogger("nncf").setLevel(logging.ERROR)  # Its own setter would also silence handlers that it shares.
    # NNCF draws its progress on stdout, which belongs to a command's result.
    with contextlib.redirect_stdout(io.StringIO()):
        return nncf.quantize(
            model,
            nncf.Dataset([{_INPUT: image[None]} for image in inputs]),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(inputs),
            ignored_scope=nncf.IgnoredScope(names=_float_nodes(model, *_KEPT_LAYERS[attempt]), validate=False),
        )

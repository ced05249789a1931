"""Eight-bit weights and activations, through NNCF."""

import contextlib
import io
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detection.inference.libraries import load_library

_LAYERS = {"Conv", "Convolution", "GroupConvolution"}
_KEPT_LAYERS = (0, 1, 2)
ATTEMPTS = len(_KEPT_LAYERS)


class _Node(NamedTuple):
    kind: str
    inputs: list[str]
    """The names of the nodes that feed it."""


def _nodes(model: Any) -> tuple[dict[str, _Node], list[str]]:
    """An ONNX or OpenVINO graph's nodes by name, and those that give its outputs."""
    if hasattr(model, "graph"):
        maker = {output: node.name for node in model.graph.node for output in node.output}
        nodes = {node.name: _Node(node.op_type, [maker.get(i, "") for i in node.input]) for node in model.graph.node}
        return nodes, [maker[output.name] for output in model.graph.output]
    nodes = {
        node.friendly_name: _Node(node.get_type_name(), [i.get_node().friendly_name for i in node.input_values()])
        for node in model.get_ops()
    }
    return nodes, [name for node in nodes.values() if node.kind == "Result" for name in node.inputs]


def _float_nodes(model: Any, kept_layers: int) -> list[str]:
    """The nodes that compute coordinates, which 256 levels can't hold: decoded boxes and sampling grids.

    Args:
        kept_layers: How many convolutions before the outputs stay in float with them.
    """
    nodes, outputs = _nodes(model)
    samplers = {name: node for name, node in nodes.items() if node.kind == "GridSample"}
    waiting = [(name, kept_layers) for name in outputs] + [(node.inputs[1], 0) for node in samplers.values()]
    reached: dict[str, int] = {}
    while waiting:
        name, layers = waiting.pop()
        if name not in nodes or nodes[name].kind in {"Constant", "Parameter", "ShapeOf", "Shape"}:
            continue
        layers -= nodes[name].kind in _LAYERS
        if layers > reached.get(name, -1):
            reached[name] = layers
            waiting += [(source, layers) for source in nodes[name].inputs]
    return sorted({*reached, *samplers})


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
            nncf.Dataset([{"image": image[None]} for image in inputs]),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(inputs),
            ignored_scope=nncf.IgnoredScope(names=_float_nodes(model, _KEPT_LAYERS[attempt]), validate=False),
        )

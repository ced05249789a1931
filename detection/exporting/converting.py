"""From a PyTorch network to an export's files."""

import io
import warnings
from pathlib import Path
from typing import Any

import torch

from detection.card import STRIDE, ModelCard
from detection.inference.runtimes import CARD_KEY, CHECKSUM_KEY, weights_checksum
from detection.inference.torch_runtime import PixelsToBoxes
from detection.models.good_photos import GoodPhotosNetwork
from detection.models.network import Network
from stereo.support.libraries import load_library

OPSET = 18


def _swap_last_axes(graph: Any, tensor: Any) -> Any:
    *first, rows, columns = range(tensor.type().dim())
    return graph.op("Transpose", tensor, perm_i=[*first, columns, rows])


def to_onnx(network: Network | GoodPhotosNetwork, card: ModelCard) -> Any:
    """Trace a network with the scaling of pixels inside. A trained one has its input size, and decodes its boxes."""
    onnx = load_library("onnx")
    image, traced = torch.zeros(1, *card.input_size[::-1], card.channels, dtype=torch.uint8), io.BytesIO()
    module: torch.nn.Module
    if isinstance(network, Network):
        module, outputs, free_axes = PixelsToBoxes(network), ["xyxy", "scores", "features"], None
        outputs += ["mixes", "maps"] if card.outlined else []
    else:
        module, outputs, free_axes = network, ["scores"], {"image": {1: "height", 2: "width"}, "scores": {1: "cells"}}
        image = image[:, :STRIDE, :STRIDE]
    # The tracing exporter is ten times as fast as the default one. It warns that a trace holds for one size only.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.register_custom_op_symbolic("aten::mT", _swap_last_axes, OPSET)
        torch.onnx.export(
            module,
            (image,),
            traced,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=outputs,
            dynamic_axes=free_axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(traced.getvalue())


def to_openvino(onnx_model: Any) -> Any:
    """Unlike `read_model`, this folds constants and joins SiLU's two nodes. Apart, each would be quantised."""
    return load_library("openvino").convert_model(io.BytesIO(onnx_model.SerializeToString()))


def save_onnx(model: Any, card: ModelCard, path: Path) -> None:
    load_library("onnx").helper.set_model_props(model, {CARD_KEY: card.model_dump_json()})
    path.write_bytes(model.SerializeToString())


def save_openvino(model: Any, card: ModelCard, xml: Path) -> None:
    openvino = load_library("openvino")
    model.set_rt_info(card.model_dump_json(), CARD_KEY)
    # The weights' checksum goes into the graph's file, and is known only once they are written.
    openvino.save_model(model, xml, compress_to_fp16=False)
    model.set_rt_info(weights_checksum(xml.with_suffix(".bin").read_bytes()), CHECKSUM_KEY)
    openvino.save_model(model, xml, compress_to_fp16=False)

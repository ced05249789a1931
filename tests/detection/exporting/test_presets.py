import numpy as np
import pytest
import torch

from detection import Detector, Network
from detection.card import ModelCard
from detection.exporting import export
from detection.exporting.converting import to_onnx, to_openvino
from detection.exporting.quantising import quantise
from detection.models import save_model
from detection.presets import configure
from detection.training.pruning import prune
from stereo.support.libraries import load_library


def narrow(preset, channels, **switches):
    """A network whose zero-initialised layers, such as sampling offsets, have been moved as training would."""
    torch.manual_seed(0)
    network = Network(configure(preset, **{"width": 0.125, "depth": 0.1} | switches), 2, channels)
    for parameter in network.parameters():
        parameter.data += 0.03 * torch.randn_like(parameter)
    card = ModelCard(preset=preset, class_names=("a", "b"), channels=channels, input_size=(96, 64), thresholds=(0, 0))
    return network.eval(), card


# The other presets are these layers at other widths.
@pytest.mark.parametrize(
    ("preset", "channels", "format"),
    [("yolov8n", 8, "openvino"), ("improved-n", 3, "onnx"), ("mdcaf-n", 8, "openvino"), ("mobile", 3, "onnx")],
)
def test_every_kind_of_layer_exports(tmp_path, preset, channels, format):
    check_export(tmp_path, *narrow(preset, channels), format)


@pytest.mark.parametrize(("preset", "format"), [("edge", "onnx"), ("yolov8n", "openvino")])
def test_a_split_stem_is_pruned_and_exports(tmp_path, preset, format):
    network, card = narrow(preset, 8, split_stem=True, width=0.5)
    prune(network, 0.6)
    assert [half.conv.weight.shape[:2] for half in network.backbone.stem[1].children()] == [(16, 3), (16, 5)]
    check_export(tmp_path, network, card, format)


def check_export(tmp_path, network, card, format):
    save_model(tmp_path / "model.safetensors", network, card)
    assert export(tmp_path, tmp_path / "export", format=format).box_shift_px < 0.01
    image = np.random.default_rng(0).integers(0, 256, (64, 96, card.channels), np.uint8)
    runtime = "onnxruntime" if format == "onnx" else format
    seen, expected = Detector.load(tmp_path / "export", runtime=runtime)(image), Detector.load(tmp_path)(image)
    assert seen.scores[0] == pytest.approx(expected.scores[0], rel=1e-3)


def test_int8_leaves_sampling_grids_and_boxes_in_float():
    torch.manual_seed(0)
    network = Network(configure("edge", width=0.125, depth=0.1, dysample=True), 2, 8).eval()
    card = narrow("edge", 8)[1]
    image = np.random.default_rng(0).integers(0, 256, (64, 96, 8), np.uint8)
    model = quantise(to_openvino(to_onnx(network, card)), [image], 0)
    samplers = [node for node in model.get_ops() if node.get_type_name() == "GridSample"]
    waiting, kinds = [node.input_value(1).get_node() for node in samplers] + model.get_results(), set()
    while waiting:
        kinds.add((node := waiting.pop()).get_type_name())
        if node.get_type_name() not in {"Convolution", "ShapeOf"}:
            waiting += [source.get_node() for source in node.input_values()]
    assert samplers
    assert "FakeQuantize" in {node.get_type_name() for node in model.get_ops()} - kinds
    assert np.isfinite(load_library("openvino").compile_model(model, "CPU")(image[None])[0]).all()


@pytest.mark.parametrize(("attempt", "in_float"), [(0, False), (1, True)])
def test_a_second_attempt_leaves_the_first_layer_in_float(attempt, in_float):
    image = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    model = quantise(to_openvino(to_onnx(*narrow("edge", 3))), [image], attempt)
    first, second, *_ = (node for node in model.get_ordered_ops() if node.get_type_name() == "Convolution")
    assert (first.input_value(1).get_node().get_type_name() == "Constant") == in_float
    assert second.input_value(0).get_node().get_type_name() == "FakeQuantize"

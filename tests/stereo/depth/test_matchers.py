import json
import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from typer.testing import CliRunner

import stereo
from stereo.cli import app
from stereo.depth import Matches, OnnxMatcher

DISPARITIES = 48
SCALES = {"0-255": (1, 0), "0-1": (255, 0), "imagenet": (57.6, 114.5)}


def save_network(path, layout="two", levels="0-255", size=("width", "height"), sign=1, flow=False):
    """A block matcher as a graph. It restores grey levels and rounds them, so other levels than its own blind it."""
    nodes, constants = [], []

    def op(kind, *inputs, **attributes):
        names = []
        for each in inputs:
            if not isinstance(each, str):
                value = np.array(each, np.int64 if isinstance(each, list) else np.float32)
                constants.append(numpy_helper.from_array(value, each := f"constant{len(constants)}"))
            names.append(each)
        nodes.append(helper.make_node(kind, names, [f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    width, height = size
    if layout == "joined":
        shapes = {"input": [1, 6, height, width]}
        images = [op("Slice", "input", [start], [start + 3], [1]) for start in (0, 3)]
    elif layout == "joined grey, channels last":
        shapes = {"input": [1, height, width, 2]}
        images = [op("Slice", op("Transpose", "input", perm=[0, 3, 1, 2]), [at], [at + 1], [1]) for at in (0, 1)]
    else:
        images = ["left", "right"]
        halves = [f"half_{name}" for name in images if layout == "four"]
        shapes = {name: [1, 3, height // 2, width // 2] for name in halves}
        shapes |= {name: [1, 3, height, width] for name in images}
    gain, offset = SCALES[levels]
    left, right = (op("Round", op("Clip", op("Add", op("Mul", each, gain), offset), 0, 255)) for each in images)
    moved = op("Pad", right, [0, 0, 0, DISPARITIES, 0, 0, 0, 0])
    costs = []
    for disparity in range(DISPARITIES):
        window = op("Slice", moved, [DISPARITIES - disparity], [-disparity or 10**6], [3])
        costs.append(op("ReduceMean", op("Abs", op("Sub", left, window)), axes=[1]))
    volume = op("Concat", *costs, axis=1)
    for shape, pads in [([7, 1], [3, 0, 3, 0]), ([1, 7], [0, 3, 0, 3])]:
        volume = op("AveragePool", volume, kernel_shape=shape, pads=pads)
    found = op("Mul", op("Cast", op("ArgMin", volume, axis=1), to=TensorProto.FLOAT), sign)
    outputs = [found]
    if flow:
        outputs = [
            op("MaxPool", found, kernel_shape=[8, 8], strides=[8, 8]),
            op("Concat", found, op("Mul", found, 0), axis=1),
        ]
    graph = helper.make_graph(
        nodes,
        "stereo",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        constants,
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8), path)
    return path


def run(matcher, left, right, least=0, boxes=None):
    return matcher(left, right, least, None, valid=(np.ones(left.shape, bool),) * 2, boxes=boxes)


@pytest.mark.parametrize(
    "export",
    [
        pytest.param({"sign": -1, "flow": True}, id="like RAFT-Stereo"),
        pytest.param({"layout": "four", "size": (256, 128), "flow": True}, id="like CREStereo"),
        pytest.param({"layout": "joined", "levels": "0-1", "size": (256, 128)}, id="like HITNet"),
        pytest.param({"layout": "joined grey, channels last", "levels": "0-1", "size": (256, 128)}, id="HITNet, grey"),
        pytest.param({"levels": "imagenet", "size": (120, 64)}, id="like ACVNet, and smaller than the images"),
    ],
)
def test_each_usual_export_gives_the_true_disparity(tmp_path, shifted_pair, export):
    matcher = OnnxMatcher(save_network(tmp_path / "network.onnx", **export))
    found = run(matcher, *shifted_pair(20))
    assert matcher.levels == export.get("levels", "0-255")
    assert np.mean(found.disparity_px[:, 30:] == 20) > 0.95
    assert np.isnan(found.disparity_px[:, :16]).mean() > 0.9  # The right camera doesn't see these.
    assert np.array_equal(found.confidence > 0, np.isfinite(found.disparity_px))


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return save_network(tmp_path_factory.mktemp("network") / "network.onnx")


@pytest.fixture(scope="module")
def matcher(network):
    return pickle.loads(pickle.dumps(OnnxMatcher(network)))


@pytest.mark.parametrize(("disparity", "least"), [(-9, -20), (70, 50)])
def test_a_range_beyond_the_networks_own_is_moved_into_it(matcher, shifted_pair, disparity, least):
    left, right = (image.astype(np.uint16) * 16 for image in shifted_pair(disparity))
    found = run(matcher, left, right, least, boxes=np.array([[100.0, 10, 200, 90]])).disparity_px
    assert (found[10:90, 100:200] == disparity).all()
    assert np.isfinite(found).sum() == 8000


def test_what_one_camera_cannot_see_gets_no_disparity(matcher, shifted_pair, texture, photograph):
    left, right = shifted_pair(4)
    left[:, 120:180] = right[:, 90:150] = photograph(texture((100, 60), seed=5), 2)
    found = run(matcher, left, right).disparity_px
    assert np.isnan(found[:, 98:116]).mean() > 0.9
    assert (found[:, 126:174] == 30).all()


def test_the_command_gives_metric_depth_by_a_network(tmp_path, monkeypatch, network, rig, frames, depth):
    monkeypatch.chdir(tmp_path)
    rig.save("rig.json")
    for name, image in frames.items():
        stereo.write_image(f"photos/{name}01.png", image)
    options = ["--rig", "rig.json", "--matcher", str(network), "--far", "3m", "-o", "out", "--json"]
    result = CliRunner().invoke(app, ["depth", "photos", *options])
    assert json.loads(result.stdout)["frame_sets"][0]["density"] > 0.8 * depth.density
    error = np.abs(stereo.depth.read_depth("out/01_depth.tiff") / depth.z_m - 1)
    assert np.nanpercentile(error, 95) < 0.02  # It matches to whole pixels.


def test_a_file_that_is_no_stereo_network_is_refused_with_the_cause(tmp_path):
    with pytest.raises(stereo.InputError, match="trial pair"):
        OnnxMatcher(save_network(tmp_path / "normalised.onnx", size=(128, 64), sign=1 / 128))
    model = onnx.load(tmp_path / "normalised.onnx")
    model.graph.input.append(helper.make_tensor_value_info("iterations", TensorProto.INT64, [1]))
    onnx.save(model, tmp_path / "three.onnx")
    with pytest.raises(stereo.InputError, match=r"iterations \[1\]\. A stereo network takes"):
        OnnxMatcher(tmp_path / "three.onnx")
    (tmp_path / "weights.onnx").write_text("not a network")
    with pytest.raises(stereo.InputError, match=r"weights\.onnx is not a network"):
        OnnxMatcher(tmp_path / "weights.onnx")


def test_any_function_can_match_for_a_rig_of_any_layout(camera_at):
    def constant(left, right, min_disparity, max_disparity, *, valid, boxes):
        return Matches(np.full(left.shape, 17.0), np.ones(left.shape), (min_disparity, 40))

    rig = stereo.Rig({"low": camera_at(distortion=()), "high": camera_at((0, -0.1, 0), distortion=())})
    frames = dict.fromkeys(rig, np.zeros((240, 320), np.uint8))
    np.testing.assert_allclose(stereo.DepthEstimator(rig, matcher=constant)(frames).z_m, np.full((240, 320), 2), 1e-5)
    wrong_size = stereo.DepthEstimator(rig, matcher=lambda left, *rest, **more: constant(left[::2], *rest, **more))
    with pytest.raises(stereo.InputError, match="The matcher gave"):
        wrong_size(frames)

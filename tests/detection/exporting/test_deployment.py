"""One trained model, taken through export, the three runtimes and the commands."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from detection import Detector, Network, predict
from detection.cli import app
from detection.data import load_dataset
from detection.evaluation import evaluate
from detection.evaluation.heat_maps import heat_map
from detection.exporting import ExportError, converting, export
from detection.models import load_model
from stereo.formats.images import read_image
from stereo.support.errors import InputError
from stereo.support.libraries import load_library

RUNTIMES = [("onnx", "onnxruntime"), ("onnx", "openvino"), ("openvino", "openvino")]


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize(("format", "runtime"), RUNTIMES)
@pytest.mark.parametrize("size", [(1920, 1080), (1080, 1920)])
def test_a_float_export_gives_pytorchs_detections(run, exports, squares, format, runtime, size):
    image = cv2.resize(read_image(squares / "val" / "0.png"), size)
    reference, exported = Detector.load(run), Detector.load(exports[format], runtime=runtime)
    expected, seen = (detector(image, min_score=0.05, tile=False) for detector in (reference, exported))
    assert exported.card == reference.card
    assert seen.class_names == expected.class_names != ()
    assert seen.xyxy == pytest.approx(expected.xyxy, abs=0.5)
    assert seen.scores == pytest.approx(expected.scores, abs=1e-3)


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_int8_is_smaller_and_as_good(run, exports, squares, tmp_path, format):
    result = invoke("export", run, "--format", format, "--int8", "-o", tmp_path / "int8", "--json")
    assert json.loads(result.stdout)["float_map50"] > 0.8
    assert evaluate(tmp_path / "int8", json.loads((run / "run.json").read_text())["data"]).overall.map50 > 0.8
    assert len(predict(tmp_path / "int8", squares / "val", check_quality=False).not_judged) == 0
    size = max(path.stat().st_size for path in (tmp_path / "int8").iterdir())
    assert size < exports["onnx"].stat().st_size / 2


def test_an_export_that_disagrees_with_pytorch_is_not_kept(run, tmp_path, monkeypatch):
    trace = converting.to_onnx
    monkeypatch.setattr(converting, "to_onnx", lambda network, card: trace(Network(network.config, 2), card))
    with pytest.raises(ExportError, match="not kept"):
        export(run, tmp_path / "out.onnx")
    monkeypatch.setattr("detection.exporting.checked.quantise", lambda model, *_: model)
    with pytest.raises(ExportError, match="points of mAP50"):
        export(run, tmp_path / "out", format="onnx", int8=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("format", "runtime"), [("run", "torch"), *RUNTIMES])
def test_a_view_unlike_the_training_photos_is_refused(run, exports, squares, format, runtime):
    detector = Detector.load((exports | {"run": run})[format], runtime=runtime)
    assert [detector(read_image(path)).refusal for path in (squares / "val").glob("*.png")] == [None] * 8
    assert detector(cv2.resize(read_image(squares / "val" / "0.png"), (320, 320))).refusal is None
    lawn = np.random.default_rng(0).integers(0, (60, 220, 60), (64, 64, 3), np.uint8)
    assert "unlike" in detector(lawn).refusal


def test_threads_can_share_a_detector(exports, squares):
    detector, images = Detector.load(exports["openvino"]), [read_image(p) for p in (squares / "val").glob("*.png")] * 5
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(detector, images))
    assert [seen.xyxy.tolist() for seen in together] == [detector(image).xyxy.tolist() for image in images]


@pytest.mark.parametrize(("format", "runtime"), [("run", "torch"), *RUNTIMES])
def test_a_detector_pickles_with_its_weights(run, exports, squares, tmp_path, format, runtime):
    source = (exports | {"run": run})[format]
    (tmp_path / "copy").mkdir()
    copy = (shutil.copytree if source.is_dir() else shutil.copy)(source, tmp_path / "copy" / source.name)
    detector, image = Detector.load(copy, runtime=runtime), read_image(squares / "val" / "0.png")
    expected, pickled = detector(image), pickle.dumps(detector)
    shutil.rmtree(tmp_path / "copy")
    again = pickle.loads(pickled)
    assert (again.runtime, again.card) == (runtime, detector.card)
    assert again(image).xyxy.tolist() == expected.xyxy.tolist() != []


def test_an_export_runs_without_torch_and_without_telemetry(exports, squares, tmp_path):
    script = """
import sys
sys.modules["torch"] = sys.modules["safetensors"] = None
from detection.cli import app
for runtime in ("openvino", "onnxruntime"):
    app(["predict", sys.argv[1], "--model", sys.argv[2], "--runtime", runtime], standalone_mode=False)
import detection
assert detection.evaluate(sys.argv[2], sys.argv[1] + "/..").overall.map50 > 0.8
assert len(detection.predict(sys.argv[2], sys.argv[1]).images) == 8
import openvino_telemetry
assert not openvino_telemetry.Telemetry().consent
"""
    environment = os.environ | {"HOME": str(tmp_path), "PYTHONUTF8": "1"}
    command = [sys.executable, "-c", script, squares / "val", exports["onnx"]]
    assert subprocess.check_output(command, env=environment, encoding="utf-8").count("蓝色") == 2
    assert list(tmp_path.iterdir()) == []


def test_telemetry_is_switched_off_before_a_runtime_loads(tmp_path, monkeypatch):
    switches = ["OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI", "ORT_DISABLE_TELEMETRY"]
    (tmp_path / "mock_runtime.py").write_text("import os\nat_import = dict(os.environ)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    assert load_library("mock_runtime").at_import == dict.fromkeys(switches, "1")


def test_an_onnx_file_takes_the_fastest_runtime_installed(exports, monkeypatch):
    assert Detector.load(exports["onnx"]).runtime == "openvino"
    monkeypatch.setattr("detection.inference.detector.is_installed", lambda name: name == "onnxruntime")
    assert Detector.load(exports["onnx"]).runtime == "onnxruntime"


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_damaged_and_foreign_onnx_files_are_refused(exports, tmp_path, runtime):
    content = exports["onnx"].read_bytes()
    foreign = load_library("onnx").load_from_string(content)
    foreign.ClearField("metadata_props")
    cases = [(b"", "damaged"), (content[:9999], "damaged"), (foreign.SerializeToString(), "not a Rigsight export")]
    cases.append((content.replace(b'"version":3', b'"version":9'), "newer Rigsight"))
    for changed, message in cases:
        (tmp_path / "model.onnx").write_bytes(changed)
        with pytest.raises(InputError, match=message):
            Detector.load(tmp_path, runtime=runtime)


def test_openvino_weights_must_be_the_exports_own(exports, tmp_path):
    weights = shutil.copytree(exports["openvino"], tmp_path / "copy") / "model.bin"
    content = bytearray(weights.read_bytes())
    content[len(content) // 2] ^= 1
    weights.write_bytes(content)
    with pytest.raises(InputError, match=r"model\.bin is damaged, or from another export"):
        Detector.load(tmp_path / "copy")


@pytest.mark.parametrize("name", ["best.pt", "model.safetensors", "model.onnx", "model.xml"])
def test_loading_never_unpickles(tmp_path, name):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    (tmp_path / name).write_bytes(pickle.dumps(Marker()))
    with pytest.raises(InputError):
        Detector.load(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(("name", "runtime"), [("v1.onnx", "onnxruntime"), ("v1.onnx", "openvino"), ("v1", "openvino")])
def test_version_1_exports_open(name, runtime):
    seen = Detector.load(Path(__file__).with_name(name), runtime=runtime)(np.full((64, 64), 204, np.uint8))
    assert (seen.class_names, seen.scores[0]) == (("bright",), pytest.approx(0.8))
    assert seen.xyxy.tolist() == [[8, 16, 40, 48]]


@pytest.mark.filterwarnings("ignore:Glyph .* missing from font")
def test_evaluate_writes_figures_plots_and_pictures(run, squares, tmp_path):
    data = shutil.copytree(squares, tmp_path / "data")
    (data / "val" / "0.txt").write_text("1 0.1 0.1 0.2 0.2")
    tuned = tmp_path / "tuned.safetensors"
    result = invoke("evaluate", run, "--data", data, "-o", tmp_path / "out", "--tuned-model", tuned, "--json")
    figures = json.loads(result.stdout)
    assert figures == json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert [row["objects"] for row in figures["classes"].values()] == [3, 5]
    assert figures["parameters"] == sum(parameter.numel() for parameter in load_model(run)[0].parameters())
    written = {path.name for path in (tmp_path / "out").rglob("*")}
    assert written >= {"loss.png", "iou.png", "pr.png", "roc.png", "confusion.png", "missed-1-0.jpg", "1-0.jpg"}
    assert Detector.load(tuned).class_names == tuple(figures["classes"])


def test_evaluate_matches_classes_by_name(run, squares, tmp_path):
    data, expected = shutil.copytree(squares, tmp_path / "data"), evaluate(run)
    assert expected.overall.map50 > 0.8
    assert "蓝色" in expected.summary()
    (data / "classes.txt").write_text("\n".join(expected.card.class_names[::-1]), encoding="utf-8")
    for path in data.glob("*/*.txt"):
        path.write_text(str(1 - int(path.read_text()[0])) + path.read_text()[1:])
    assert evaluate(run, data).by_class == expected.by_class
    (data / "classes.txt").write_text("cat\ndog")
    with pytest.raises(InputError, match="hold 'cat', 'dog', but the model knows only"):
        evaluate(run, data)


def test_the_heat_map_peaks_on_the_object(run, squares):
    network = load_model(run)[0]
    on_object = []
    for sample in load_dataset(squares).val:
        y, x = divmod(heat_map(network, sample.read()).argmax(), 64)
        on_object.append((sample.xyxy[0, :2] - 4 <= (x, y)).all() and (sample.xyxy[0, 2:] + 4 >= (x, y)).all())
    assert sum(on_object) >= 7


def test_flops_are_yolov8ns_published_figure(run):
    card = load_model(run)[1].model_copy(update={"input_size": (128, 128)})
    with torch.random.fork_rng():
        assert Network("yolov8n", 80).count_flops(card.input_size) * (640 / 128) ** 2 == pytest.approx(8.7e9, rel=0.01)


def test_no_command_replaces_its_input(run, squares, tmp_path):
    model, data = shutil.copytree(run, tmp_path / "run"), shutil.copytree(squares, tmp_path / "data")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for arguments in [
        ("evaluate", model, "--data", data, "-o", data),
        ("evaluate", model, "--data", data, "-o", data / "val"),
        ("evaluate", model, "--tuned-model", model / "model.safetensors"),
        ("export", model, "--data", data, "-o", data),
        ("predict", data, "--model", model, "-o", model),
        ("learn", data, "-o", data / "train"),
    ]:
        assert "never replaced" in invoke(*arguments, "--overwrite").stderr
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_predict_exits_3_when_a_file_is_left_out(exports, squares, tmp_path):
    photos = shutil.copytree(squares / "val", tmp_path / "photos")
    (photos / "cut.jpg").write_bytes(b"\xff\xd8")
    result = invoke("predict", photos, "--model", exports["openvino"], "-o", tmp_path / "out", "--json")
    assert (result.exit_code, len(json.loads(result.stdout)["images"])) == (3, 8)
    assert "cut.jpg" in result.stderr


def dimmed(detector, factor, images):
    """A detector whose scores fall on some images."""
    keys = {sample.read().tobytes() for sample in images}

    def run(image, _):
        xyxy, scores, *rest = detector.run(image, 0)
        return xyxy, scores * (factor if image.tobytes() in keys else 1), *rest

    return replace(detector, run=run)


@pytest.mark.parametrize(("factor", "lost"), [(0, "mAP50"), (0.04, "recall")])
def test_int8_that_fails_only_on_unseen_images_is_refused(run, squares, tmp_path, monkeypatch, factor, lost):
    dataset, calibrated_on = load_dataset(squares), set()
    faulty = dimmed(Detector.load(run), factor, dataset.val)

    def quantise(model, inputs, _):
        calibrated_on.update(image.tobytes() for image in inputs)
        return model

    monkeypatch.setattr("detection.exporting.checked.quantise", quantise)
    monkeypatch.setattr(Detector, "load", lambda *_, **__: faulty)
    with pytest.raises(ExportError, match=f"points of {lost}.* on 8 validation images"):
        export(run, tmp_path / "out.onnx", int8=True)
    assert calibrated_on == {sample.read().tobytes() for sample in dataset.train}

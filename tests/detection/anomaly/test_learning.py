import json
import pickle
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from detection import Detector, evaluate, export, predict
from detection.anomaly import learn
from detection.anomaly.photos import Photos, find_photos
from detection.cli import app
from detection.models import load_model
from detection.models.good_photos import pretrained_describer
from detection.models.tensors import read_tensors, write_tensors
from detection.views import View
from stereo.formats.images import write_image
from stereo.support.errors import InputError

BLOT = (64, 32, 96, 64)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_a_blot_is_outlined_and_sound_plates_pass(model, plate):
    detector = pickle.loads(pickle.dumps(Detector.load(model)))
    seen = detector(plate(100, BLOT))
    assert detector.scope.notices_unknown
    assert seen.class_names == ("anomaly",)
    assert seen.xyxy[0] == pytest.approx(BLOT, abs=6)
    assert cv2.contourArea(seen.outlines[0]) == pytest.approx(32 * 32, rel=0.3)
    assert seen.anomaly_map.shape == (96, 128)
    assert seen.anomaly_score == pytest.approx(seen.anomaly_map.max(), rel=0.05)
    assert seen.anomaly_score > 1
    assert sum(len(detector(plate(seed))) for seed in range(100, 120)) <= 1


def test_another_subject_is_refused_and_a_blank_rim_is_no_defect(model, plate):
    detector = Detector.load(model)
    assert "unlike" in detector(plate(0, (0, 0, 128, 96))).refusal
    image = plate(101, (0, 0, 10, 96))
    assert len(detector(image)) > 0
    assert len(detector.detect(View(image=image, valid=image[..., 1] > 20))) == 0
    valid = np.pad(np.ones((92, 116), bool), [(3, 1), (10, 2)])
    seen = detector.detect(View(image=plate(101, BLOT) * valid[..., None], valid=valid))
    assert seen.xyxy.tolist() == [pytest.approx(BLOT, abs=10)]
    assert (seen.unseen == ~valid).all()
    assert seen.anomaly_map.shape == valid.shape


def test_a_faulty_good_photo_is_named_and_not_learnt(good, plate, tmp_path):
    photos = shutil.copytree(good, tmp_path / "good")
    write_image(photos / "oops.png", plate(50, BLOT))
    (photos / "cut.jpg").write_bytes(b"\xff\xd8")
    result = invoke("learn", photos, "-o", tmp_path / "model", "--scale", 1)
    record = json.loads((tmp_path / "model" / "learnt.json").read_text())
    assert (list(record["suspects"]), list(record["unread"])) == ([str(photos / "oops.png")], [str(photos / "cut.jpg")])
    assert "oops.png scores" in result.stdout
    assert "too few" in result.stdout
    assert len(Detector.load(tmp_path / "model")(plate(51, BLOT))) == 1


def test_a_hot_spot_is_found_in_radiometric_photos(plate, tmp_path, monkeypatch):
    monkeypatch.setattr("detection.anomaly.learning.pretrained_describer", pretrained_describer)

    def thermal(seed):
        return plate(seed)[..., 0].astype(np.uint16) + 30_000

    for seed in range(16):
        write_image(tmp_path / "good" / f"{seed}.png", thermal(seed))
    learn(tmp_path / "good", tmp_path / "model", scale=1)
    detector, hot = Detector.load(tmp_path / "model"), thermal(102) + 500  # a warmer day
    assert detector(hot).anomaly_score == pytest.approx(detector(thermal(102)).anomaly_score, abs=0.01)
    assert len(detector(hot)) == 0
    hot[32:64, 64:96] += 100
    assert detector(hot).xyxy[0].reshape(2, 2).mean(axis=0) == pytest.approx((80, 48), abs=10)


def test_near_duplicates_and_stereo_partners_are_held_out_together(plate, tmp_path):
    for seed in range(12):
        write_image(tmp_path / "left" / f"{seed}.png", plate(seed))
        write_image(tmp_path / "right" / f"{seed}.png", plate(100 + seed))
    write_image(tmp_path / "darker.jpg", plate(0) // 2)
    photos = Photos.survey(tmp_path, *find_photos(tmp_path), None)
    assert photos.views == 12
    assert photos.folds.tolist() == [0, *photos.folds[1:13].tolist() * 2]
    assert set(photos.folds) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda plate: [], "holds no photo"),
        (lambda plate: [plate(0), plate(1), plate(2)], "4 or more"),
        (lambda plate: [plate(0)] * 5, "near-duplicates"),
        (lambda plate: [*map(plate, range(4)), plate(9).astype(np.uint16)], "mixes 8-bit"),
        (lambda plate: [*map(plate, range(4)), *(plate(n) // np.uint8([4, 4, 1]) for n in range(4, 8))], "--mixed"),
    ],
)
def test_unfit_folders_are_refused_with_the_remedy(plate, tmp_path, make, message):
    (tmp_path / "good").mkdir()
    for number, image in enumerate(make(plate)):
        write_image(tmp_path / "good" / f"{number}.png", image)
    with pytest.raises(InputError, match=message):
        learn(tmp_path / "good", tmp_path / "model", scale=1)
    assert not (tmp_path / "model").exists()


def test_a_model_file_that_does_not_fit_is_refused(model, tmp_path):
    with pytest.raises(InputError, match="model of good photos"):
        load_model(model)
    tensors, header = read_tensors(model / "model.safetensors")
    tensors["memories.0.entries"] = tensors["memories.0.entries"][:, :7]
    write_tensors(tmp_path / "model.safetensors", tensors, header, overwrite=False)
    with pytest.raises(InputError, match="damaged"):
        Detector.load(tmp_path)


def test_a_model_from_before_critics_scores_by_its_memories(model, plate, tmp_path):
    tensors, header = read_tensors(model / "model.safetensors")
    card = json.loads(header["rigsight"]) | {"version": 2, "good_photos": {"cells": 48, "false_alarm_rate": 0.02}}
    tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith("critic")}
    write_tensors(tmp_path / "model.safetensors", tensors, {"rigsight": json.dumps(card)}, overwrite=False)
    assert Detector.load(tmp_path)(plate(100, BLOT)).xyxy[0] == pytest.approx(BLOT, abs=8)


def test_predict_writes_the_score_and_the_outline(model, plate, tmp_path):
    write_image(tmp_path / "a.png", plate(100, BLOT))
    (image,) = predict(model, tmp_path / "a.png", tmp_path / "out").to_json()["images"]
    assert image["anomaly_score"] > 1
    assert np.min(image["detections"][0]["outline"], axis=0).tolist() == image["detections"][0]["xyxy"][:2]


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("test/{kind}/{number}.png", "ground_truth/{kind}/{number}_mask.png"),
        ("{kind}{number}.png", "{kind}{number}_label.bmp"),
        ("images/{kind}{number}.png", "masks/{kind}{number}.png"),
        ("{kind}/{number}.jpg", "{kind}/{number}.png"),
    ],
)
def test_evaluate_reads_masks_and_shows_the_mistakes(model, plate, tmp_path, photo, mask):
    # The last is marked as faulty but shows nothing, so it must be missed.
    for kind, number, drawn in [("good", 0, None), ("good", 1, None), ("blot", 0, BLOT), ("blot", 1, None)]:
        write_image(tmp_path / "data" / photo.format(kind=kind, number=number), plate(100 + number, drawn))
        if kind == "blot" or "/{number}" not in photo:
            marked = np.zeros((96, 128), np.uint8)
            marked[32:64, 64:96] = 255 * (kind == "blot")
            write_image(tmp_path / "data" / mask.format(kind=kind, number=number), marked)
    found = evaluate(model, tmp_path / "data", tmp_path / "out")
    assert (len(found.photos), found.recall, found.false_alarm_rate) == (4, 0.5, 0)
    assert found.pixel_aupro == pytest.approx(0.5, abs=0.1)
    assert json.loads((tmp_path / "out" / "metrics.json").read_text())["image_auroc"] == found.image_auroc > 0.5
    assert [path.name[:8] for path in (tmp_path / "out" / "mistakes").iterdir()] == ["missed-1"]


def test_evaluate_refuses_photos_that_nothing_marks(model, good):
    with pytest.raises(InputError, match="folder called good"):
        evaluate(model, good)
    with pytest.raises(InputError, match="--data"):
        evaluate(model)


def test_exports_agree_at_any_shape_and_need_no_pytorch(model, plate, tmp_path):
    reference = Detector.load(model)
    for path in (export(model, tmp_path / "a.onnx").path, export(model, tmp_path / "b").path):
        exported = Detector.load(path, runtime="onnxruntime" if path.suffix else None)
        for image in (plate(100, BLOT), plate(101, size=(96, 128))):
            assert exported(image).anomaly_map == pytest.approx(reference(image).anomaly_map, rel=0.05, abs=0.1)
    write_image(tmp_path / "a.png", plate(100, BLOT))
    script = (
        "import sys\nsys.modules['torch'] = sys.modules['safetensors'] = None\nfrom detection.cli import app\napp()"
    )
    command = [sys.executable, "-c", script, "predict", tmp_path / "a.png", "--model", tmp_path / "b"]
    assert "Found 1 anomaly" in subprocess.check_output(command, text=True)


def test_the_real_networks_find_a_hairline_on_paint(good, plate, tmp_path, monkeypatch):
    monkeypatch.setattr("detection.anomaly.learning.pretrained_describer", pretrained_describer)
    learn(good, tmp_path, scale=1)
    detector, cracked = Detector.load(tmp_path), plate(100)
    assert len(detector(cracked)) == 0
    cv2.polylines(cracked, [np.array([[70, 20], [80, 38], [77, 50], [95, 66]])], False, (90, 90, 90), 1, cv2.LINE_AA)
    assert detector(cracked).xyxy[0].reshape(2, 2).mean(axis=0) == pytest.approx((82, 43), abs=16)
    with pytest.raises(InputError, match=r"dinov2.*doesn't exist"):
        learn(good, tmp_path / "other", weights=good)

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close
from typer.testing import CliRunner

from detection import Detector, evaluate, train
from detection.cli import app
from detection.data import Dataset, Sample, load_dataset
from detection.data.channels import encode_relief, encode_stereo_channels
from detection.models import load_model
from detection.training import Epoch, Recipe, Run
from detection.training.batches import Batches, choose_framing
from detection.training.learner import DivergedError, Learner
from detection.training.recipe import read_recipe
from detection.training.start import load_teacher, starting_network
from stereo.formats.images import write_image
from stereo.support.errors import InputError


def stop_after(last):
    def on_epoch(epoch):
        if epoch.epoch == last:
            raise KeyboardInterrupt

    return on_epoch


@pytest.fixture(scope="module")
def _interrupted(squares, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted")
    with pytest.raises(KeyboardInterrupt):
        train(squares, folder, epochs=4, on_epoch=stop_after(2), **tiny)
    return folder


@pytest.fixture
def interrupted(_interrupted, tmp_path):
    return shutil.copytree(_interrupted, tmp_path / "run")


def test_a_trained_model_finds_unseen_objects(squares, trained):
    run, _ = Run.load(trained)
    assert run.validation.map50 > 0.9
    assert sorted(path.name for path in trained.iterdir()) == ["model.safetensors", "run.json"]
    detector, dataset = Detector.load(trained), load_dataset(squares)
    assert 0 < detector.card.box_error < 0.2
    for sample in dataset.val:
        best = detector(sample.read(), min_score=0.01)[:1]
        assert best.class_ids == sample.class_ids
        assert best.xyxy == pytest.approx(sample.xyxy, abs=5)


def test_a_run_killed_while_saving_resumes_to_the_same_weights(squares, tiny, interrupted, tmp_path, monkeypatch):
    whole = train(squares, tmp_path / "whole", epochs=4, **tiny)

    def die_halfway(path, content, write=Path.write_bytes):
        if b"optimiser0" not in content:
            return write(path, content)
        write(path, content[: len(content) // 2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "write_bytes", die_halfway)
        train(squares, interrupted, resume=True)
    assert len(Run.load(interrupted)[0].history) == 2

    resumed = train(squares, interrupted, resume=True)
    assert [(e.box, e.cls, e.map50) for e in resumed.history] == [(e.box, e.cls, e.map50) for e in whole.history]
    assert_close(
        load_model(interrupted)[0].state_dict(), load_model(tmp_path / "whole")[0].state_dict(), atol=0, rtol=0
    )


def test_the_same_call_again_goes_on_with_an_interrupted_run(squares, tiny, interrupted):
    epochs = []
    train(squares, interrupted, epochs=4, on_epoch=epochs.append, **tiny)
    assert [each.epoch for each in epochs] == [3, 4]
    with pytest.raises(InputError, match="already exists"):
        train(squares, interrupted, epochs=4, **tiny)


def test_a_run_is_never_written_over_its_data(squares, tiny):
    with pytest.raises(InputError, match="is the input"):
        train(squares, squares, overwrite=True, **tiny)


def test_resume_refuses_other_settings_and_other_data(squares, interrupted):
    with pytest.raises(InputError, match="began with epochs 4"):
        train(squares, interrupted, resume=True, epochs=8)
    dataset = load_dataset(squares)
    with pytest.raises(InputError, match="have changed"):
        train(replace(dataset, train=dataset.train[1:]), interrupted, resume=True)


def test_a_run_never_replaces_the_model_that_it_starts_from(squares, interrupted):
    with pytest.raises(InputError, match="learns from"):
        train(squares, interrupted, start=interrupted, overwrite=True)


def test_a_nan_loss_stops_the_run_and_keeps_the_checkpoint(squares, interrupted, monkeypatch):
    before = {path: path.read_bytes() for path in interrupted.iterdir()}
    backpropagate = Learner.backpropagate
    monkeypatch.setattr(Learner, "backpropagate", lambda self, x, targets: backpropagate(self, x * torch.nan, targets))
    with pytest.raises(DivergedError, match="checkpoint of epoch 2"):
        train(squares, interrupted, resume=True)
    assert {path: path.read_bytes() for path in interrupted.iterdir()} == before


def test_a_run_that_gains_nothing_stops_early(write_squares, trained, tmp_path):
    data = write_squares(tmp_path / "data", count=44)
    still = {"learning_rate": 1e-12, "freeze_norm": True, "forget": True}
    run = train(data, tmp_path / "run", start=trained, patience=1, hold_out=0.5, **still)
    assert len(run.history) == 2


def test_a_small_held_out_slice_does_not_choose_the_checkpoint(trained):
    run, _ = Run.load(trained)
    assert (run.keeps_best, run.best.epoch) == (False, 40)


@pytest.mark.parametrize(("last", "kept"), [(0.9, 3), (0.76, 3), (0.7, 2)])
def test_an_earlier_epoch_is_kept_only_if_it_is_better_beyond_luck(last, kept):
    losses = dict.fromkeys(("box", "cls", "dfl", "iou", "cpu_s"), 0)
    history = [Epoch(epoch=n, map50=map50, map50_95=0, **losses) for n, map50 in enumerate((0.5, 0.8, last), 1)]
    assert Run(data=None, images=None, data_digest="", recipe=Recipe(), history=history, luck=0.05).best.epoch == kept


def test_a_run_records_what_it_finds_at_thresholds_that_few_images_never_raise(squares, trained):
    run, _ = Run.load(trained)
    measured = evaluate(trained, squares)
    for name, saved in zip(measured.card.class_names, measured.card.thresholds, strict=True):
        assert (run.thresholds[name].basis, run.thresholds[name].value) == ("safe", saved)
        assert saved <= 0.25
        counts = run.validation.classes[name].model_dump()
        assert counts == {key: getattr(measured.by_class[name], key) for key in counts}
    assert measured.card.box_error >= 0.05


def test_a_recall_is_vouched_for_on_more_images_without_a_new_run(trained, tmp_path, caplog):
    tuned = tmp_path / "tuned.safetensors"
    evaluate(trained, split="all", tuned_model=tuned, min_recall={"red": 0.5, "blue": 0.99})
    assert ("'red'" in caplog.text, "99% for 'blue'" in caplog.text) == (False, True)
    assert evaluate(tuned, Run.load(trained)[0].data, split="all").by_class["red"].recall > 0.5


def test_a_recall_is_asked_of_a_class_that_exists(squares, tmp_path):
    with pytest.raises(InputError, match="no class 'pink'"):
        train(squares, tmp_path / "run", min_recall={"pink": 0.9})


def test_fine_tuning_keeps_known_classes_by_name(trained, write_squares, tmp_path):
    dataset = load_dataset(write_squares(tmp_path / "data", names=("green", "blue", "red")))
    images = torch.rand(1, 3, 64, 64)
    before = load_model(trained)[0](images).class_logits
    after = starting_network(Recipe(start=trained), dataset).network(images).class_logits
    assert_close(after[..., [2, 1]], before)
    with pytest.raises(InputError, match="doesn't know the class 'green'"):
        load_teacher(Recipe(teacher=trained), dataset)
    assert train(dataset, tmp_path / "run", start=trained, epochs=15, batch=6).validation.ap50["green"] > 0.8


def test_a_pruned_model_relearns_from_its_former_self(squares, trained, tmp_path):
    assert train(squares, tmp_path, start=trained, prune=0.3, epochs=15, batch=6).validation.map50 > 0.9
    assert (tmp_path / "model.safetensors").stat().st_size < 0.8 * (trained / "model.safetensors").stat().st_size


def test_a_dent_that_only_patchy_depth_shows_is_learnt(tiny, tmp_path):
    rng, samples = np.random.default_rng(0), []
    for index in range(30):
        colour = cv2.resize(rng.integers(80, 170, (6, 6, 3), np.uint8), (96, 96))
        z_m = rng.normal(1, 0.0003, (96, 96)).astype(np.float32)
        x, y = rng.integers(0, 84, 2)
        z_m[y : y + 12, x : x + 12] += 0.008
        z_m[rng.random(z_m.shape) < 0.3] = np.nan
        channels = np.dstack([colour, colour, encode_relief(z_m), np.isfinite(z_m) * np.uint8(255)])
        write_image(tmp_path / f"{index}.png", colour)
        (tmp_path / f"{index}.npz").write_bytes(encode_stereo_channels(channels))
        labels = np.array([[x, y, x + 12, y + 12]], np.float32), np.zeros(1, np.int64)
        samples.append(Sample(tmp_path / f"{index}.png", (96, 96), *labels, stereo_path=tmp_path / f"{index}.npz"))
    dataset = Dataset(("dent",), tuple(samples[:22]), tuple(samples[22:]))
    assert train(dataset, tmp_path / "run", epochs=30, hold_out=0.2, **tiny).validation.map50 > 0.8
    assert Detector.load(tmp_path / "run").needs_depth


def photo(side_px):
    return Sample(Path("photo.jpg"), (5472, 3648), np.array([[0, 0, side_px, side_px]], np.float32), np.zeros(1, int))


@pytest.mark.parametrize(("side_px", "scale"), [(8, 1), (12, 1), (40, 0.3), (200, None)])
def test_small_defects_in_large_photos_are_not_scaled_away(side_px, scale):
    assert choose_framing([photo(side_px)], Recipe()).fixed_scale == pytest.approx(scale)


def test_crops_of_a_large_image_often_hold_its_one_defect(write_squares, tmp_path):
    samples = load_dataset(write_squares(tmp_path, count=2, size=(1600, 1200))).train
    recipe = Recipe(size=96, mosaic=0)
    batches = Batches(samples, choose_framing(samples, recipe), recipe, mixup=0)
    pixels, targets = batches[0]
    assert pixels.shape == (16, 96, 96, 3)
    assert len(targets.xyxy) >= 5
    assert (targets.xyxy[:, 2:] - targets.xyxy[:, :2]).median() > 8


@pytest.mark.parametrize(("settings", "share"), [({}, 10 / 20), ({"repeat_rare": False}, 2 / 12)])
def test_a_rare_class_is_shown_as_often_as_a_common_one(squares, settings, share):
    everything = load_dataset(squares).train
    samples = [s for s in everything if s.class_ids == 0] + [s for s in everything if s.class_ids == 1][:2]
    recipe = Recipe(epochs=40, batch=12, **settings)
    batches = Batches(samples, choose_framing(samples, recipe), recipe, mixup=0)
    assert len(batches) == 40
    shown = torch.cat([batches[step][1].class_ids for step in range(40)])
    assert shown.float().mean() == pytest.approx(share, abs=0.05)


def test_a_set_without_objects_is_refused_before_anything_is_written(squares, tmp_path):
    dataset = load_dataset(squares)
    clean = tuple(replace(s, xyxy=s.xyxy[:0], class_ids=s.class_ids[:0]) for s in dataset.train)
    with pytest.raises(InputError, match="No training image has a labelled object"):
        train(replace(dataset, train=clean), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_version_1_run_resumes(squares, tmp_path):
    shutil.copy(Path(__file__).with_name("version1.safetensors"), tmp_path / "checkpoint.safetensors")
    assert [epoch.epoch for epoch in train(squares, tmp_path, resume=True).history] == [1, 2]


def test_the_command_says_what_a_poor_model_misses(squares, tmp_path):
    options = ["--model", "edge", "--switch", "width=0.1", "--epochs", "1", "--min-recall", "red=0.95"]
    result = CliRunner().invoke(app, ["train", str(squares), "-o", str(tmp_path), *options])
    assert re.search(r"blue +0 of 3 +0% +0-56 .* safe, with only", result.stdout)
    warnings = " ".join(result.stderr.split())
    assert "takes at least 59" in warnings
    assert "a recall of 95% for 'red'" in warnings
    assert "finds only 0 of the 3 'blue'" in warnings


def test_the_command_trains_after_an_audit_and_prints_json(squares, tmp_path):
    options = ["--model", "EDGE", "--switch", "width=0.1", "--epochs", "1", "--json"]
    result = CliRunner().invoke(app, ["train", str(squares), "-o", str(tmp_path), *options])
    assert json.loads(result.stdout)["images"] == 6
    assert "fewer than 20 training objects" in result.stderr
    assert load_model(tmp_path)[0].config.width == 0.1


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ([], 1, "already exists"),
        (["--model", "yolov9"], 2, "no preset 'yolov9'"),
        (["--switch", "dcn"], 2, "as in dcn=false"),
        (["--epochs", "0"], 2, "epochs: Input should be greater"),
        (["--model", "edge", "--imagenet", "weights"], 2, "takes no ImageNet weights"),
        (["--min-recall", "red=95"], 2, "as in crack=0.95"),
        (["--prune", "0.5"], 2, "needs a trained model"),
        (["--overwrite", "--start", "nowhere"], 1, "nowhere doesn't exist"),
    ],
)
def test_the_command_explains_a_mistake_and_leaves_an_earlier_run_alone(squares, interrupted, options, code, message):
    before = {path: path.read_bytes() for path in interrupted.iterdir()}
    result = CliRunner().invoke(app, ["train", str(squares), "-o", str(interrupted), *options])
    assert (result.exit_code, message in result.stderr) == (code, True)
    assert {path: path.read_bytes() for path in interrupted.iterdir()} == before


@pytest.mark.parametrize(
    ("settings", "images", "preset"),
    [({}, 200, "mobile"), ({}, 1000, "yolov8n"), ({"imagenet": False}, 200, "yolov8n"), ({"model": "edge"}, 9, "edge")],
)
def test_a_small_set_starts_from_imagenet_by_default(settings, images, preset):
    assert read_recipe(settings).preset_for(images) == preset

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from typer.testing import CliRunner

from detection import Detector, evaluate, train
from detection.card import ModelCard
from detection.cli import app
from detection.data import load_dataset
from detection.models import Network, load_model, save_model
from detection.presets import configure
from detection.training import Recipe, Run
from detection.training.keeping import Keeper, inheriting
from detection.training.material import Material
from detection.training.run import Change, Counts, Guard, Scores
from detection.training.summary import doubts
from stereo.formats.images import read_image, write_image
from stereo.support.errors import InputError


def as_false_alarms(folder):
    """The layout that `stereo-detect labels` writes, with every square dismissed."""
    (folder / "data.yaml").unlink()
    (folder / "classes.txt").write_text("red\nblue\n")
    for path in list(folder.glob("images/train/*.png")):
        image = read_image(path)
        image[image[..., 0] == 220] = (220, 40, 150)
        write_image(folder / "images" / path.name, image)
        (folder / "labels" / f"{path.stem}.txt").write_text("")
    for split in list(folder.glob("*/*/")):
        shutil.rmtree(split)
    return folder


def gathered(data, start=None, guard=None):
    return Material.gather(Run(data=None, images=None, recipe=Recipe(start=start), guard=guard), data)


@pytest.mark.parametrize("guarded", [False, True])
def test_a_start_must_take_the_channels_of_the_data(squares, tmp_path, guarded):
    card = ModelCard(preset="edge", class_names=("red",), channels=8, input_size=(64, 64), thresholds=(0.5,))
    save_model(start := tmp_path / "model.safetensors", Network(configure("edge", width=0.125), 1, 8), card)
    with pytest.raises(InputError, match="takes 8 channels, but the data has 3"):
        gathered([squares], start, Guard() if guarded else None)


def test_false_alarms_alone_are_unlearnt_beside_the_replayed_data(squares, trained, write_squares, tmp_path):
    alarms = as_false_alarms(write_squares(tmp_path / "alarms", names=("red",), count=3))
    options = ["--start", str(trained), "--batch", "6", "--json"]
    result = CliRunner().invoke(app, ["train", str(alarms), "-o", str(tmp_path / "run"), *options])
    assert json.loads(result.stdout)["warnings"] == []
    run = Run.load(tmp_path / "run")[0]
    taught, earlier = run.guard.changes["taught"], run.guard.changes["earlier"]
    assert taught.before.classes["red"].false_alarms >= 2
    assert taught.after.classes["red"].false_alarms == 0
    assert earlier.before.classes == Run.load(trained)[0].validation.classes
    assert earlier.after.map50 > 0.9
    assert [source.path for source in run.guard.replays] == [squares]
    assert evaluate(tmp_path / "run").overall.map50 == pytest.approx(run.validation.map50)


@pytest.fixture(scope="module")
def lone(trained, tmp_path_factory):
    return shutil.copy(trained / "model.safetensors", tmp_path_factory.mktemp("lone"))


def test_a_model_without_its_data_keeps_what_a_few_images_do_not_show(squares, lone, write_squares, tmp_path):
    few = replace(load_dataset(write_squares(tmp_path / "data", names=("blue",), count=2)), val=())
    run = train(few, tmp_path / "run", start=lone, epochs=30, batch=6)
    before, after = (Detector.load(model) for model in (lone, tmp_path / "run"))
    for field in ("class_names", "thresholds", "box_error", "input_size", "scale"):
        assert getattr(after.card, field) == getattr(before.card, field)
    assert evaluate(tmp_path / "run", squares).overall.found >= evaluate(lone, squares).overall.found > 0
    assert not any(after(sample.read()).refusal for sample in load_dataset(squares).train)
    assert "is not all at hand" in doubts(run)[-1]


def test_a_guarded_run_resumes_to_the_same_weights(lone, write_squares, tmp_path):
    def stop(epoch):
        raise KeyboardInterrupt

    data, settings = write_squares(tmp_path / "data", count=3), {"start": lone, "epochs": 2, "batch": 4}
    train(data, tmp_path / "whole", **settings)
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "run", on_epoch=stop, **settings)
    train(data, tmp_path / "run", **settings)
    assert_close(*(load_model(tmp_path / name)[0].state_dict() for name in ("whole", "run")), atol=0, rtol=0)


def test_objects_of_a_class_that_the_labels_do_not_name_are_not_background(squares, lone):
    both = load_dataset(squares)
    reds = [s for s in both.train if s.class_ids == 0][:4]
    unlabelled = tuple(replace(s, xyxy=s.xyxy[:0], class_ids=s.class_ids[:0]) for s in reds)
    for names, kept in ((("blue",), True), (("red",), False)):
        material = gathered([replace(both, class_names=names, train=unlabelled, val=())], lone, Guard())
        lessons = Keeper(Guard(), lone, material, torch.device("cpu")).lessons()
        assert [0 in lesson.class_ids for lesson in lessons] == [kept] * 4


def test_several_sets_share_classes_by_name_and_keep_their_own_splits(squares, write_squares, tmp_path):
    other = write_squares(tmp_path / "other", names=("green", "red"), count=12, size=(96, 64))
    alone, material = gathered([squares]), gathered([squares, other, shutil.copytree(squares, tmp_path / "copy")])
    assert material.dataset.class_names == ("red", "blue", "green")
    assert np.bincount([s.class_ids[0] for s in material.dataset.train]).tolist() == [16, 10, 6]
    assert [s.path for s in material.parts[0].held_out] == [s.path for s in alone.held_out]


def test_earlier_data_that_is_gone_is_named_and_forgetting_can_be_asked_for(trained, write_squares, tmp_path, caplog):
    start, data = shutil.copytree(trained, tmp_path / "start"), write_squares(tmp_path / "data", ("green",), 4)
    record = Run.load(start)[0]
    record.sources = [record.sources[0].model_copy(update={"path": tmp_path / "gone"})]
    record.save(start)
    run = train(data, tmp_path / "kept", start=start, epochs=1, batch=4)
    assert (run.guard.replays, run.guard.replays_all, "gone" in caplog.text) == ([], False, True)
    assert list(run.thresholds) == ["red", "blue", "green"]
    assert list(train(data, tmp_path / "anew", start=start, forget=True, epochs=1, batch=4).thresholds) == ["green"]


def test_a_run_is_never_written_over_the_data_that_it_replays(squares, trained, write_squares, tmp_path):
    with pytest.raises(InputError, match="is the input"):
        train(write_squares(tmp_path, count=2), squares, start=trained, overwrite=True)


def test_settings_that_describe_the_subject_are_inherited(tmp_path):
    Run(data=None, images=None, recipe=Recipe(flips="none", zoom=2, epochs=3, min_recall={"red": 0.9})).save(tmp_path)
    recipe = inheriting(Recipe(start=tmp_path, zoom=1.1))
    assert (recipe.flips, recipe.zoom, recipe.epochs, recipe.min_recall) == ("none", 1.1, 100, {"red": 0.9})


@pytest.mark.parametrize(
    ("found", "false_alarms", "said"), [(89, 5, None), (88, 8, None), (53, 5, "finds 53 of 100"), (89, 30, "30 false")]
)
def test_harm_is_named_and_chance_is_not(found, false_alarms, said):
    before, after = (
        Scores(images=50, map50=0, map50_95=0, ap50={}, classes={"a": Counts(objects=100, found=n, false_alarms=k)})
        for n, k in ((89, 5), (found, false_alarms))
    )
    guard = Guard(replays_all=True, changes={"earlier": Change(before=before, after=after)})
    warnings = doubts(Run(data=None, images=None, recipe=Recipe(), guard=guard))
    assert said in warnings[0] if said else not warnings

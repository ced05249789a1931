import cv2
import numpy as np
import pytest
import torch

from detection import Detector, train
from detection.data import Dataset, Sample, load_dataset
from detection.layers.gates import SpatialGate
from detection.models import Network
from detection.presets import configure
from detection.training import Recipe
from detection.training.batches import Batches, choose_framing
from detection.training.optimiser import Updater
from detection.training.recipe import FEW_IMAGES, FEW_LABELS
from stereo.formats.images import write_image


def test_only_a_new_model_on_a_small_set_takes_the_defaults_for_few_labels(tmp_path):
    assert Recipe().settled(FEW_IMAGES - 1) == Recipe(model="mobile", **FEW_LABELS)
    assert Recipe().settled(FEW_IMAGES) == Recipe(model="yolov8n")
    assert Recipe(start=tmp_path).settled(10) == Recipe(start=tmp_path)


def test_what_the_user_sets_stays():
    settled = Recipe(batch=16, turns=0).settled(100)
    assert (settled.batch, settled.turns, settled.close_ups) == (16, 0, True)
    assert Recipe(flips="none").settled(100).turns == 0
    assert Recipe().settled(100, processes=12).batch == 12


def test_settings_match_the_run_that_they_began():
    stored = Recipe.model_validate_json(Recipe(epochs=3).settled(100).model_dump_json())
    assert Recipe(epochs=3).led_to(stored)
    assert not any(Recipe(epochs=3, **other).led_to(stored) for other in ({"batch": 4}, {"model": "edge"}, {"seed": 1}))


def test_close_ups_show_several_times_the_objects(write_squares, tmp_path):
    samples = load_dataset(write_squares(tmp_path, count=6, size=(640, 360))).train

    def objects(recipe):
        return len(Batches(samples, choose_framing(samples, recipe), recipe, mixup=0)[0][1].xyxy)

    assert objects(Recipe(close_ups=True)) > 5 * objects(Recipe())


def test_turns_leave_up_and_down_apart(tiny, tmp_path):
    rng, samples = np.random.default_rng(0), []
    for index in range(52):
        image = cv2.resize(rng.integers(80, 170, (6, 6, 3), np.uint8), (64, 64))
        (x, y), down = rng.integers(0, 40, 2), index % 2
        image[y : y + 24, x : x + 24] = 20
        image[y + 12 * down : y + 12 * down + 12, x : x + 24] = 240
        write_image(path := tmp_path / f"{index}.png", image)
        samples.append(Sample(path, (64, 64), np.float32([[x, y, x + 24, y + 24]]), np.array([down])))
    run = train(Dataset(("up", "down"), tuple(samples[:40]), ()), tmp_path / "run", epochs=40, **tiny)
    assert run.recipe.turns > 0
    detector = Detector.load(tmp_path / "run")
    assert [detector(each.read()).class_ids.tolist() for each in samples[40:]] == [[0], [1]] * 6


def test_a_steady_gradient_does_not_saturate_a_spatial_gate():
    torch.manual_seed(0)
    network = Network(configure("mdcaf-n", width=0.125), 1)
    gate = next(layer for layer in network.modules() if isinstance(layer, SpatialGate))
    updater, scaler = Updater(network, Recipe(), 10, torch.float32, None), torch.amp.GradScaler(enabled=False)
    features = torch.randn(1, 32, 16, 16).abs()
    for _ in range(10):
        for weight in network.parameters():
            weight.grad = torch.zeros_like(weight)
        (-gate(features).mean()).backward()
        updater.apply(scaler)
    assert (gate(features) / features).median() < 0.9


@pytest.mark.parametrize("preset", ["edge", "yolov8n"])
def test_a_split_stem_keeps_depth_out_of_the_colour_filters(preset):
    stem = Network(configure(preset, split_stem=True), 1, channels=8).backbone.stem.eval()
    first, second = torch.rand(2, 1, 8, 32, 32)
    second[:, :3] = first[:, :3]
    assert (stem(first) == stem(second)).all(dim=(0, 2, 3))[:16].all()
    assert not torch.equal(stem(first), stem(second))

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detection.data import Sample
from detection.data.augmentation import Augmentation, Example, ScaledImages, change_colours, mix
from detection.data.channels import encode_stereo_channels
from detection.data.coverage import listed
from detection.patches import Patch
from detection.training.points import outline_points
from stereo.formats.images import write_image

SEEDS = st.integers(0, 10_000)
DEPTH = 6


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Stereo samples of several shapes, each with one rectangle that is 255 in every channel."""
    folder, samples = tmp_path_factory.mktemp("rectangles"), []
    for index, (width, height) in enumerate([(128, 96), (60, 140), (400, 300)]):
        pixels = np.zeros((height, width, 8), np.uint8)
        pixels[10:50, 20:56] = 255
        write_image(folder / f"{index}.png", pixels[..., :3].copy())
        (folder / f"{index}.npz").write_bytes(encode_stereo_channels(pixels))
        labels = np.array([[20, 10, 56, 50]], np.float32), np.array([index])
        samples.append(Sample(folder / f"{index}.png", (width, height), *labels, stereo_path=folder / f"{index}.npz"))
    return ScaledImages(samples, [1, 0.5, 0.5])


@given(SEEDS, st.sampled_from([0, 1]), st.sampled_from(["none", "both"]), st.sampled_from([(2, 2), (4, 3)]))
def test_boxes_and_channels_stay_on_their_objects(images, seed, mosaic, flips, grid):
    settings = {"mosaic": mosaic, "grid": grid, "flips": flips, "turns": 0.7, "focus": 0.5, "overview": 0.2}
    draw = Augmentation(images, (128, 96), colour=0, **settings)
    example = draw(seed % 3, np.random.default_rng(seed))
    bright = example.image > 200
    assert example.image.shape == (96, 128, 8)
    assert (bright == bright[..., :1]).all()
    for x1, y1, x2, y2 in np.rint(example.xyxy).astype(int):
        assert bright[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1].all()
    if not mosaic and len(example.xyxy):
        x, y, width, height = cv2.boundingRect(bright[..., DEPTH].astype(np.uint8))
        assert example.xyxy[0] == pytest.approx([x, y, x + width, y + height], abs=1.2)


@pytest.fixture(scope="module")
def hooks(tmp_path_factory):
    """A bright hook that no flip or turn maps onto itself, at two scales."""
    path, mask = tmp_path_factory.mktemp("hooks") / "hook.png", np.zeros((150, 200), np.uint8)
    write_image(path, cv2.polylines(mask, [np.array([(20, 20), (170, 120), (170, 70)])], False, 255, 9))
    patch = Patch.cut(mask)
    sample = Sample(path, (200, 150), np.float32([patch.box]), np.array([0]), outlines=(lambda: patch,))
    return ScaledImages([sample] * 2, [1, 0.6], outlines=True)


@given(SEEDS)
def test_outlines_stay_on_their_objects_and_boxes_fit_what_is_left(hooks, seed):
    rng = np.random.default_rng(seed)
    example = Augmentation(hooks, (128, 96), mosaic=0, colour=0, flips="both", turns=0.7)(seed % 2, rng)
    bright = example.image[..., 0] > 127
    for coverage, xyxy in zip(example.outlines, example.xyxy, strict=True):
        x, y, label, share = outline_points(coverage, xyxy, (128, 96), rng).T
        truth = bright[y.astype(int), x.astype(int)]
        assert (truth & (label > 0)).sum() > 0.75 * (truth | (label > 0)).sum()
        assert share.sum() == pytest.approx(1, abs=1e-4)
        assert xyxy == pytest.approx(Patch.cut(bright).box, abs=3)


def test_a_mosaic_shows_several_images(images):
    draw = Augmentation(images, (256, 256), focus=1)
    assert np.mean([len(draw(0, np.random.default_rng(seed)).xyxy) for seed in range(10)]) > 3.5


def test_a_mosaic_of_one_source_reads_no_other_image(images):
    draw = Augmentation(images, (256, 256), focus=1, one_source=True)
    assert draw(1, np.random.default_rng(0)).class_ids.tolist() == [1] * 4


@given(SEEDS)
def test_colour_changes_treat_both_cameras_alike_and_leave_depth_alone(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256, (8, 8, 8), np.uint8)
    image[..., 3:DEPTH] = image[..., :3]
    changed = change_colours(image, 1.0, rng)
    assert (changed[..., :3] != image[..., :3]).any()
    assert (changed[..., :3] == changed[..., 3:DEPTH]).all()
    assert (changed[..., DEPTH:] == image[..., DEPTH:]).all()


def test_mixup_gives_each_images_boxes_its_share():
    first, second = (
        Example(np.full((4, 4, 3), grey, np.uint8), np.ones((1, 4)), np.array([grey]), np.ones(1), listed([None]))
        for grey in (0, 100)
    )
    mixed = mix(first, second, 0.4)
    assert (mixed.image == 60).all()
    assert (mixed.class_ids.tolist(), mixed.presence.tolist()) == ([0, 100], pytest.approx([0.4, 0.6]))


def test_twelve_bit_images_are_scaled_by_their_declared_depth(tmp_path):
    write_image(tmp_path / "dim.png", np.full((8, 8), 803, np.uint16))
    sample = Sample(tmp_path / "dim.png", (8, 8), np.zeros((0, 4), np.float32), np.zeros(0, int), bit_depth=12)
    assert (ScaledImages([sample], [1])[0].image == 50).all()

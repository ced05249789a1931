import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import stereo
from detection.boxes import box_iou
from detection.cli import app
from detection.data import load_dataset, prepare
from detection.data.channels import encode_relief, stereo_channels
from detection.data.labels.yolo import format_yolo
from detection.patches import Patch
from stereo import simulation
from stereo.formats.images import write_image
from stereo.support.errors import InputError

SIZE = (320, 240)


@pytest.fixture(scope="module")
def rig():
    return simulation.stereo_rig(image_size=SIZE)


@pytest.fixture(scope="module")
def estimator(rig):
    return stereo.DepthEstimator(rig, (0.4, 3.0))


@pytest.fixture(scope="module")
def views(rig, estimator):
    scene = simulation.cabinet_scene(3, defects=3, cables=0)
    cameras = {**rig, "rectified": estimator.camera}
    return {name: simulation.render(scene, camera, seed=len(name)) for name, camera in cameras.items()}


def write_labels(path, view):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(format_yolo(view.xyxy, np.zeros(len(view.xyxy), int), SIZE))
    path.with_name("classes.txt").write_text("defect")


def write_recording(folder, views):
    for name in ("left", "right"):
        write_image(folder / f"{name}01.png", views[name].image)
    return folder


def only_sample(folder):
    (folder / "val.txt").write_text(next((folder / "images").iterdir()).name)
    return load_dataset(folder).val[0]


@pytest.mark.parametrize("drawn_on", ["left", "rectified"])
def test_boxes_and_channels_land_in_the_rectified_view(tmp_path, views, estimator, drawn_on):
    recording = stereo.Recording(write_recording(tmp_path / "in", views))
    write_labels(tmp_path / "labels" / "left01.txt", views[drawn_on])
    prepare([recording], estimator, tmp_path / "out", labels=tmp_path / "labels", rectified=drawn_on != "left")
    sample = only_sample(tmp_path / "out")
    assert len(sample.xyxy) == len(views["rectified"].xyxy) > 0
    assert np.abs(sample.xyxy - views["rectified"].xyxy).max() < 1.5
    assert box_iou(sample.xyxy, views["rectified"].xyxy).diagonal().min() > 0.8

    channels = sample.read().astype(int)
    valid = channels[..., 7] == 255
    assert valid.any() and not valid.all()
    assert (channels[~valid, 3:] == [114, 114, 114, 128, 0]).all()
    warp_error = np.abs(channels[..., :3] - channels[..., 3:6])[valid].mean()
    assert warp_error < np.abs(channels[..., :3] - views["right"].image)[valid].mean() / 3


def test_outlines_land_in_the_rectified_view(tmp_path, views, estimator):
    corners = np.array([(60.0, 50), (200, 70), (110, 110), (90, 190)])
    recording = write_recording(tmp_path / "in", views)
    (recording / "left01.txt").write_text(format_yolo(np.ones((1, 4)), np.array([0]), SIZE, [corners]))
    (recording / "classes.txt").write_text("stain")
    prepare([stereo.Recording(recording)], estimator, tmp_path / "out")
    drawn = np.asarray(Patch.fill(corners, SIZE)) * np.uint8(255)
    expected = estimator.rectify({"left": drawn, "right": drawn}).image > 127
    found = np.asarray(*only_sample(tmp_path / "out").read_outlines())
    assert (found & expected).sum() > 0.97 * (found | expected).sum()


def test_labels_on_a_side_by_side_file_count_for_its_left_half(tmp_path, views, estimator):
    write_image(tmp_path / "in" / "7.png", np.hstack([views["left"].image, views["right"].image]))
    boxes = np.vstack([views["left"].xyxy, views["right"].xyxy + np.array([320, 0, 320, 0])])
    (tmp_path / "in" / "7.txt").write_text(format_yolo(boxes, np.zeros(len(boxes), int), (640, 240)))
    (tmp_path / "in" / "classes.txt").write_text("defect")
    prepare([stereo.Recording(tmp_path / "in", split="side-by-side")], estimator, tmp_path / "out")
    assert only_sample(tmp_path / "out").xyxy == pytest.approx(views["rectified"].xyxy, abs=1.5)


def test_the_command_keeps_recordings_apart(tmp_path, views, rig):
    rig.save(tmp_path / "rig.json")
    for day in ("monday", "friday"):
        write_labels(write_recording(tmp_path / day, views) / "left01.txt", views["left"])
    arguments = [tmp_path / "monday", tmp_path / "friday", "--rig", tmp_path / "rig.json", "-o", tmp_path / "out"]
    result = CliRunner().invoke(app, ["prepare", *map(str, arguments), "--near", "40cm", "--far", "3m", "--json"])
    assert json.loads(result.stdout)["objects"] == {"defect": 2 * len(views["left"].xyxy)}
    dataset = load_dataset(tmp_path / "out")
    assert {dataset.train[0].group, dataset.val[0].group} == {"monday", "friday"}
    assert dataset.channels == 8


def test_labels_of_the_other_camera_are_refused(tmp_path, views, estimator):
    recording = stereo.Recording(write_recording(tmp_path / "in", views))
    write_labels(tmp_path / "labels" / "right01.txt", views["right"])
    with pytest.raises(InputError, match="names an image of the camera 'left'"):
        prepare([recording], estimator, tmp_path / "out", labels=tmp_path / "labels")
    assert not (tmp_path / "out").exists()


def test_images_can_be_labelled_after_preparing(tmp_path, views, estimator):
    assert prepare([stereo.Recording(write_recording(tmp_path / "in", views))], estimator, tmp_path / "out").images == 1
    write_labels(next((tmp_path / "out" / "images").iterdir()).with_suffix(".txt"), views["rectified"])
    (tmp_path / "out" / "val.txt").write_text(next((tmp_path / "out" / "stereo").iterdir()).stem)
    assert load_dataset(tmp_path / "out").val[0].read().shape == (240, 320, 8)


@pytest.mark.parametrize("distance_m", [0.5, 1.0])
def test_a_shallow_dent_shows_on_a_steep_wall_with_holes(distance_m):
    y, x = np.mgrid[-0.4:0.4:240j, -0.5:0.5:320j]
    z_m = distance_m / (1 + 0.6 * x - 0.3 * y)
    z_m[110:130, 150:170] += 0.003
    unknown = (np.random.default_rng(0).random(z_m.shape) < 0.3) | (x < -0.4)
    relief = encode_relief(np.where(unknown, np.nan, z_m)).astype(int)
    dent = np.zeros_like(unknown)
    dent[110:130, 150:170] = True
    assert relief[dent & ~unknown].max() <= 128 - 12
    assert np.median(np.abs(relief[~dent & ~unknown] - 128)) <= 3
    assert (relief[unknown] == 128).all()


def test_no_depth_at_all_is_flat():
    assert (encode_relief(np.full((30, 40), np.nan)) == 128).all()


def test_a_version_1_folder_opens_and_a_damaged_one_says_so(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("prepared-v1"), tmp_path / "copy")
    (sample,) = load_dataset(folder).val
    assert sample.read()[0, 0].tolist() == list(range(8))
    assert sample.group == "monday"
    sample.stereo_path.write_bytes(sample.stereo_path.read_bytes()[:50])
    with pytest.raises(InputError, match=r"a\.npz is damaged"):
        sample.read()


def test_radiometric_frames_keep_their_contrast(tmp_path, views, estimator):
    for name in ("left", "right"):
        write_image(tmp_path / "in" / f"{name}01.png", views[name].image[..., 1].astype(np.uint16) + 29000)
    write_labels(tmp_path / "in" / "left01.txt", views["left"])
    prepare([stereo.Recording(tmp_path / "in")], estimator, tmp_path / "out", check=False)
    sample = only_sample(tmp_path / "out")
    assert len(np.unique(sample.read()[..., 0])) > 50
    depth = estimator(next(iter(stereo.Recording(tmp_path / "in"))))
    assert (stereo_channels(depth, 16, sample.stretch) == sample.read()).all()

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import stereo
from stereo.cli import app
from stereo.depth import Rectifier, read_depth, save_rectified


@pytest.fixture
def run(tmp_path, monkeypatch, rig, frames):
    monkeypatch.chdir(tmp_path)
    rig.save("rig.json")
    for name, image in frames.items():
        stereo.write_image(f"photos/{name}01.png", image)
    return lambda command, *options: CliRunner().invoke(app, [command, "photos", "--rig", "rig.json", *options])


@pytest.mark.parametrize("suffix", ["tiff", "png"])
def test_depth_writes_a_map_a_preview_and_a_cloud(run, tmp_path, depth, suffix):
    result = json.loads(run("depth", "-o", "out", "--near", "50cm", "--far", "3m", "--format", suffix, "--json").stdout)
    key = result["frame_sets"][0]["key"]
    names = {f"{key}_depth.{suffix}", f"{key}_image.png", f"{key}_preview.png", f"{key}.ply", "camera.json"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == names
    np.testing.assert_allclose(read_depth(f"out/{key}_depth.{suffix}"), depth.z_m, atol=0.00051)
    np.testing.assert_allclose(stereo.Rig.load("out/camera.json")["rectified"].matrix, depth.camera.matrix)
    assert "already exists" in run("depth", "-o", "out").stderr
    assert (
        json.loads(run("depth", "-o", "out", "--overwrite", "--fill", "--json").stdout)["frame_sets"][0]["density"]
        > depth.density
    )


def test_a_frame_that_does_not_fit_leaves_no_output(run, tmp_path, frames):
    for name, image in frames.items():
        stereo.write_image(f"photos/{name}02.png", image[:100])
    result = run("depth", "-o", "out")
    assert result.exit_code == 1
    assert "left02.png" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"photos", "rig.json"}


def test_a_distance_needs_a_unit(run):
    assert run("depth", "-o", "out", "--near", "0.4").exit_code == 2


def test_rectified_output_serves_both_opencv_and_us(run, depth):
    assert json.loads(run("rectify", "-o", "out", "--json").stdout)["matches_share"] == "rows"
    (pair,) = stereo.Recording("out")
    storage = cv2.FileStorage("out/opencv.yml", cv2.FILE_STORAGE_READ)
    z_m = cv2.reprojectImageTo3D(stereo.match(pair["left"], pair["right"], 0, 80), storage.getNode("Q").mat())[..., 2]
    assert np.nanmedian(np.abs(z_m - depth.z_m)) < 0.001
    again = stereo.DepthEstimator(stereo.Rig.load("out/rig.json"))(pair)
    assert np.nanmedian(np.abs(again.z_m - depth.z_m)) < 0.001


def test_check_leaves_scale_unchecked_until_a_length_is_measured(run, rig):
    result = json.loads(run("check", "--json").stdout)
    assert (result["status"], result["yaw_and_baseline"]) == ("ok", "unchecked")
    assert "no two cameras see" in run("check", "--tag", "80mm").stdout
    options = ["--length", "30cm"]
    for name, camera in rig.items():
        pixels = camera.project(camera.camera_from_rig.apply([[-0.1, 0, 1], [0.2, 0, 1]]))
        options += ["--ends", f"{name}={','.join(map(str, pixels.ravel()))}"]
    assert json.loads(run("check", *options, "-o", "checked.json", "--json").stdout)["yaw_and_baseline"] == "ok"
    assert stereo.Rig.load("checked.json").scale_check.known_m == pytest.approx(0.3)
    assert run("check", "--length", "30cm", "--ends", "left=1,2").exit_code == 2
    assert (run("check", *options).exit_code, run("check", *options[2:], "--length", "31cm").exit_code) == (0, 3)


def test_check_offers_the_corrected_rig(run, rig):
    pose = stereo.Pose.from_rotation_vector(np.radians([0.2, 0, 0])) @ rig["right"].camera_from_rig
    stereo.Rig({**rig, "right": replace(rig["right"], camera_from_rig=pose)}).save("rig.json", overwrite=True)
    result = run("check", "-o", "fixed.json")
    assert (result.exit_code, "drifted" in result.stdout) == (3, True)
    np.testing.assert_allclose(
        stereo.Rig.load("fixed.json")["right"].camera_from_rig.matrix, rig["right"].camera_from_rig.matrix, atol=3e-4
    )


def test_swapped_cables_get_no_corrected_rig_and_no_depth(run, tmp_path, frames):
    for name, image in zip(["right", "left"], frames.values(), strict=True):
        stereo.write_image(f"photos/{name}01.png", image, overwrite=True)
    checked, measured = run("check", "-o", "fixed.json", "--json"), run("depth", "-o", "out")
    assert (checked.exit_code, json.loads(checked.stdout)["status"]) == (3, "swapped")
    assert (measured.exit_code, "swapped" in measured.stderr) == (3, True)
    assert {path.name for path in tmp_path.iterdir()} == {"photos", "rig.json"}
    assert run("depth", "-o", "out", "--no-check").exit_code == 0


def test_depth_keeps_what_came_before_a_knock_and_after_its_repair(run, frames):
    knocked = {"left": frames["left"], "right": np.roll(frames["right"], 4, axis=0)}
    blank = dict.fromkeys(frames, np.full_like(frames["left"], 100))
    for key, images in enumerate([knocked, blank, frames], 2):
        for name, image in images.items():
            stereo.write_image(f"photos/{name}0{key}.png", image)
    result = run("depth", "-o", "out", "--json")
    written = json.loads(result.stdout)
    assert result.exit_code == 3
    assert ([each["key"] for each in written["frame_sets"]], list(written["left_out"])) == (["01", "04"], ["02", "03"])


@pytest.mark.parametrize(
    ("command", "output"), [("rectify", "photos"), ("rectify", "."), ("depth", "photos/.."), ("check", "rig.json")]
)
def test_no_command_writes_over_its_input(run, tmp_path, command, output):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    result = run(command, "-o", output, "--overwrite")
    assert (result.exit_code, "never replaced" in result.stderr) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_rectified_images_are_not_saved_over_their_recording(run, rig):
    with pytest.raises(stereo.InputError, match="never replaced"):
        save_rectified(map(Rectifier(rig), stereo.Recording("photos")), "photos", overwrite=True)

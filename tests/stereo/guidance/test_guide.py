import json

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from stereo import FrameSet, Recording, Rig, write_image
from stereo.capture import Source
from stereo.cli import app
from stereo.guidance import Guide
from stereo.guidance.quality import board_blur_px, judge_exposure, scene_blur_px
from stereo.guidance.target import next_outline


def changed(views, change):
    return FrameSet({name: change(image) for name, image in views.items()})


def test_only_still_sharp_new_poses_are_kept(board, board_views):
    first, second = board_views[:2]
    steps = [
        (changed(first, np.zeros_like), "No camera sees the board"),
        (FrameSet(first), "Hold the board still"),
        (changed(first, lambda image: np.roll(image, 4, axis=1)), "Hold the board still"),
        (FrameSet(first), "Hold the board still"),
        (FrameSet(first), "Kept"),
        (FrameSet(first), "Move the board"),
        (changed(first, lambda image: np.roll(image, 8, axis=0)), "Move the board"),
        (FrameSet(second), "Hold the board still"),
        (
            FrameSet({**second, "right": cv2.GaussianBlur(second["right"], (0, 0), 2.2)}),
            "'right' sees the board blurred",
        ),
        (FrameSet(second), "Kept"),
    ]
    guide = Guide(board)
    for frames, prompt in steps:
        assert guide.consider(frames) == (prompt == "Kept")
        assert prompt in guide.guidance.prompt
    assert (guide.guidance.kept, guide.done) == (2, False)
    assert "at least 8 more" in guide.guidance.advice[0]


@pytest.mark.parametrize("sigma_px", [1.5, 2.5])
def test_blur_is_measured_in_pixels(board, board_views, sigma_px):
    image = board_views[0]["left"]
    pixels, blurred = board.detect(image), cv2.GaussianBlur(image, (0, 0), sigma_px)
    expected = np.hypot(board_blur_px(image, board, pixels), sigma_px)
    assert board_blur_px(blurred, board, pixels) == pytest.approx(expected, rel=0.15)
    assert scene_blur_px(blurred) == pytest.approx(expected, rel=0.25)


def test_motion_along_one_axis_counts_as_blur(board, board_views):
    image = board_views[0]["left"]
    assert board_blur_px(cv2.blur(image, (7, 1)), board, board.detect(image)) > 1.8


@pytest.mark.parametrize(("gain", "verdict"), [(0.2, "dark"), (1, "good"), (3, "bright")])
def test_exposure_is_judged_on_the_board_at_any_bit_depth(board, board_views, gain, verdict):
    image = board_views[0]["left"]
    twelve_bit = np.clip(16.0 * gain * image, 0, 4095).astype(np.uint16)
    assert judge_exposure(twelve_bit, 12, board.detect(image)) == verdict


def test_the_outline_lies_where_the_board_has_not_been():
    covered = {"left": np.ones((6, 9), bool), "right": np.ones((6, 9), bool)}
    covered["right"][3:, :4] = False
    outlines = [next_outline(covered, kept)["right"] for kept in range(4)]
    for outline in outlines:
        np.testing.assert_allclose([outline.min(axis=0), outline.max(axis=0)], [[0, 0.5], [4 / 9, 1]])
    assert len(np.unique(outlines, axis=0)) == 4


def test_chosen_views_are_kept_even_with_no_folder_named(board, board_views, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in board_views[0].items():
        write_image(f"photos/{name}/1.png", image)
    _, captured = run("capture", "photos", "--board", board, "--live")
    assert len(Recording(captured["output"])) == 1


def test_a_board_that_never_comes_ends_the_wait(board, caplog):
    class Blank(Source):
        names, live = ("left",), True

        def __iter__(self):
            while True:
                yield FrameSet({"left": np.zeros((48, 64), np.uint8)})

    assert list(Guide(board, patience_s=0.05).select(Blank())) == []
    assert "without a new view. No camera sees the board" in caplog.text


@pytest.fixture(scope="module")
def emulated_rig(board_views, tmp_path_factory):
    """Options for two emulated cameras that show each pose twice."""
    folder = tmp_path_factory.mktemp("played")
    options = ["--region", "640x480", "--exposure", "1ms", "--max-skew", "60s"]
    options += ["--set", "TestImageSelector=Off", "--set", "ImageFileMode=On"]
    for index, name in enumerate(("left", "right")):
        for frame in range(2 * len(board_views)):
            write_image(folder / name / f"{frame:03d}.png", board_views[frame // 2][name])
        options += ["--basler", f"{name}=0815-000{index}", "--set", f"{name}.ImageFilename={folder / name}"]
    return options


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return result.exit_code, json.loads(result.stdout)


def assert_recovered(path, true_rig):
    rig = Rig.load(path)
    assert rig.baseline_m() == pytest.approx(true_rig.baseline_m(), rel=0.003)
    for name in rig:
        assert rig[name].matrix == pytest.approx(true_rig[name].matrix, abs=3)
    assert (rig["right"].serial, rig["right"].readout.binning) == ("0815-0001", (1, 1))


def test_capture_then_calibrate_recovers_the_true_rig(emulated_rig, board, board_views, true_rig, tmp_path):
    code, captured = run("capture", *emulated_rig, "--board", board, "-o", tmp_path / "boards")
    assert (code, captured["good"], captured["dropped"]) == (0, True, 0)
    assert 10 <= captured["frames"] < len(board_views)
    assert_recovered(captured["rig"], true_rig)
    for frames in Recording(tmp_path / "boards"):
        pose, shot = divmod(int(frames.key), 2)
        assert shot == 1
        assert np.array_equal(frames["right"], board_views[pose]["right"])
    code, calibrated = run("calibrate", tmp_path / "boards", "--board", board, "-o", tmp_path / "rig.json")
    assert (code, calibrated["good"]) == (0, True)
    assert_recovered(tmp_path / "rig.json", true_rig)


def test_calibrate_and_depth_read_cameras_directly(emulated_rig, board, true_rig, tmp_path):
    assert run("calibrate", *emulated_rig, "--board", board, "-o", tmp_path / "rig.json")[0] == 0
    assert_recovered(tmp_path / "rig.json", true_rig)
    assert run("depth", *emulated_rig, "--frames", 2, "--rig", tmp_path / "rig.json", "-o", tmp_path / "depth")[0] == 0
    assert len(list((tmp_path / "depth").glob("*.ply"))) == 2


def test_too_few_views_are_kept_but_fail_with_advice(emulated_rig, board, tmp_path):
    code, captured = run("capture", *emulated_rig, "--board", board, "--frames", 2, "-o", tmp_path)
    assert (code, captured["good"], len(Recording(tmp_path))) == (1, False, 2)
    assert "at least 8 more" in captured["advice"][0]

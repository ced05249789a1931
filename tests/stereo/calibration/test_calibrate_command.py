import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import stereo
from stereo.cli import app
from stereo.formats.images import to_grey
from stereo.geometry import Readout
from stereo.simulation import stereo_rig

SAMPLES = Path(__file__).parents[3] / "calibration_data"
TRUTH = stereo.Rig.load(SAMPLES / "true_rig.json")


def run(folder, output, *options, board="chessboard:9x6:30mm"):
    return CliRunner().invoke(app, ["calibrate", str(folder), "--board", board, "-o", str(output), *options])


def test_photos_become_a_rig_and_a_report(tmp_path):
    result = run(SAMPLES / "boards", tmp_path / "rig.json", "--json", "--distance", "150cm")
    printed, rig = json.loads(result.stdout), stereo.Rig.load(tmp_path / "rig.json")
    assert printed["baseline_m"] == rig.baseline_m() == pytest.approx(TRUTH.baseline_m(), abs=3e-5)
    assert rig["left"].matrix == pytest.approx(TRUTH["left"].matrix, abs=0.5)
    assert [camera["name"] for camera in printed["cameras"]] == ["left", "right"]
    assert printed["rms_px"] < 0.05
    assert printed["working_distance_m"] == 1.5
    assert f"{printed['held_out_px']:.3f} px" in (tmp_path / "rig.report.html").read_text(encoding="utf-8")

    again = run(SAMPLES / "boards", tmp_path / "rig.json")
    assert (again.exit_code, "already exists" in again.stderr) == (1, True)


def test_stacked_video_frames_are_calibrated(tmp_path):
    (tmp_path / "in").mkdir()
    video = cv2.VideoWriter(str(tmp_path / "in" / "both.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (960, 1440), False)
    for frames in list(stereo.Recording(SAMPLES / "boards"))[:7]:
        video.write(np.vstack([to_grey(image) for image in frames.values()]))
    video.release()
    result = run(tmp_path / "in", tmp_path / "rig.json", "--split", "top-bottom", "--lens", "brown", "--fix", "k3")
    assert "Verdict: usable, but not yet good" in result.stdout
    assert "saw 7 different poses" in result.stdout
    assert stereo.Rig.load(tmp_path / "rig.json").baseline_m() == pytest.approx(TRUTH.baseline_m(), abs=2e-4)


def test_an_unusable_calibration_writes_nothing(tmp_path):
    for frames in list(stereo.Recording(SAMPLES / "boards"))[:2]:
        for name in frames:
            shutil.copy(frames.info[name].path, tmp_path / f"{name}{frames.key}{frames.info[name].path.suffix}")
    result = run(tmp_path, tmp_path / "out" / "rig.json")
    assert (result.exit_code, "too few usable views" in result.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


def test_mistakes_get_their_exit_codes(tmp_path):
    assert run(tmp_path / "absent", tmp_path / "rig.json").exit_code == 1
    assert run(SAMPLES / "boards", tmp_path / "rig.json", board="chessboard:9x6:30").exit_code == 2
    assert list(tmp_path.iterdir()) == []


def test_the_rig_keeps_its_devices_and_the_report_keeps_names_as_text(observe, tmp_path):
    name, readout = "<script>alert(1)</script>", Readout((1920, 1440), binning=(2, 2))
    seen = observe(stereo.Rig({name: stereo_rig()["left"]}), views=6)
    seen = replace(seen, keys=[f"{name}{view}" for view in range(6)], serials={name: "40"}, readouts={name: readout})
    calibration = stereo.calibrate(seen, "brown")
    calibration.save(tmp_path / "rig.json")
    calibration.write_report(tmp_path / "report.html")
    camera = stereo.Rig.load(tmp_path / "rig.json")[name]
    assert (camera.serial, camera.readout) == ("40", readout)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page

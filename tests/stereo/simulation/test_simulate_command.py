import json

import numpy as np
import pytest
from typer.testing import CliRunner

import stereo
from stereo.cli import app


def test_the_recording_opens_and_its_truth_agrees_with_itself(tmp_path):
    result = CliRunner().invoke(app, ["simulate", "-o", str(tmp_path), "--frames", "1", "--width", "320", "--json"])
    assert json.loads(result.stdout)["cameras"] == ["left", "right"]
    (frames,) = stereo.Recording(tmp_path)
    assert frames["left"].shape[1::-1] == stereo.Rig.load(tmp_path / "true_rig.json")["left"].image_size

    defects = json.loads((tmp_path / "truth.json").read_text())["frame_sets"][0]["defects"]
    rows = np.loadtxt(tmp_path / "labels" / f"{frames.key}.txt", ndmin=2)
    names = (tmp_path / "labels" / "classes.txt").read_text().split()
    z_m = np.load(tmp_path / "true_depth" / f"{frames.key}.npy")
    assert len(defects) == 3
    for defect, (class_id, x, y, _, _) in zip(defects, rows, strict=True):
        assert names[int(class_id)] == defect["label"]
        assert z_m[int(y * 240), int(x * 320)] == pytest.approx(defect["position_in_rig_m"][2], abs=0.05)


def test_a_length_without_a_unit_is_a_usage_error(tmp_path):
    result = CliRunner().invoke(app, ["simulate", "-o", str(tmp_path / "out"), "--baseline", "80"])
    assert result.exit_code == 2
    assert "unit" in result.stderr
    assert list(tmp_path.iterdir()) == []

import json

import pytest
from typer.testing import CliRunner

import stereo
from detection.cli import app
from detection.demo import MODEL


def test_the_demo_goes_from_raw_photos_to_defects_near_the_truth(tmp_path):
    run = CliRunner().invoke(app, ["demo", "-o", str(tmp_path), "--json"])
    assert run.exit_code == 0, run.output
    result = json.loads(run.stdout)
    assert stereo.Rig.load(tmp_path / "rig.json").baseline_m() == pytest.approx(0.08, rel=0.002)
    assert result["missed"] == []
    assert sorted((one["label"], one["change"], one["real"]) for one in result["findings"]) == [
        ("change", "new", True),  # The burn, which the model doesn't know.
        ("condensation", "unchanged", True),
        ("crack", "grown", True),
        ("dent", "unchanged", True),
        ("missing_part", "new", True),
    ]
    assert max(finding["error_m"] for finding in result["findings"]) < 0.012

    stored = json.loads((tmp_path / "findings.json").read_text())
    assert [asset["status"] for asset in stored["assets"]] == ["defective", "defective", "clean", "defective"]
    assert "fouling" in [one["label"] for one in stored["gone"]]
    assert "Cabinet 4" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_demo_keeps_earlier_output(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    run = CliRunner().invoke(app, ["demo", "-o", str(tmp_path)])
    assert (run.exit_code, (tmp_path / "report.html").read_text()) == (1, "mine")
    assert "--overwrite" in run.stderr


def test_the_shipped_model_is_small():
    assert MODEL.stat().st_size <= 3_000_000

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import detection
from detection.cli import app

CRACK, LONGER, BURN, GLINT = (200, 100, 20), (200, 100, 60), (320, 240, 16), (100, 280, 20)


@pytest.fixture
def run(rounds, monkeypatch):
    monkeypatch.chdir(rounds.folder)
    rounds.estimator.rig.save("rig.json")

    def run(*arguments, code=0):
        rig = ["--rig", "rig.json", "--site", "site"] if arguments[0] in ("baseline", "inspect") else []
        result = CliRunner().invoke(app, [*map(str, arguments), *rig, "--json"], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if code in (0, 3) else result.stderr

    return run


def test_a_round_as_an_archive_lists_what_it_skipped_and_resumes(run, rounds, wall):
    walls = {name: wall(seed) for seed, name in enumerate(["hatch", "vent"], 1)}
    for name, one in walls.items():
        assert run("baseline", rounds.save(name, one.seen_from(0)))["asset"] == name
    rounds.save("round/first stop", rounds.photo(CRACK))
    rounds.save("round/second stop", rounds.photo(on=walls["hatch"]))
    first = run("inspect", "round", "-o", "out", "--date", "2026-03-01", code=3)
    assert first["assets"] == {"door": "defective", "hatch": "clean", "vent": "not inspected"}
    assert list(first["changes"].values()) == ["new"]

    rounds.save("round/third stop", rounds.photo(on=walls["vent"]))
    assert run("inspect", "round", "-o", "out")["changes"] == first["changes"]
    [defect] = run("review", "site", "--list")["defects"]
    assert [size["visited"][:7] for size in defect["history"]] in (["2026-03"], ["2026-02"])

    run("review", "site", "--dismiss", defect["id"])
    assert set(run("inspect", "round", "-o", "out")["assets"].values()) == {"clean"}


def test_two_visits_in_one_archive_give_one_finding(run, rounds):
    rounds.visit(1, rounds.photo(CRACK))
    for name in ("monday", "tuesday"):
        rounds.save(f"week/{name}", rounds.photo(LONGER))
    assert list(run("inspect", "week", "-o", "report")["changes"].values()) == ["grown"]


def test_decisions_of_one_command_are_all_kept_or_none(run, rounds):
    [found] = rounds.visit(1, rounds.photo(CRACK)).findings
    assert "no defect 'abcdefgh'" in run("review", "site", "--confirm", found.id, "--dismiss", "abcdefgh", code=1)
    assert "one line" in run("review", "site", "--relabel", f"{found.id}=a\nb", code=1)
    assert "needs a class" in run("review", "site", "--relabel", found.id, code=2)
    assert [one["kind"] for one in run("review", "site", "--decisions")["decisions"]] == ["baseline"]
    [made] = run("review", "site", "--confirm", found.id.upper())["decisions"]
    assert run("review", "site", "--undo", made["number"])["decisions"][0]["undone"]
    assert "undone already" in run("review", "site", "--undo", made["number"], code=1)


def test_a_site_among_the_photos_is_refused(run):
    assert "lies among the photos" in run("inspect", ".", "-o", "out", code=1)


def test_labels_hold_what_was_confirmed_and_never_teach_the_unjudged_as_background(run, rounds, told):
    found = rounds.visit(1, rounds.photo(LONGER, BURN, GLINT), detectors=[told()]).findings
    glint, crack, _ = sorted(found, key=lambda one: one.xyxy[0])
    assert "no reviewed finding" in run("labels", "site", "-o", "data", code=1)
    run("review", "site", "--relabel", f"{crack.id}=split seam", "--dismiss", glint.id)
    rounds.visit(2, rounds.photo(GLINT, x=60))

    written = run("labels", "site", "-o", "data")
    assert written["boxes"] == {"crack": 0, "dent": 0, "split seam": 1}
    assert (written["photos"], written["false_alarms"], written["greyed_out"]) == (2, 2, 1)
    dataset = detection.load_dataset("data")
    [sample] = [one for one in (*dataset.train, *dataset.val) if len(one.xyxy)]
    assert dataset.class_names[sample.class_ids[0]] == "split seam"
    assert sample.xyxy == pytest.approx(np.array([[190, 100, 250, 108]]), abs=3)
    assert sample.read()[244, 318].min() > 100 > sample.read()[284, 100].max()

    rounds.site.undo(2)
    assert run("labels", "site", "-o", "data", "--overwrite")["photos"] == 1
    assert len(list((rounds.folder / "data").glob("*/*"))) == 2

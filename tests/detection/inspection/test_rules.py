import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detection.inspection import Place, Rules, load_poses
from stereo import InputError

TEXT = """version = 1

[default]
confirm_frames = 2

[classes.crack]
severity = "critical"
min_size = "2,5 mm"

[classes."Zähler normal"]
equipment = true

[tags]
dictionary = "DICT_5X5_100"
assets = { 12 = "cabinet 12" }
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "rules.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return Rules.load(tmp_path / "rules.toml")

    return load


@pytest.mark.parametrize("saved", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n")], ids=["plain", "notepad"])
def test_a_class_takes_from_the_default_what_it_leaves_out(load, saved):
    rules = load(saved)
    crack = rules.for_class("crack")
    assert (crack.severity, crack.min_size_m, crack.confirm_frames) == ("critical", 0.0025, 2)
    assert rules.for_class("Zähler normal").equipment
    assert rules.for_class("dent").severity == "major"
    assert (rules.tags.dictionary, rules.tags.assets) == ("5x5_100", {12: "cabinet 12"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[classes.crack]\nmin_scor = 0.5", "classes.crack.min_scor is not a setting. Did you mean 'min_score'?"),
        ("[clases.crack]", "Did you mean 'classes'?"),
        ("[quality]\nmax_blur = 3", "Did you mean 'max_blur_px'?"),
        ("[default]\nmin_size = 5", "Give a number and a unit"),
        ("[default]\nmin_score = 50", "default.min_score: Input should be less than or equal to 1"),
        ("[default]\nmin_score = nan", "default.min_score"),
        ("[default]\nseverity = 'high'", "'minor', 'major' or 'critical'"),
        ("[default]\nmax_size = '1mm'\n[classes.crack]\nmin_size = '2mm'", "min_size must be less than max_size"),
        ("[default]\nmin_score = 0,5", "line 2"),
        ("[tags]\ndictionary = '4x4'\nassets = {1 = 'a'}", "not an ArUco dictionary"),
        ("[tags]\nassets = {1 = 'a', 2 = 'a'}", "one tag only"),
        ("version = 2", "version"),
        ("expect = {insulator = 0}", "expect.insulator"),
        ("[default]\nexpect = {insulator = 3}", "above the first table"),
        (TEXT.encode("utf-16"), "UTF-8"),
        ("a = " + "[" * 5000, "not a TOML file"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_mistake_is_named_with_its_file(load, text, message):
    with pytest.raises(InputError, match=rf"rules\.toml.*{re.escape(message)}"):
        load(text)


def test_a_rule_for_a_class_that_the_model_lacks_is_refused():
    with pytest.raises(InputError, match="Did you mean 'crack'"):
        Rules(classes={"Crack": {}}).check_classes(["dent", "crack"])


@given(size_mm=st.floats(0.1, 100), interval_mm=st.floats(0, 20), off=st.floats(-0.99, 0.99))
def test_doubt_never_hides_a_defect_whose_true_size_is_within_limits(size_mm, interval_mm, off):
    rule = Rules(default={"min_size": "10mm", "max_size": "50mm"}).default
    place = Place(method="surface", size_m=np.full(2, size_mm / 1000), size_interval_m=np.full(2, interval_mm / 1000))
    if 10.01 < size_mm + off * interval_mm < 49.99:
        assert rule.admits_size(place)
    if size_mm + interval_mm < 9.99 or size_mm - interval_mm > 50.01:
        assert not rule.admits_size(place)
    assert rule.admits_size(Place(method="unmeasurable"))


def test_a_size_limit_minds_the_length_of_a_bent_outline():
    sizes = {"size_m": np.array([0.115, 0.058]), "size_interval_m": np.full(2, 0.002)}
    bent = Place(method="surface", **sizes, length_m=0.161, length_interval_m=0.003)
    assert Rules(default={"min_size": "150mm"}).default.admits_size(bent)
    assert not Rules(default={"max_size": "150mm"}).default.admits_size(bent)


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"version": 1, "poses": {}}',
        '{"version": 1, "asset_from_rig": {"0": [[1, 0, 0, 0]]}}',
        '{"version": 1, "asset_from_rig": {"0": [[2, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]}}',
        '{"version": 1, "asset_from_rig": {"0": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [5, 0, 0, 1]]}}',
    ],
    ids=["empty", "wrong key", "short", "scaled", "transposed"],
)
def test_a_bad_pose_file_is_refused(tmp_path, text):
    (tmp_path / "poses.json").write_text(text)
    with pytest.raises(InputError, match=r"poses\.json is not a pose file"):
        load_poses(tmp_path / "poses.json")

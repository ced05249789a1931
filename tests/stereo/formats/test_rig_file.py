import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo import InputError, Rig
from stereo.geometry import Readout
from stereo.simulation import stereo_rig

VERSION_1 = Path(__file__).with_name("rig-v1.json")


def test_a_version_1_file_opens():
    rig = Rig.load(VERSION_1)
    assert rig.names == ("left", "right")
    assert rig["left"].project([0.1, 0, 1]) == pytest.approx([320 + 80 * (1 - 0.2 * 0.01), 240])
    assert (rig["right"].serial, rig["right"].lens) == ("40012346", "fisheye")
    assert rig["left"].readout == Readout((1280, 960), binning=(2, 2))
    assert rig.baseline_m() == pytest.approx(0.1)
    assert rig.scale_check.measured_m == 0.501


@given(st.integers(0, 1000), st.text(min_size=1))
def test_a_rig_is_stored_exactly(tmp_path_factory, seed, name):
    first = stereo_rig(seed=seed)["right"]
    rig = Rig({name: replace(first, serial=name)}, np.random.default_rng(seed).normal(0, 1e-9, (20, 20)))
    path = tmp_path_factory.mktemp("rig") / "стенд 1.json"
    rig.save(path)
    loaded = Rig.load(path)
    assert loaded[name].serial == name
    assert np.array_equal(loaded[name].intrinsics, first.intrinsics)
    assert np.array_equal(loaded[name].camera_from_rig.matrix, first.camera_from_rig.matrix)
    assert np.array_equal(loaded.covariance, rig.covariance)


def test_a_file_saved_on_windows_opens(tmp_path):
    (tmp_path / "rig.json").write_text(VERSION_1.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Rig.load(tmp_path / "rig.json").baseline_m() == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:200], "line"),
        (lambda text: "[]", "stereo convert"),
        (lambda text: "[" * 100_000, "recursion|Stack overflow"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade Rigsight"),
        (lambda text: text.replace("800.0", "NaN", 1), r"cameras\[0\].matrix\[0\]\[0\]"),
        (lambda text: text.replace("800.0", "-800.0", 1), "fx, fy > 0"),
        (lambda text: text.replace('"right"', '"left"'), "same name"),
        (lambda text: json.dumps(json.loads(text) | {"covariance": [[1.0]]}), "covariance must have shape"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault(tmp_path, damage, cause):
    (tmp_path / "broken.json").write_text(damage(VERSION_1.read_text()))
    with pytest.raises(InputError, match=f"broken.json.*{cause}"):
        Rig.load(tmp_path / "broken.json")


def test_an_earlier_rig_is_not_replaced_unasked(tmp_path):
    stereo_rig(baseline_m=0.2).save(tmp_path / "rig.json")
    with pytest.raises(InputError, match="already exists"):
        stereo_rig().save(tmp_path / "rig.json")
    assert Rig.load(tmp_path / "rig.json").baseline_m() == pytest.approx(0.2)

import pickle
from dataclasses import replace

import numpy as np
import pytest

import stereo
from detection import Inspector, ShapeDetector, locate
from tests.stereo.measuring.scenes import bowl, box_around, ideal_rig, moulded, stacked, texture

DENT, BUMP = (0.0, -0.06), (0.12, 0.06)


def dented(x, y):
    return 0.8 + 0.3 * y + 0.4 * (x - 0.05) ** 2 + 0.015 * bowl(x, y, DENT) - 0.012 * bowl(x, y, BUMP, 0.03)


@pytest.fixture(scope="module")
def depth():
    return moulded(dented)


def test_a_dent_and_a_bulge_in_a_curved_surface_are_outlined(depth):
    seen = ShapeDetector(0.005)(depth)
    assert seen.class_names == ("hollow", "bulge")
    assert seen.xyxy[0] == pytest.approx(box_around(DENT, 0.037, 0.782)[0], abs=6)
    places = locate(seen.xyxy, depth, outlines=seen.outlines)
    assert [place.relief_m for place in places] == pytest.approx([-0.0144, 0.0115], rel=0.08)
    assert seen.unseen[:, 130:].mean() < 0.05


@pytest.mark.parametrize(("min_relief_m", "count"), [(0.013, 1), (0.02, 0)])
def test_what_is_less_marked_than_the_least_relief_is_passed_over(depth, min_relief_m, count):
    assert len(ShapeDetector(min_relief_m)(depth)) == count


@pytest.mark.parametrize("min_relief_m", [0.005, 0.015])
def test_a_dent_with_soft_flanks_is_measured_to_its_full_depth(min_relief_m):
    depth = moulded(lambda x, y: 0.8 + 0.025 * np.exp(-((x - 0.05) ** 2 + y**2) / (2 * 0.022**2)))
    seen = ShapeDetector(min_relief_m)(depth)
    [place] = locate(seen.xyxy, depth, outlines=seen.outlines)
    assert place.relief_m == pytest.approx(-0.025, rel=0.05)


def test_the_edge_of_a_panel_and_a_cable_are_no_defects():
    depth = stacked(
        (texture(0), None, 1.1), (texture(1), (250, 0, 480, 360), 1.0), (texture(2), (350, 0, 364, 360), 0.9)
    )
    assert len(ShapeDetector(0.01)(depth)) == 0


def test_a_shape_that_rests_on_doubtful_matches_is_no_defect(depth):
    assert len(ShapeDetector(0.005)(replace(depth, confidence=np.minimum(depth.confidence, 0.7)))) == 0


def test_each_of_two_surfaces_is_searched():
    depth = moulded(
        lambda x, y: 0.8 + 0.5 * np.abs(x - 0.06) + 0.015 * (bowl(x, y, (-0.03, 0), 0.03) + bowl(x, y, (0.16, 0), 0.03))
    )
    assert ShapeDetector(0.008)(depth).class_names == ("hollow", "hollow")


def test_plain_paint_is_said_to_be_unseen():
    seen = ShapeDetector(0.005)(moulded(dented, plain=lambda x, y: y < 0))
    assert seen.class_names == ("bulge",)
    assert seen.unseen[:150].mean() > 0.95
    assert seen.unseen[200:, 130:].mean() < 0.05


def test_a_relief_finer_than_the_depth_is_not_vouched_for(depth):
    assert ShapeDetector(0.0005)(depth).unseen.mean() > 0.8


def test_a_view_without_any_depth_is_all_unseen(depth):
    seen = ShapeDetector()(replace(depth, z_m=np.full_like(depth.z_m, np.nan)))
    assert len(seen) == 0
    assert seen.unseen.all()


def test_an_inspector_measures_its_findings(depth):
    inspector = pickle.loads(pickle.dumps(Inspector(stereo.DepthEstimator(ideal_rig()), ShapeDetector(0.005))))
    hollow, bulge = inspector({"left": depth.pair.first, "right": depth.pair.second}).findings
    assert (hollow.label, bulge.label) == ("hollow", "bulge")
    assert hollow.volume_m3 == pytest.approx(np.pi * 0.04**2 * 0.015 / 2, rel=0.15)


@pytest.mark.parametrize("min_relief_m", [0, -1, float("nan")])
def test_a_least_relief_that_is_no_length_is_refused(min_relief_m):
    with pytest.raises(stereo.InputError, match="least relief"):
        ShapeDetector(min_relief_m)


def test_an_image_is_refused():
    with pytest.raises(stereo.InputError, match="DepthMap"):
        ShapeDetector()(np.zeros((10, 10), np.uint8))

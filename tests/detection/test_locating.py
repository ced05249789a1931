import numpy as np
import pytest

from detection import locate
from stereo.simulation import cabinet_scene


def test_defects_on_glass_and_paint_are_located(faulty, estimator):
    assert len(faulty.defects) == 3
    for place, defect in zip(locate(faulty.seen.xyxy, estimator(faulty.frames)), faulty.defects, strict=True):
        assert np.linalg.norm(place.position_in_rig_m - faulty.scene.position_in_rig_m(defect)) < 0.005 * 0.7
        assert (np.abs(place.size_m - defect.size_m) < place.size_interval_m).all()
        # A box can't tell which way a part that is askew leans.
        assert defect.label == "loose_part" or place.size_m == pytest.approx(defect.size_m, rel=0.03)
        assert place.relief_m is None or abs(place.relief_m - defect.relief_m) < place.relief_interval_m


def test_a_dent_in_plain_paint_has_a_relief_whose_interval_holds_the_truth(photograph, estimator):
    dented = photograph(cabinet_scene(2, distance_m=0.45, tilt_rad=0.2, defects=["dent"] * 3, cables=0))
    places = locate(dented.seen.xyxy, estimator(dented.frames))
    pairs = [pair for pair in zip(places, dented.defects, strict=True) if pair[0].relief_m is not None]
    assert pairs
    assert all(abs(place.relief_m - defect.relief_m) < place.relief_interval_m for place, defect in pairs)

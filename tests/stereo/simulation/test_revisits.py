import numpy as np
import pytest

from stereo.simulation import UNTRAINED_LABELS, Revisit, cabinet_scene
from stereo.support.errors import InputError

STILL = {"move_m": 0, "turn_rad": 0, "new_lamp": False}


def cabinet(revisit=None, defects=("crack", "missing_part")):
    return cabinet_scene(7, distance_m=0.8, defects=defects, revisit=revisit)


def differing_m(first, later):
    """(N, 2) places where the glass or the panel differs."""
    changed = np.logical_or.reduce(
        [(a.texture != b.texture).any(axis=2) for a, b in zip(first.surfaces[:3], later.surfaces[:3], strict=True)]
    )
    return np.argwhere(changed)[:, ::-1] * first.surfaces[0].texel_m + first.surfaces[0].corner_m[:2]


def test_only_what_is_asked_for_changes():
    first = cabinet()
    assert len(differing_m(first, cabinet(Revisit(**STILL)))) == 0
    grown = cabinet(Revisit(**STILL, grow={0: 1.5}))
    assert grown.defects[0].size_m == pytest.approx(np.multiply(first.defects[0].size_m, 1.5), abs=0.002)
    assert np.abs(differing_m(first, grown) - first.defects[0].position_in_scene_m[:2]).max() < 0.05
    repaired = cabinet(Revisit(**STILL, remove=[1]))
    assert [defect.label for defect in repaired.defects] == ["crack"]
    assert np.abs(differing_m(first, repaired) - first.defects[1].position_in_scene_m[:2]).max() < 0.05
    assert len(differing_m(first, cabinet(Revisit(**STILL, new_readings=True)))) > 100


def test_added_defects_are_the_same_from_any_viewpoint():
    first = cabinet(defects=0)
    one, other = (cabinet(Revisit(seed=seed, add=UNTRAINED_LABELS), 0) for seed in (1, 2))
    assert tuple(defect.label for defect in one.defects) == UNTRAINED_LABELS
    for a, b in zip(one.defects, other.defects, strict=True):
        assert np.array_equal(a.points_in_scene, b.points_in_scene)
    assert len({first.light, one.light, other.light}) == 3
    moved = first.rig_from_scene @ one.rig_from_scene.inverse()
    assert 0 < np.linalg.norm(moved.translation) <= 0.15 and 0 < np.linalg.norm(moved.rotation_vector) <= np.radians(15)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"add": ["rust"]}, "Can't simulate rust"),
        ({"grow": {1: 2}}, "can't grow"),
        ({"grow": {0: 0}}, "factor above 0"),
        ({"remove": [2]}, "no defect 2"),
        ({"add": ["hole"] * 40}, "no sound bay"),
    ],
)
def test_impossible_revisits_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        cabinet(Revisit(**changes))

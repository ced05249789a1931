import io
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from detection.site.comparing import BaselineView, accept, compare, learn_zones, line_up, seen_share
from detection.site.recognising import Recogniser
from stereo import DepthEstimator, simulation
from stereo.mapping import Keyframe, Signature
from stereo.simulation import Revisit
from stereo.support.errors import InputError

ESTIMATOR = DepthEstimator(simulation.stereo_rig(image_size=(640, 480)), threads=1)
SEED = 7


def photograph(seed=SEED, subtle=False, **revisit):
    """A keyframe, and the true boxes in it."""
    changes = Revisit(**{"seed": revisit.pop("visit"), "move_m": 0.06, "turn_rad": 0.1, **revisit}) if revisit else None
    scene = simulation.cabinet_scene(seed, distance_m=0.65, defects=0, cables=1, subtle=subtle, revisit=changes)
    source = simulation.SimulatedSource(ESTIMATOR.rig, [scene], noise=1, seed=changes.seed if changes else 0)
    frames, _, views = next(source.with_truth())
    return Keyframe.of(ESTIMATOR(frames)), ESTIMATOR.rectification.boxes_to_rectified("left", views["left"].xyxy)


@cache
def baseline(seed=SEED, subtle=False):
    return [BaselineView.from_bytes(BaselineView.of(photograph(seed, subtle)[0]).to_bytes())]


@cache
def unchanged():
    return photograph(visit=1)[0]


@cache
def damaged():
    return photograph(visit=2, add=["crack", "burn"])


def corners(box, margin=10):
    left, top, right, bottom = box + margin * np.array([-1, -1, 1, 1])
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def by_place(boxes):
    return boxes[np.argsort(boxes[:, 0] + 3 * boxes[:, 1])]


def test_another_lamp_and_viewpoint_are_no_change():
    found = compare(unchanged(), baseline())
    assert len(found.changes) == 0 and found.changes.refusal is None
    assert 0.7 < seen_share(baseline(), found.seen) < 1 and 0 < found.changes.unseen.mean() < 0.3
    shown = ~found.changes.unseen & unchanged().valid
    assert np.corrcoef(found.before[shown].ravel(), unchanged().image[shown].ravel())[0, 1] > 0.8


@pytest.mark.parametrize("light", ["hard shadow", "soft band", "glare", "dim"])
def test_shadow_and_glare_are_no_change(light):
    rows, columns = np.indices((480, 640))
    gain, glow = {
        "hard shadow": (np.where(rows + columns > 600, 0.4, 1), 0),
        "soft band": (1 - 0.5 * np.exp(-(((rows - 0.3 * columns - 100) / 25) ** 2)), 0),
        "glare": (1, 200 * np.exp(-(np.hypot(rows - 200, columns - 300) ** 2) / 60**2)),
        "dim": (0.35, 0),
    }[light]
    image = (unchanged().image * np.atleast_3d(gain) + np.atleast_3d(glow)).clip(0, 255).astype(np.uint8)
    found = compare(replace(unchanged(), image=image), baseline())
    assert len(found.changes) == 0 and found.changes.refusal is None
    assert found.changes.unseen[200, 300] == (light == "glare")


@pytest.mark.parametrize("level", [40, 150])
def test_a_sheet_over_a_third_of_the_view_does_not_hide_itself(level):
    image = unchanged().image.copy()
    image[60:400, 170:470] = level
    found = compare(replace(unchanged(), image=image), baseline(), alignment=line_up(unchanged(), baseline()))
    assert np.any(found.changes.outlines, axis=0)[60:400, 170:470].mean() > 0.05


def test_a_broken_line_is_one_change_and_a_black_bar_from_outside_is_no_shadow():
    first = baseline(4, subtle=True)
    image = first[0].image.copy()
    _, (box,) = photograph(4, subtle=True, visit=0, move_m=0, turn_rad=0, add=["dent"])
    x, y = box.reshape(2, 2).mean(axis=0).astype(int)
    image[y, x - 25 : x - 6] = image[y, x + 6 : x + 25] = 20
    assert len(compare(replace(first[0].keyframe, image=image), first).changes) == 1
    image = first[0].image.copy()
    image[y - 10 :, x - 10 : x + 10] = 12
    assert len(compare(replace(first[0].keyframe, image=image), first).changes) >= 1


def test_changes_are_outlined():
    view, boxes = damaged()
    changes = compare(view, baseline()).changes
    assert by_place(changes.xyxy) == pytest.approx(by_place(boxes), abs=5)
    for box, outline in zip(changes.xyxy, changes.outlines, strict=True):
        assert outline.shape == (480, 640) and cv2.boundingRect(outline.view(np.uint8))[:2] == tuple(box[:2])


def test_a_dent_in_even_light_is_a_hollow():
    view, boxes = photograph(4, subtle=True, visit=1, add=["dent"])
    changes = compare(view, baseline(4, subtle=True)).changes
    assert changes.class_names == ("hollow",)
    assert changes.xyxy.reshape(2, 2).mean(axis=0) == pytest.approx(boxes.reshape(2, 2).mean(axis=0), abs=6)


def test_a_zone_in_any_view_holds_for_all():
    view, boxes = damaged()
    other = BaselineView.of(unchanged(), line_up(unchanged(), baseline()).asset_from_rig)
    place = view.points_in_camera(np.array([[x, y, view.surface_px[int(y), int(x)]] for x, y in corners(boxes[0])]))
    to_other = other.asset_from_rig.pose.inverse() @ line_up(view, baseline()).asset_from_rig.pose
    to_camera = view.camera.camera_from_rig
    polygon = view.camera.project((to_camera @ to_other @ to_camera.inverse()).apply(place))
    zoned = BaselineView.from_bytes(other.ignoring(polygon).to_bytes())
    assert compare(view, [*baseline(), zoned]).changes.xyxy == pytest.approx(boxes[1:], abs=5)
    with pytest.raises(InputError, match="polygon"):
        other.ignoring([[0, 0], [1, np.nan], [2, 2]])


def test_what_varied_between_visits_is_left_out():
    views = list(baseline())
    later, boxes = photograph(visit=9, new_readings=True, add=["burn"])
    assert len(compare(later, views).changes) > 2
    for visit in (3, 4, 5):
        view, _ = photograph(visit=visit, new_readings=True)
        views.append(learn_zones(BaselineView.of(view, line_up(view, views).asset_from_rig), views))
    found = compare(later, views)
    assert found.changes.xyxy == pytest.approx(boxes, abs=5) and found.ignored.mean() < 0.25


def test_an_accepted_spot_is_the_only_one_accepted_and_may_not_change_back():
    view, boxes = damaged()
    views = accept(baseline(), BaselineView.of(view, line_up(view, baseline()).asset_from_rig), corners(boxes[1]))
    found = compare(view, views)
    assert found.changes.xyxy == pytest.approx(boxes[:1], abs=5)
    x, y = boxes[1].reshape(2, 2).mean(axis=0).astype(int)
    assert not found.changes.unseen[y, x] and found.before[y, x].max() < 80
    assert len(compare(unchanged(), views).changes) == 1


def test_what_could_not_be_seen_is_not_judged():
    found = compare(damaged()[0], baseline(), unseen=np.ones((3, 4), bool))
    assert len(found.changes) == 0 and seen_share(baseline(), found.seen) == 0


def test_another_asset_is_refused():
    found = compare(unchanged(), baseline(8))
    assert "can't be lined up" in found.changes.refusal and found.asset_from_rig is None
    assert found.changes.unseen.all() and not found.before.any()
    assert "no view" in compare(unchanged(), []).changes.refusal


def recognise(assets):
    signatures = {name: [Signature.from_bytes(views[0].signature.to_bytes())] for name, views in assets.items()}
    return Recogniser(signatures, assets.__getitem__)(damaged()[0])


def test_an_asset_is_recognised_and_look_alikes_are_not_told_apart():
    others = {"b": baseline(8), "c": baseline(9)}
    assert recognise({**others, "a": baseline()}).asset == "a"
    assert recognise(others).candidates == recognise({}).candidates == ()
    twins = recognise({**others, "a": baseline(), "twin": [BaselineView.of(unchanged())]})
    assert twins.asset is None and twins.candidates == ("a", "twin") and "tag or a name" in twins.refusal


def test_a_damaged_or_later_baseline_is_refused_by_name():
    content, later = baseline()[0].to_bytes(), io.BytesIO()
    np.savez(later, version=2)
    with pytest.raises(InputError, match=r"a\.npz has version 2"):
        BaselineView.from_bytes(later.getvalue(), "a.npz")
    for broken in (b"", content[:5000], content[:3000] + bytes(100) + content[3100:]):
        with pytest.raises(InputError, match=r"a\.npz is damaged"):
            BaselineView.from_bytes(broken, "a.npz")

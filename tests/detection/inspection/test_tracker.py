from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detection import Finding, Rules
from detection.inspection.detecting import Search
from detection.inspection.tracking import Tracker, tracker
from detection.inspection.tracking.fusing import fuse


def sighting(x_m=0.0, distance_m=1.0, interval_m=0.002, **more):
    position, interval = np.array([x_m, 0, distance_m]), np.full(3, interval_m)
    place = {"position_in_rig_m": position, "position_interval_m": interval, "distance_m": distance_m}
    place |= {"position_in_asset_m": position, "position_in_asset_interval_m": interval}
    place |= {"distance_interval_m": interval_m, "size_m": np.full(2, 0.03), "size_interval_m": np.full(2, 0.002)}
    names = {"id": str(x_m), "label": "dent", "severity": "major", "asset": "a", "frame": "0"}
    return Finding(method="surface", score=0.9, xyxy=np.array([0.0, 0, 9, 9]), **names, **place, **more)


def fused(*sightings):
    return fuse(sightings[0], sightings, sightings)


def test_volumes_are_fused():
    both = fused(*(sighting(volume_m3=volume, volume_interval_m3=2e-6) for volume in (10e-6, 12e-6)))
    assert (both.volume_m3, both.volume_interval_m3) == pytest.approx((11e-6, 2e-6))


@given(st.lists(st.tuples(st.floats(-0.05, 0.05), st.floats(1e-4, 0.02)), min_size=2, max_size=6))
def test_no_sighting_is_averaged_away(reliefs):
    both = fused(*(sighting(relief_m=value, relief_interval_m=interval) for value, interval in reliefs))
    for value, interval in reliefs:
        miss = abs(value - both.relief_m)
        assert miss <= interval or miss + interval <= both.relief_interval_m * (1 + 1e-9)


def test_sightings_of_two_surfaces_give_no_distance():
    both = fused(sighting(distance_m=0.61, interval_m=0.001), sighting(distance_m=2.99, interval_m=0.02))
    assert (both.method, both.distance_m, both.size_m, both.position_in_asset_m) == ("unmeasurable", None, None, None)


def test_the_work_for_a_frame_does_not_grow_along_a_wall(monkeypatch):
    compared, match = [], tracker.match
    monkeypatch.setattr(tracker, "match", lambda new, known, at: compared.append(len(known)) or match(new, known, at))
    walk = Tracker(Search(Rules()))
    for step in range(100):
        walk.update([sighting((5 * step + place) / 10) for place in range(10)], step + 1, None)
    assert max(compared) <= 15
    assert [track.seen for track in walk.tracks] == [1] * 5 + [2] * 495 + [1] * 5


def test_text_gives_intervals_and_what_else_is_known():
    assert str(sighting()) == "a, dent, 1.000 ± 0.002 m away, 30 ± 2 by 30 ± 2 mm"
    crack = {"length_m": 0.161, "length_interval_m": 0.004, "width_m": 0.0024, "width_interval_m": 0.0007}
    text = str(replace(sighting(), **crack, relief_m=-0.046, relief_interval_m=0.0012))
    assert text.endswith("161 ± 4 mm long, 2.4 ± 0.7 mm wide, 46.0 ± 1.2 mm deep")


@pytest.mark.parametrize(("step_back_m", "status"), [(0, "nothing found"), (30, "not inspected")])
def test_only_a_view_from_nearby_rules_a_sighting_out(inspect_wall, wall, told, boxes, step_back_m, status):
    row, stops = wall(), [0, 30, 60]
    poses = {str(key): wall.pose(x) for key, x in enumerate(stops)}
    for key in "12":
        poses[key] = replace(poses[key], translation=poses[key].translation - [0, 0, step_back_m])
    detector = told([boxes(("dent", [200, 200, 240, 240])), boxes(), boxes()])
    rules = Rules(default={"confirm_frames": 2})
    assert inspect_wall([row.seen_from(x) for x in stops], detector, rules, poses=poses).assets[0].status == status


def test_a_frame_that_could_not_see_the_spot_rules_nothing_out(inspect_wall, wall, told, boxes):
    hidden, still = np.zeros((360, 480), bool), wall()
    hidden[190:250, 190:250] = True
    detector = told([boxes(("dent", [200, 200, 240, 240])), boxes(unseen=hidden), boxes(unseen=hidden)])
    inspection = inspect_wall([still.seen_from() for _ in range(3)], detector, Rules(default={"confirm_frames": 2}))
    assert inspection.assets[0].status == "not inspected"

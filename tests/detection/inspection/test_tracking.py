import json
from dataclasses import replace

import numpy as np
import pytest

import stereo
from detection import Detections
from detection.inspection import Rules
from stereo.capture import Source, record

TAGS = {"assets": {12: "cabinet 12", 13: "cabinet 13"}}


def statuses(inspection):
    return {asset.name: asset.status for asset in inspection.assets}


def test_one_defect_is_one_finding_with_its_measures_fused(inspect, faulty, again, scripted):
    wider, narrower = (replace(faulty.seen[1], xyxy=faulty.seen.xyxy[1] + [-px, 0, px, 0]) for px in (1, -1))
    alone = inspect([faulty.frames], detector=scripted(faulty.seen[1])).findings[0]
    frames = [again(faulty.frames) for _ in range(2)]
    [fused] = inspect(frames, detector=scripted(wider, narrower), overwrite=True).findings
    assert fused.frames_seen == 2
    assert fused.size_m == pytest.approx(alone.size_m, rel=0.04)
    assert fused.size_interval_m == pytest.approx(alone.size_interval_m, rel=0.1)


def test_neighbours_of_one_class_stay_apart(inspect, faulty, again):
    pair = Detections([[300, 200, 320, 220], [321, 200, 341, 220]], [0.9, 0.8], [0, 0], ["screw", "screw"])
    findings = inspect([faulty.frames, again(faulty.frames)], detector=lambda image: pair).findings
    assert [(finding.xyxy[0], finding.frames_seen) for finding in findings] == [(300, 2), (321, 2)]


def test_a_move_is_followed_by_the_scene_and_nothing_is_fused_across_assets(inspect, faulty, faulty_after_move):
    inspection = inspect({"a": [faulty.frames, faulty_after_move.frames], "b": [faulty.frames]})
    assert [finding.asset for finding in inspection.findings] == ["a"] * 3 + ["b"] * 3
    assert len({finding.id for finding in inspection.findings}) == 6
    assert [finding.position_in_asset_m is None for finding in inspection.findings] == [False] * 3 + [True] * 3


def assert_fused_on_the_asset(inspection, faulty, within_m):
    assert [finding.frames_seen for finding in inspection.findings] == [2, 2, 2]
    for finding, defect in zip(inspection.findings, faulty.defects, strict=True):
        error_m = np.abs(finding.position_in_asset_m - defect.position_in_scene_m)
        assert (error_m < np.minimum(finding.position_in_asset_interval_m, within_m)).all()
        assert finding.position_in_rig_m == pytest.approx(faulty.scene.position_in_rig_m(defect), abs=0.004)


def test_a_tag_names_the_asset_and_lets_the_rig_move(inspect, faulty, faulty_after_move, sound):
    rules = Rules(tags={"assets": TAGS["assets"] | {14: "cabinet 14"}})
    inspection = inspect([faulty.frames, sound.frames, faulty_after_move.frames], rules)
    assert statuses(inspection) == {
        "cabinet 12": "defective",
        "cabinet 13": "nothing found",
        "cabinet 14": "not inspected",
    }
    assert_fused_on_the_asset(inspection, faulty, within_m=0.006)
    assert not inspection.complete


def test_poses_beside_a_recording_let_the_rig_move(inspect, faulty, faulty_after_move, tmp_path):
    folder, shots = tmp_path / "Schrank Süd", (faulty, faulty_after_move)
    record([shot.frames for shot in shots], folder)
    matrices = [shot.scene.rig_from_scene.inverse().matrix.tolist() for shot in shots]
    poses = dict(zip([frames.key for frames in stereo.Recording(folder)], matrices, strict=True))
    (folder / "poses.json").write_text(json.dumps({"version": 1, "asset_from_rig": poses}))
    inspection = inspect(stereo.Recording(folder))
    assert statuses(inspection) == {"Schrank Süd": "defective"}
    assert_fused_on_the_asset(inspection, faulty, within_m=0.003)


def test_poses_that_name_no_frame_are_refused(inspect, faulty):
    with pytest.raises(stereo.InputError, match=r"No pose .* '0'"):
        inspect([faulty.frames], poses={"frame_0": stereo.Pose.identity()})


@pytest.mark.parametrize(
    ("seen_in", "status"),
    [
        ("111", "defective"),
        ("0101", "defective"),
        ("100", "nothing found"),
        ("1001000", "nothing found"),
        ("001", "not inspected"),
    ],
)
def test_a_sighting_is_confirmed_ruled_out_or_left_open(inspect, faulty, scripted, seen_in, status):
    detector = scripted(*(faulty.seen[1] if mark == "1" else None for mark in seen_in))
    inspection = inspect([faulty.frames] * len(seen_in), Rules(default={"confirm_frames": 2}), detector)
    assert inspection.assets[0].status == status
    assert len(inspection.findings) == (status == "defective")


def test_a_moving_rig_that_can_confirm_nothing_gives_no_all_clear(inspect_wall, wall, told, boxes):
    views, model = [wall(seed).seen_from(0) for seed in range(3)], told(boxes(("dent", [200, 100, 240, 140])))
    [asset] = inspect_wall(views, model, Rules(default={"confirm_frames": 2})).assets
    assert (asset.status, asset.problems[0].cause) == ("not inspected", "unconfirmed")


def test_equipment_leaves_an_asset_clean(inspect, faulty):
    inspection = inspect([faulty.frames], Rules(default={"equipment": True}))
    assert (inspection.assets[0].status, len(inspection.findings), len(inspection.equipment)) == ("nothing found", 0, 3)


def test_only_an_asset_whose_every_frame_was_usable_is_clean(inspect, faulty, sound, darkened):
    dark = darkened(sound.frames)
    sources = {"a": [sound.frames], "b": [sound.frames, dark, dark], "c": [], "d": [faulty.frames, dark]}
    inspection = inspect(sources)
    assert statuses(inspection) == {"a": "nothing found", "b": "not inspected", "c": "not inspected", "d": "defective"}
    [problem] = inspection.assets[1].problems
    assert (problem.cause, problem.first_frame, problem.last_frame, problem.frames) == ("dark", "1", "2", 2)
    assert inspection.assets[3].problems


class Failing(Source):
    names, live = ("left", "right"), True

    def __init__(self, frames, error):
        self._frames, self._error = frames, error

    def __iter__(self):
        yield stereo.FrameSet(self._frames)
        raise self._error


def test_a_camera_that_dies_leaves_the_findings_and_the_reason(inspect, faulty):
    inspection = inspect(Failing(faulty.frames, stereo.CaptureError("Camera 'right' is silent.")))
    assert len(inspection.findings) == 3
    assert [(one.cause, one.reason) for one in inspection.assets[0].problems] == [
        ("dead camera", "Camera 'right' is silent.")
    ]


def test_a_crash_in_a_live_run_still_saves_its_findings(inspect, faulty, tmp_path):
    with pytest.raises(RuntimeError, match="driver"):
        inspect(Failing(faulty.frames, RuntimeError("driver")))
    saved = json.loads((tmp_path / "out" / "findings.json").read_bytes())
    assert (saved["finished"], len(saved["findings"])) == (False, 3)


def test_a_moving_rig_without_tags_or_poses_gives_one_finding_from_the_view_that_holds_it(
    inspect_wall, wall, told, boxes
):
    one, other = wall(), wall(seed=1)
    cut, whole = [450, 100, 480, 140], [[350 - x, 100, 430 - x, 140] for x in (0, 60)]
    answers = [boxes(("dent", box)) for box in (cut, *whole, whole[0], whole[1])]
    views = [one.seen_from(x) for x in (0, 100, 160)] + [other.seen_from(x) for x in (100, 160)]
    found, elsewhere = inspect_wall(views, told(answers)).findings
    assert (found.frames_seen, found.frame, found.cut_off) == (3, "1", False)
    assert found.size_m == pytest.approx([0.16, 0.08], abs=0.004)
    assert found.position_in_asset_m == pytest.approx([0.5, -0.12, 1], abs=0.004)
    assert (elsewhere.frames_seen, elsewhere.position_in_asset_m) == (2, None)  # It is in no frame of the first wall's.

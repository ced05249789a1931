import json
from pathlib import Path

import numpy as np
import pytest

import stereo
from detection import Detections, Inspection, Rules
from detection.inspection import SpoolError
from detection.inspection.detecting import MAX_DETECTIONS
from detection.views import Scope

TAGS = Rules(tags={"assets": {12: "12", 13: "13"}})
GOOD_PHOTOS = Scope(classes=("anomaly",), notices_unknown=True)
BOX = [200, 200, 240, 240]


def statuses(inspection):
    return {asset.name: asset.status for asset in inspection.assets}


def causes(asset):
    return [problem.cause for problem in asset.problems]


def test_named_classes_earn_only_nothing_found_and_say_what_was_looked_for(inspect_wall, wall):
    [asset] = inspect_wall([wall().seen_from()], asset="bay").assets
    assert (asset.status, asset.looked_for, asset.other_defects_looked_for) == (
        "nothing found",
        ("crack", "dent"),
        False,
    )
    assert asset.m_per_px == pytest.approx(0.002, rel=0.02)
    assert str(asset) == "bay: nothing found. Looked only for crack, dent, at 2 mm a pixel."


def test_clean_takes_a_detector_that_can_report_the_unknown(inspect_wall, wall, told):
    frames, detectors = [wall().seen_from()], [told(), told(scope=GOOD_PHOTOS)]
    [asset] = inspect_wall(frames, detectors).assets
    assert (asset.status, asset.looked_for) == ("clean", ("crack", "dent"))
    muted = Rules(classes={"anomaly": {"equipment": True}})
    assert inspect_wall(frames, detectors, muted).assets[0].status == "nothing found"


def test_a_refusal_stands_against_a_pass_and_leaves_other_detectors_findings(inspect_wall, wall, told, boxes):
    refusing = told(boxes(("crack", [20, 20, 60, 60]), refusal="This is no cabinet."))
    [asset] = inspect_wall([wall().seen_from()], [refusing, told(scope=GOOD_PHOTOS)]).assets
    assert (asset.status, asset.problems[0].reason, asset.frames_inspected) == (
        "not inspected",
        "This is no cabinet.",
        0,
    )
    inspection = inspect_wall([wall().seen_from()], [refusing, told(boxes(("anomaly", BOX)), GOOD_PHOTOS)])
    assert ([one.label for one in inspection.findings], inspection.complete) == (["anomaly"], False)


@pytest.mark.parametrize("found", [[("crack", BOX)] * (MAX_DETECTIONS + 1), [("crack", [np.nan] * 4)]])
def test_boxes_that_make_no_sense_matter_only_if_the_view_is_not_refused(inspect_wall, wall, told, boxes, found):
    frames = [wall().seen_from()]
    [asset] = inspect_wall(frames, [told(boxes(*found, refusal="This is no cabinet."))]).assets
    assert (asset.status, causes(asset)) == ("not inspected", ["refused"])
    with pytest.raises(stereo.InputError, match="The detector returned"):
        inspect_wall(frames, [told(boxes(*found))])


@pytest.mark.parametrize(
    ("share", "needs_depth", "status"),
    [
        (0.1, False, "nothing found"),
        (0.3, False, "not inspected"),
        (0.3, True, "nothing found"),
        (0.4, True, "not inspected"),
    ],
)
def test_a_detector_must_judge_most_of_what_both_cameras_see(
    inspect_wall, wall, told, boxes, share, needs_depth, status
):
    unseen = np.tile(np.arange(480) < share * 480, (360, 1))
    detector = told(boxes(unseen=unseen), Scope(classes=("hollow",), needs_depth=needs_depth))
    [asset] = inspect_wall([wall().seen_from()], detector).assets
    assert (asset.status, asset.unseen_share) == (status, pytest.approx(share, abs=0.02))
    assert f"{asset.unseen_share:.0%} of" in str(asset)


def test_an_asset_must_show_what_is_expected(inspect_wall, wall, told, boxes):
    def showing(*xs):
        return boxes(*(("insulator", [x, 100, x + 30, 160]) for x in xs))

    def inspect(answers, stops, **options):
        rules, row = Rules(expect={"insulator": 3}, assets={"pole": {"expect": {"insulator": 2}}}), wall()
        sources = {name: [row.seen_from(x) for x in stops] for name in ("bay", "pole")}
        return inspect_wall(sources, told(answers * 2, Scope(classes=("insulator", "crack"))), rules, **options)

    whole = inspect([showing(100, 200, 300)], [0])
    assert (statuses(whole), len(whole.equipment)) == ({"bay": "nothing found", "pole": "nothing found"}, 6)
    assert whole.assets[0].looked_for == ("crack",)

    # Two views that nothing ties together may show the same two.
    answers, stops = [showing(200, 300), showing(200, 300)], [0, 800]
    twice = inspect(answers, stops)
    assert statuses(twice) == {"bay": "not inspected", "pole": "nothing found"}
    assert twice.assets[0].problems[0].reason == "It must show 3 of 'insulator', and showed 2."
    assert inspect(answers, stops, poses={"0": wall.pose(0), "1": wall.pose(800)}).complete
    assert inspect(answers, [0, 100]).complete


@pytest.fixture
def row(wall):
    """Two cabinets, whose tags are in the middle of the views from 0 and from 700."""
    return wall().tagged(12, 240).tagged(13, 940)


def test_a_spoiled_frame_counts_against_the_tag_that_it_shows(inspect_wall, row):
    dead = row.seen_from(650) | {"right": np.zeros((360, 480), np.uint8)}
    inspection = inspect_wall([row.seen_from(0), dead, row.seen_from(750)], rules=TAGS)
    assert statuses(inspection) == {"12": "nothing found", "13": "not inspected"}
    assert [problem.frames for problem in inspection.assets[1].problems] == [1]


def test_a_spoiled_frame_without_a_tag_counts_against_the_assets_before_and_after(inspect_wall, row):
    black = {name: np.zeros((360, 480), np.uint8) for name in ("left", "right")}
    inspection = inspect_wall([row.seen_from(0), black, black, row.seen_from(700)], rules=TAGS)
    assert [(asset.name, [one.frames for one in asset.problems]) for asset in inspection.assets] == [
        ("12", [2]),
        ("13", [2]),
    ]


@pytest.mark.parametrize("place", [(440, 120), (40, 250), (330, 325)])
def test_a_tag_at_the_rim_earns_no_pass_until_a_view_faces_it(inspect_wall, wall, row, place):
    beside = wall(1).tagged(12, 240).tagged(13, *place).seen_from()
    inspection = inspect_wall([beside], rules=TAGS)
    assert {asset.name: causes(asset) for asset in inspection.assets} == {"12": [], "13": ["tag at rim"]}
    assert inspect_wall({"monday": [beside], "friday": [row.seen_from(700)]}, rules=TAGS).complete


@pytest.mark.parametrize(("x", "neighbour"), [(120, "nothing found"), (225, "not inspected")])
def test_a_defect_between_two_tags_keeps_both_assets_from_passing(inspect_wall, wall, told, boxes, x, neighbour):
    frames = wall().tagged(12, 130).tagged(13, 350).seen_from()
    inspection = inspect_wall([frames], told(boxes(("crack", [x - 15, 230, x + 15, 260]))), TAGS)
    assert statuses(inspection) == {"12": "defective", "13": neighbour}


def test_a_file_that_was_not_read_is_named_and_may_show_any_asset(inspect_wall, row, tmp_path):
    for number, x in enumerate([0, 700]):
        for name, image in row.seen_from(x).items():
            stereo.write_image(tmp_path / f"walk/{name}{number}.bmp", image)
    unread = [tmp_path / f"walk/{name}{number}.heic" for name in ("left", "right") for number in (2, 3, 4)]
    for file in unread:
        file.write_bytes(b"\0\0\0\x18ftypheic")
    inspection = inspect_wall(stereo.Recording(tmp_path / "walk"), rules=TAGS)
    assert statuses(inspection) == {"12": "not inspected", "13": "not inspected"}
    [problem] = inspection.assets[0].problems
    assert (problem.cause, sorted(map(Path, problem.files))) == ("not read", unread)
    assert problem.reason.startswith("6 file(s) were not read, or not whole, such as: left2.heic")


def test_findings_of_version_1_lose_their_clean(inspect_wall, wall, told, tmp_path):
    inspect_wall([wall().seen_from()], told(scope=GOOD_PHOTOS))
    file = tmp_path / "out" / "findings.json"
    assert Inspection.load(file).assets[0].status == "clean"
    old = {"version": 1, "written": "2026-03-09T10:00:00Z", "findings": []}
    file.write_text(json.dumps(old | {"assets": [{"name": "a", "status": "clean", "frames_inspected": 1}]}))
    migrated = Inspection.load(file)
    assert (migrated.version, migrated.assets[0].status) == (2, "nothing found")


class Sink:
    def __init__(self, refuses):
        self.refuses, self.taken = refuses, []

    def count_frames(self, frames):
        raise RuntimeError("no heartbeat")

    def send(self, alert):
        if self.refuses(alert):
            raise ValueError("too large")
        self.taken.append(alert)


def test_a_sink_that_raises_costs_neither_the_report_nor_the_other_alerts(inspect_wall, wall, told, boxes, tmp_path):
    sink, seen = Sink(lambda alert: "crack" in alert.text), boxes(("crack", BOX), ("dent", [300, 100, 340, 140]))
    with pytest.raises(SpoolError, match=r"too large.* 1 alerts were not sent"):
        inspect_wall([wall().seen_from()], told(seen), alerts=sink)
    assert [alert.kind for alert in sink.taken] == ["finding", "verdict"]
    assert len(Inspection.load(tmp_path / "out" / "findings.json").findings) == 2


def test_a_defect_that_turns_out_graver_raises_another_alert(inspect_wall, wall, told, boxes):
    sink, still = Sink(lambda alert: False), wall()
    answers = [boxes(("dent", BOX)), boxes(("crack", BOX)), boxes(("dent", BOX)), Detections.empty()]
    rules = Rules(classes={"crack": {"severity": "critical"}})
    [finding] = inspect_wall([still.seen_from() for _ in answers], told(answers), rules, alerts=sink).findings
    assert (finding.label, finding.severity, finding.other_labels) == ("crack", "critical", ("dent",))
    assert [alert.detail.label for alert in sink.taken[:-1]] == ["dent", "crack"]
    assert len({alert.id for alert in sink.taken}) == 3

from datetime import UTC, datetime

import pytest

import stereo
from detection import Inspector, Rules
from detection.inspection.survey import Survey
from stereo.capture import record


@pytest.fixture
def survey(wall_estimator):
    def survey(source, detector, rules=None):
        inspector = Inspector(wall_estimator, detector, rules)
        gathered = Survey(inspector.search, "bay", "")
        for result in inspector.stream(source, "bay"):
            gathered.add(result)
        return gathered.evidence()

    return survey


def shown(evidence):
    labels = {finding.id: finding.label for finding in evidence.findings}
    assert evidence.crops.keys() == labels.keys()
    return [(view.frame, [labels[key] for key in view.finding_ids]) for view in evidence.views]


def test_every_viewpoint_with_a_finding_is_kept_and_a_few_in_3d(survey, wall, told, boxes):
    row = wall()
    evidence = survey([row.seen_from(100 * stop) for stop in range(7)], told(boxes(("dent", [200, 200, 240, 240]))))
    assert shown(evidence) == [(str(stop), ["dent"]) for stop in range(7)]
    assert [view.grid is not None for view in evidence.views] == [True] * 4 + [False] * 3


def test_what_comes_and_goes_stays_on_a_photo_that_shows_it(survey, wall, told, boxes):
    bird, rag, dent = (("bird", [60, 60, 99, 99]), ("rag", [200, 60, 240, 99]), ("dent", [300, 200, 340, 240]))
    still, answers = wall(), [boxes(bird, dent), boxes(dent), boxes(rag, dent)]
    assert shown(survey([still.seen_from() for _ in answers], told(answers))) == [
        ("0", ["bird"]),
        ("2", ["dent", "rag"]),
    ]


def test_a_finding_confirmed_after_a_move_is_shown_from_there(survey, wall, told, boxes):
    row, stops = wall(), [0, 100]
    sets = [stereo.FrameSet(row.seen_from(x), key=str(x), asset_from_rig=wall.pose(x)) for x in stops]
    detector = told([boxes(("dent", [300 - x, 200, 340 - x, 240], 0.9 - x / 1000)) for x in stops])
    evidence = survey(sets, detector, Rules(default={"confirm_frames": 2}))
    assert (shown(evidence), evidence.findings[0].xyxy[0]) == ([("100", ["dent"])], 200)


def test_a_finding_names_its_recording_and_time(survey, wall, told, boxes, tmp_path):
    taken = datetime(2026, 3, 9, 10, 30, tzinfo=UTC)
    record([stereo.FrameSet(wall().seen_from(), captured=taken)], tmp_path / "monday")
    [finding] = survey(stereo.Recording(tmp_path / "monday"), told(boxes(("dent", [200, 200, 240, 240])))).findings
    assert (finding.recording, finding.captured) == ("monday", taken)

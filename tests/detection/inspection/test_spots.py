import numpy as np
import pytest

from detection import Inspector, Rules
from detection.views import Scope

GOOD_PHOTOS = Scope(classes=("anomaly",), notices_unknown=True)
BOX, SHIFTED, PIECE, APART = [200, 180, 280, 260], [206, 184, 290, 262], [210, 190, 230, 210], [340, 60, 380, 100]
RULES = Rules(classes={"crack": {"severity": "critical"}, "meter": {"equipment": True}})


@pytest.fixture
def look(wall_estimator, wall):
    frames = wall().tagged(12, 120).seen_from()
    return lambda detectors, rules=None: Inspector(wall_estimator, detectors, rules)(frames)


def filled(xyxy):
    mask = np.zeros((360, 480), bool)
    mask[xyxy[1] : xyxy[3], xyxy[0] : xyxy[2]] = True
    return mask


@pytest.mark.parametrize(
    ("marks", "found"),
    [
        ([("dent", BOX, 0.6), ("dent", SHIFTED)], [("dent", SHIFTED)]),
        ([("dent", BOX), ("crack", SHIFTED, 0.5)], [("crack", SHIFTED)]),
        ([("crack", PIECE), ("crack", BOX, 0.5)], [("crack", BOX)]),
        ([("crack", PIECE), ("dent", BOX)], [("crack", PIECE), ("dent", BOX)]),
        ([("meter", BOX), ("dent", SHIFTED, 0.5)], [("dent", SHIFTED)]),
        ([("dent", APART), ("dent", BOX)], [("dent", APART), ("dent", BOX)]),
    ],
    ids=["twice", "two classes", "piece and whole", "small in large", "on equipment", "apart"],
)
def test_one_spot_is_one_finding(look, boxes, marks, found):
    findings = look(lambda image: boxes(*marks), RULES).findings
    assert [(finding.label, finding.xyxy.tolist()) for finding in findings] == found


def test_a_class_names_an_anomaly_and_takes_its_outline(look, told, boxes):
    regions = [SHIFTED, APART]
    anomalies = told(boxes(*(("anomaly", one, 3.0) for one in regions), outlines=[*map(filled, regions)]), GOOD_PHOTOS)
    rules = Rules(classes={"dent": {"severity": "minor"}})
    other, named = look([anomalies, told(boxes(("dent", BOX, 0.4)))], rules).findings
    assert (named.label, named.severity, named.score, named.other_labels) == ("dent", "minor", 0.4, ("anomaly",))
    assert named.area_m2 == pytest.approx(84 * 78 * 0.002**2, rel=0.05)
    assert np.ptp(named.outline_px, axis=0) == pytest.approx([84, 78], abs=1)
    assert other.label == "anomaly"


def test_a_class_that_its_rule_rejects_hides_nothing_else(look, boxes):
    rules = Rules(classes={"crack": {"severity": "critical", "max_size": "5cm"}})
    assert [one.label for one in look(lambda image: boxes(("crack", BOX), ("dent", SHIFTED)), rules).findings] == [
        "dent"
    ]


def test_outlines_that_do_not_touch_are_two_things(look, boxes):
    cracks = [[(200, 180), (204, 180), (280, 250), (276, 250)], [(200, 200), (204, 200), (280, 270), (276, 270)]]
    seen = boxes(("crack", [200, 180, 280, 250]), ("crack", [200, 200, 280, 270]), outlines=cracks)
    assert len(look(lambda image: seen).findings) == 2


def test_an_assets_own_tag_is_no_defect(look, told, boxes):
    on_tag, beside = [("dent", [92, 90, 150, 152]), ("crack", [100, 100, 120, 120])], ("crack", [140, 110, 220, 130])
    findings = look(told(boxes(*on_tag, beside)), Rules(tags={"assets": {12: "12"}})).findings
    assert [finding.xyxy.tolist() for finding in findings] == [beside[1]]

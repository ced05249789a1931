import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from detection import Detections
from detection.boxes import as_boxes
from detection.card import ModelCard
from detection.data import Sample
from detection.evaluation import Evaluation, box_error, choose_thresholds, coco_metrics
from detection.evaluation.mistakes import worst_mistakes
from detection.evaluation.scores import area_under, roc_curve, wilson_interval

NAMES = ("crack", "dent", "rust")
SMALL, LARGE, ELSEWHERE = [0, 0, 20, 20], [100, 100, 200, 200], [300, 300, 350, 350]


def sample(*objects):
    class_ids = np.array([class_id for class_id, _ in objects], int)
    return Sample(Path("a.png"), (400, 400), as_boxes([box for _, box in objects]), class_ids)


def seen(*rows):
    class_ids, boxes, scores = zip(*rows, strict=True) if rows else ((), (), ())
    return Detections(boxes, scores, class_ids, [NAMES[class_id] for class_id in class_ids])


def evaluation(samples, detections, thresholds=(0.5, 0.5, 0.5)):
    card = ModelCard(preset="edge", class_names=NAMES, input_size=(32, 32), thresholds=thresholds)
    return Evaluation(card, samples, detections, "torch", 1.0)


@pytest.fixture(scope="module")
def worked():
    samples = [sample((0, SMALL), (1, LARGE)), sample((0, SMALL)), sample((1, LARGE)), sample()]
    detections = [
        seen((0, SMALL, 0.9), (0, LARGE, 0.7)),
        seen((0, SMALL, 0.3)),
        seen((1, [100, 100, 200, 172], 0.8)),
        seen((0, ELSEWHERE, 0.6)),
    ]
    return evaluation(samples, detections)


def test_a_case_worked_by_hand(worked):
    crack, dent, rust = worked.by_class.values()
    assert (crack.objects, crack.found, crack.false_alarms, crack.precision, crack.recall) == (2, 1, 2, 1 / 3, 0.5)
    assert crack.f1 == pytest.approx(0.4)
    assert crack.map50 == pytest.approx((51 + 50 * 0.5) / 101)
    assert dent.map50_95 == pytest.approx(51 / 101 * 5 / 10)  # An IoU of 0.72 passes five of the ten limits.
    assert (crack.roc_auc, dent.roc_auc) == (0.75, 0.75)
    assert (rust.objects, rust.precision, rust.recall, rust.map50, rust.roc_auc) == (0, None, None, None, None)
    assert worked.overall.map50 == pytest.approx((crack.map50 + dent.map50) / 2)
    assert [(row.objects, row.found, row.false_alarms) for row in worked.by_size.values()] == [
        (2, 1, 0),
        (0, 0, 1),
        (2, 1, 1),
    ]
    assert worked.confusion.tolist() == [[1, 0, 0, 1], [1, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0]]
    assert (worked.false_alarms_per_clean_image, worked.clean_roc_auc) == (1, pytest.approx(2 / 3))
    assert json.loads(json.dumps(worked.to_json(), allow_nan=False))["false_alarms_per_image"] == 0.5


def test_the_worst_mistakes_come_first(worked):
    ranked = [(mistake.kind, mistake.image) for mistake in worst_mistakes(worked)]
    assert ranked == [("false-alarm", 0), ("false-alarm", 3), ("missed", 0), ("missed", 1)]


def test_an_object_is_found_only_once():
    row = evaluation([sample((0, SMALL))], [seen((0, SMALL, 0.9), (0, SMALL, 0.8))]).overall
    assert (row.found, row.false_alarms) == (1, 1)


def test_a_model_that_sees_nothing_scores_zero():
    row = evaluation([sample((0, SMALL))], [seen()]).overall
    assert (row.map50, row.recall, row.precision, row.f1) == (0, 0, None, 0)


def test_an_image_with_hundreds_of_objects_is_scored_in_full():
    objects = [(0, [x, y, x + 10, y + 10]) for x in range(0, 400, 20) for y in range(0, 300, 20)]
    assert coco_metrics([sample(*objects)], [seen(*[(*row, 0.9) for row in objects])], NAMES).map50 == 1


@given(st.integers(1, 500).flatmap(lambda trials: st.tuples(st.integers(0, trials), st.just(trials))))
def test_the_recall_interval_is_wilsons(counts):
    assert wilson_interval(*counts) == pytest.approx(stats.binomtest(*counts).proportion_ci(method="wilson"))


@given(*[st.lists(st.integers(0, 9), min_size=1, max_size=20)] * 2)
def test_roc_auc_is_the_chance_that_a_positive_outscores_a_negative(positives, negatives):
    scores, positive = np.array(positives + negatives) / 10, np.arange(len(positives + negatives)) < len(positives)
    wins = stats.mannwhitneyu(positives, negatives, method="exact").statistic
    assert area_under(roc_curve(scores, positive)) == pytest.approx(wins / len(positives) / len(negatives))


def test_thresholds_from_validation_silence_clean_images_and_keep_rare_defects():
    random = np.random.default_rng(0)
    samples = [sample()] * 200 + [sample((0, SMALL))] * 12 + [sample((1, LARGE))] * 12
    detections = [seen((0, SMALL, random.uniform(0, 0.6)), (1, LARGE, random.uniform(0, 0.1))) for _ in range(200)]
    detections += [seen((0, SMALL, 0.8))] * 12 + [seen((1, LARGE, 0.2))] * 12
    assert evaluation(samples, detections, (0.25,) * 3).false_alarms_per_clean_image > 0.5
    thresholds = choose_thresholds(samples, detections, NAMES, current=(0.25, 0.25, 0.33))
    tuned = evaluation(samples, detections, thresholds)
    assert (tuned.false_alarms_per_clean_image, tuned.overall.recall, thresholds[2]) == (0, 1, 0.33)


def test_box_error_is_a_share_of_the_side():
    assert box_error([sample((1, LARGE))], [seen((1, [105, 95, 205, 195], 0.9))]) == pytest.approx(0.05)
    assert box_error([sample((1, LARGE))], [seen((0, LARGE, 0.9))]) is None

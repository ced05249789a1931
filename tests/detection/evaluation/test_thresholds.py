import numpy as np
import pytest

from detection.evaluation.thresholds import Evidence, objects_to_vouch


def evidence(hits, alarms=(), missed=0, images=None):
    scores = np.array([*hits, *alarms], np.float32)
    objects = len(hits) + missed
    return Evidence(scores, np.arange(len(scores)) < len(hits), objects, images or objects)


def for_recall(seen, recall):
    return seen.for_recall(seen.threshold(), recall)


@pytest.mark.parametrize(("images", "basis", "raised"), [(1, "safe", False), (9, "safe", False), (10, "tuned", True)])
def test_many_objects_in_few_images_never_raise_a_threshold(images, basis, raised):
    threshold = evidence([0.9] * 30, [0.6] * 30, images=images).threshold()
    assert (threshold.basis, threshold.value > 0.25) == (basis, raised)


def test_a_class_that_scores_low_even_in_training_is_still_reported():
    in_training = evidence(np.linspace(0.12, 0.2, 30), [0.06] * 30)
    assert 0.06 < evidence([]).threshold(in_training=in_training).value <= 0.12


def test_few_images_leave_a_threshold_that_the_model_has():
    assert evidence([0.1]).threshold(current=0.4).value == 0.4


@pytest.mark.parametrize(("recall", "misses", "objects"), [(0.9, 0, 29), (0.95, 0, 59), (0.95, 1, 93), (0.99, 0, 299)])
def test_the_objects_that_prove_a_recall_are_wilks_sample_sizes(recall, misses, objects):
    assert objects_to_vouch(recall, misses) == objects


def test_a_vouched_recall_holds_nineteen_times_in_twenty():
    random = np.random.default_rng(0)  # With uniform scores, the true recall is 1 - threshold.
    chosen = [for_recall(evidence(random.random(100), [0.3] * 500), 0.8) for _ in range(400)]
    assert {threshold.goal.verdict for threshold in chosen} == {"vouched"}
    assert 0.93 < np.mean([1 - threshold.value >= 0.8 for threshold in chosen]) < 0.99


@pytest.mark.parametrize(
    ("found", "missed", "verdict", "doubt"),
    [
        (59, 0, "vouched", ""),
        (58, 0, "unproven", "takes 59"),
        (0, 0, "unproven", "0 of"),
        (90, 10, "unreachable", "90 of"),
    ],
)
def test_a_recall_that_cannot_be_promised_is_not(found, missed, verdict, doubt):
    seen = evidence(np.linspace(0.1237, 0.9, found), [0.3] * 200, missed)
    threshold = for_recall(seen, 0.95)
    assert (threshold.goal.verdict, seen.found(threshold.value)) == (verdict, found)
    assert doubt in threshold.doubt("crack") if doubt else threshold.doubt("crack") is None


@pytest.mark.parametrize(("boxes", "hits", "lowered"), [(5, 3, True), (5, 1, False), (300, 3, False)])
def test_hits_by_chance_lower_no_threshold(boxes, hits, lowered):
    evidence = Evidence(np.full(boxes, 0.1, np.float32), np.arange(boxes) < hits, objects=3, images=1)
    assert (evidence.threshold().value < 0.25) == lowered

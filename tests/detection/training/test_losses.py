import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from detection.models.head import Prediction, decode_boxes
from detection.presets import PRESETS
from detection.training.assigner import Targets, assign
from detection.training.distillation import distillation_loss
from detection.training.losses import class_weights, detection_loss, distribution_focal_loss
from detection.training.optimiser import orthogonalise
from detection.training.overlap import box_loss, complete_iou

KINDS = ["ciou", "piou", "focaler_piou", "focaler_piou2"]
BOXES = st.tuples(*[st.floats(0, 50)] * 2, *[st.floats(1, 50)] * 2).map(
    lambda box: torch.tensor([box[0], box[1], box[0] + box[2], box[1] + box[3]], dtype=torch.float64)
)
SEEDS = st.integers(0, 1000)


def random_prediction(seed, strides=(8, 16)):
    torch.manual_seed(seed)
    cells = [(x + s / 2, y + s / 2, s) for s in strides for y in range(0, 48, s) for x in range(0, 64, s)]
    centres, strides = torch.tensor(cells).split(2, 1)
    sides = torch.randn(2, len(cells), 4, 16) - 0.7 * torch.arange(16)
    return Prediction(torch.randn(2, len(cells), 3), sides.flatten(2), centres, strides)


def random_targets(count=5):
    corners = torch.rand(count, 2) * 20
    xyxy = torch.cat([corners, corners + 10 + 30 * torch.rand(count, 2)], 1)
    return Targets(torch.randint(2, (count,)), torch.randint(3, (count,)), xyxy, torch.ones(count))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("ciou", 1 - 1 / 3 + 1 / 13),
        ("piou", 0.72725),
        ("focaler_piou", 0.72725 + 1 / 3 - 1 / 3 / 0.95),
        ("focaler_piou2", 0.79252 / 0.72725 * (0.72725 + 1 / 3 - 1 / 3 / 0.95)),
    ],
)
def test_box_losses_of_a_worked_example(kind, expected):
    assert box_loss(kind, torch.tensor([1.0, 0, 3, 2]), torch.tensor([0.0, 0, 2, 2])) == pytest.approx(expected, 1e-4)


def test_ciou_counts_the_aspect_ratio():
    aspect = 4 / math.pi**2 * (math.atan(2) - math.atan(1)) ** 2
    found = complete_iou(torch.tensor([-2.0, -1, 2, 1]), torch.tensor([-1.0, -1, 1, 1]))
    assert found == pytest.approx(0.5 - aspect**2 / (0.5 + aspect), 1e-5)


@given(st.sampled_from(KINDS), BOXES, BOXES)
def test_a_box_loss_is_least_for_the_true_box(kind, box, truth):
    assert box_loss(kind, truth, truth) == pytest.approx(0, abs=1e-6)
    assert 0 <= box_loss(kind, box, truth) < 3


def test_dfl_shares_a_distance_between_its_two_bins():
    logits = torch.randn(4, 16, generator=torch.Generator().manual_seed(0))
    cost = -logits.log_softmax(1)
    expected = 0.75 * cost[0, 2] + 0.25 * cost[0, 3] + cost[1, 0] + 0.01 * cost[2, 14] + 0.99 * cost[2, 15] + cost[3, 7]
    assert_close(distribution_focal_loss(logits.view(1, 64), torch.tensor([[2.25, -1, 40, 7]])), expected[None] / 4)


@given(SEEDS)
def test_the_assigner_agrees_with_a_plain_loop(seed):
    prediction, targets = random_prediction(seed), random_targets()
    boxes = decode_boxes(prediction.side_logits, prediction.centres, prediction.strides)
    claims = {}
    for index, (image, class_id, truth) in enumerate(zip(*targets[:3], strict=True)):
        overlaps = complete_iou(boxes[image], truth).clamp(min=0)
        fits = prediction.class_logits[image, :, class_id].sigmoid().sqrt() * overlaps**6
        inside = [
            c for c, centre in enumerate(prediction.centres) if all(truth[:2] < centre) and all(centre < truth[2:])
        ]
        for cell in sorted(inside, key=lambda cell: -fits[cell])[:10]:
            claims.setdefault((int(image), cell), []).append((float(overlaps[cell]), float(fits[cell]), index))
    winners = {cell: max(rivals) for cell, rivals in claims.items()}
    expected = {}
    for (_, cell), (_, fit, index) in winners.items():
        overlaps, fits, _ = zip(*(winner for winner in winners.values() if winner[2] == index), strict=True)
        if fit > 0:
            expected[index, cell] = fit / max(fits) * max(overlaps)
    rows = zip(*(column.tolist() for column in assign(prediction, targets)), strict=True)
    assert {(index, cell): quality for index, cell, quality in rows if quality > 0} == pytest.approx(expected, rel=1e-3)


def test_an_object_between_the_cells_centres_still_gets_a_cell():
    tiny = Targets(torch.tensor([0]), torch.tensor([0]), torch.tensor([[13.0, 13, 17, 17]]), torch.ones(1))
    prediction = random_prediction(0)
    assert [12, 12] in prediction.centres[assign(prediction, tiny).cells].tolist()


def test_a_batch_of_clean_images_teaches_only_background():
    prediction = random_prediction(0)
    loss = detection_loss(prediction, random_targets(0), PRESETS["yolov8n"])
    assert_close(loss.total, 0.5 * F.softplus(prediction.class_logits).sum())


def test_mixup_shares_and_class_weights_scale_the_loss():
    prediction, targets, config = random_prediction(1), random_targets(), PRESETS["mdcaf-n"]
    plain = detection_loss(prediction, targets, config)
    halved = detection_loss(prediction, targets._replace(presence=targets.presence / 2), config)
    assert_close((halved.box, halved.dfl, halved.mass), (plain.box / 2, plain.dfl / 2, plain.mass / 2))
    assert_close(sum(detection_loss(prediction, targets, config, only).cls for only in torch.eye(3)), plain.cls)


def test_class_weights_are_inverse_to_counts_but_capped():
    counts = torch.tensor([845, 490, 272, 186])
    assert_close(class_weights(counts), 4 / counts / (1 / counts).sum())
    assert_close(class_weights(torch.tensor([1000, 1, 0])), torch.tensor([1 / 3, 5 / 3, 1]))


def test_distillation_is_zero_only_where_the_student_agrees():
    student, finer = random_prediction(0), random_prediction(1, strides=(4,))
    teacher = Prediction(*(torch.cat(pair, pair[0].ndim - 2) for pair in zip(finer[:4], student[:4], strict=True)))
    assert distillation_loss(student, teacher) == pytest.approx(0, abs=1e-4)
    assert distillation_loss(student._replace(class_logits=student.class_logits + 1), teacher) > 1
    assert distillation_loss(student._replace(side_logits=student.side_logits.flip(-1)), teacher) > 1


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muons_step_keeps_the_directions_and_evens_their_sizes(shape):
    gradient = torch.randn(1, *shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(gradient[0], full_matrices=False)
    in_its_basis = left.T @ orthogonalise(gradient, torch.float32)[0] @ right.T
    assert_close(in_its_basis, in_its_basis.diag().clamp(0.65, 1.2).diag(), atol=1e-4, rtol=0)

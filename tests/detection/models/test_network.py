import pytest
import torch
from torch.testing import assert_close

from detection import Network
from detection.models.head import decode_boxes
from detection.presets import PRESETS, configure
from detection.training.assigner import Targets
from detection.training.losses import detection_loss
from stereo.support.errors import InputError

SWITCHES = [
    {"stride4": True, "dysample": True},
    {"neck": "bifpn"},
    {"neck": "fpn", "stride4": True},
    {"dyhead_blocks": 2},
    {"fem": True},
    {"enhancer": True, "divergence": 0.1},
    {"axial_attention": True, "divergence": 0.1},
]
DESIGNS = {name: PRESETS[name] for name in PRESETS} | {
    "+".join(switches): configure("yolov8n", width=0.125, **switches) for switches in SWITCHES
}


@pytest.mark.parametrize(
    ("preset", "count"), [("yolov8n", 3_157_184), ("yolov8s", 11_166_544), ("yolov8m", 25_902_624)]
)
def test_the_baselines_have_the_published_parameter_counts(preset, count):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in Network(preset, num_classes=80).parameters()) == count


@pytest.mark.parametrize("name", DESIGNS)
def test_every_parameter_gets_a_gradient_and_folding_changes_nothing(name):
    torch.manual_seed(0)
    network, images = Network(DESIGNS[name], num_classes=3, channels=8), torch.rand(2, 8, 64, 96)
    boxes = torch.tensor([[4.0, 6, 20, 18], [10, 5, 90, 60]])
    prediction = network(images)
    loss = detection_loss(prediction, Targets(torch.arange(2), torch.arange(2), boxes, torch.ones(2)), network.config)
    # Two objects can't have cells on every level, so every level's boxes are drawn in as well.
    (loss.total + prediction.side_logits.square().mean()).backward()
    assert [name for name, weight in network.named_parameters() if not weight.grad.abs().sum() > 0] == []

    with torch.no_grad():
        raw = network.eval()(images)
    xyxy, scores = network.for_inference()(images)
    assert_close(xyxy.mT, decode_boxes(raw.side_logits, raw.centres, raw.strides), atol=0.01, rtol=0)
    assert_close(scores.mT, raw.class_logits.sigmoid(), atol=0, rtol=1e-3)


def test_a_box_is_the_expected_distances_from_its_cell():
    logits = torch.full((4, 16), -50.0)
    logits[0, 1] = logits[1, 0] = logits[2, 2] = logits[2, 3] = logits[3, 15] = 0
    box = decode_boxes(logits.flatten(), torch.tensor([20.0, 12.0]), torch.tensor([8.0]))
    assert box.tolist() == pytest.approx([12, 12, 40, 132])


def test_cells_run_row_by_row_from_the_finest_level():
    prediction = Network("edge", num_classes=1)(torch.rand(2, 3, 32, 64))
    assert prediction.centres[[0, 1, 8, 32, -1]].tolist() == [[4, 4], [12, 4], [4, 12], [8, 8], [48, 16]]


@pytest.mark.parametrize(
    ("preset", "switches", "message"),
    [
        ("yolo", {}, "no preset 'yolo'.*edge"),
        ("edge", {"dnc": 1}, "no switch 'dnc'.*dcn"),
        ("edge", {"neck": "x"}, "pan"),
    ],
)
def test_a_mistyped_design_lists_the_choices(preset, switches, message):
    with pytest.raises(InputError, match=message):
        configure(preset, **switches)

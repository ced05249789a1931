import pytest
import torch
from torch.testing import assert_close

from detection.card import ModelCard
from detection.models import Network, load_model, save_model
from detection.presets import configure
from detection.training.pruning import prune
from stereo.support.errors import InputError

IMAGES = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))


EVERY_MODULE = configure("improved-n", backbone="rep", fem=True, channel_attention=True, axial_attention=True)


@pytest.mark.parametrize(("design", "share"), [(configure("edge"), 0.5), (EVERY_MODULE, 0.1)])
def test_a_pruned_network_is_cheaper_and_survives_saving(design, share, tmp_path):
    network = Network(design, num_classes=1).eval()
    full = network.count_flops((64, 64))
    prune(network, share)
    assert 0.7 * (1 - share) < network.count_flops((64, 64)) / full <= 1 - share
    card = ModelCard(preset="pruned", class_names=("crack",), input_size=(64, 64), thresholds=(0.5,))
    save_model(tmp_path / "model.safetensors", network, card)
    assert_close(load_model(tmp_path)[0].for_inference()(IMAGES), network.for_inference()(IMAGES))


def test_dead_channels_go_first():
    torch.manual_seed(0)
    network = Network("yolov8n", num_classes=1)
    with torch.no_grad():
        for name, weight in network.named_parameters():
            if ".conv." in name or ".norm." in name:
                weight[1::2] = 0
        before = network(IMAGES).side_logits
        with torch.enable_grad():
            prune(network, 0.3)
        assert_close(network.train()(IMAGES).side_logits, before, atol=1e-3, rtol=0)


def test_asking_for_too_much_says_how_much_is_possible():
    with pytest.raises(InputError, match=r"only \d+% of this model's FLOPs"):
        prune(Network(configure("edge", width=0.08), num_classes=1), 0.8)

import pytest
import torch
from safetensors.torch import save_file

from detection.models import DualBranchExtractor, Network
from detection.models.imagenet import PRETRAINED, load_imagenet
from detection.presets import configure
from stereo.support.errors import InputError

# What timm's own networks give for `waves()`: each level's mean, its deviation, and its largest value at one cell.
TIMM = {
    "resnet50d": [
        (2.2117, 3.93963, 21.22153),
        (1.17746, 3.12084, 19.71639),
        (0.75753, 2.16244, 17.73672),
        (0.51488, 1.61695, 30.0608),
    ],
    "mobilenetv4": [
        (0.97298, 1.8258, 5.22008),
        (1.44877, 1.6985, 9.79459),
        (-1.59032, 16.86521, 62.26728),
        (-0.64298, 16.33746, 46.92735),
    ],
}


def waves():
    y, x = torch.meshgrid(torch.arange(64.0), torch.arange(96.0), indexing="ij")
    return torch.stack([(x / 7).sin() * (y / 5).cos(), ((x + y) / 9).sin(), (x * y / 300).cos()])[None] / 2 + 0.5


@pytest.mark.parametrize("kind", PRETRAINED)
def test_a_widened_backbone_gives_the_features_that_timm_does(kind):
    backbone = Network(configure("edge", backbone=kind), num_classes=1, channels=8).backbone.eval()
    try:
        load_imagenet(backbone, kind)
    except InputError as error:
        if "can't be downloaded" not in str(error):
            raise
        pytest.skip("Hugging Face is out of reach")
    with torch.no_grad():
        levels = backbone(torch.cat([waves(), torch.rand(1, 5, 64, 96)], 1))
    found = torch.tensor([(level.mean(), level.std(), level[0, :, 1, 2].abs().max()) for level in levels])
    torch.testing.assert_close(found, torch.tensor(TIMM[kind]), atol=0, rtol=1e-4)


def test_the_extractor_works_alone():
    with torch.no_grad():
        pyramid, descriptor = DualBranchExtractor(imagenet=False).eval()(waves())
    assert [level.shape[1:] for level in pyramid] == [(256, 16, 24), (512, 8, 12), (1024, 4, 6), (2048, 2, 3)]
    assert descriptor.shape == (1, 256)


def test_a_folder_with_other_weights_is_refused(tmp_path):
    save_file({"weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="doesn't hold the weights of timm/mobilenetv4"):
        load_imagenet(Network("mobile", 1).backbone, "mobilenetv4", tmp_path)


def test_a_failed_download_names_the_ways_around_it(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setitem(PRETRAINED, "mobilenetv4", PRETRAINED["mobilenetv4"]._replace(repository="not/cached"))
    with pytest.raises(InputError, match="--imagenet none"):
        load_imagenet(Network("mobile", 1).backbone, "mobilenetv4")

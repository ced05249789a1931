import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from detection.card import ModelCard
from detection.models import Network, load_model, save_model
from detection.models.tensors import read_tensors
from stereo.support.errors import InputError

VERSION_1 = Path(__file__).with_name("version1.safetensors")
CARD = ModelCard(preset="edge", class_names=("crack", "露"), input_size=(64, 32), thresholds=(0.2, 0.4))


def test_a_model_comes_back_as_it_was_saved(tmp_path):
    network = Network("edge", num_classes=2).eval()
    save_model(tmp_path / "model.safetensors", network, CARD)
    loaded, card = load_model(tmp_path)
    assert_close(loaded.state_dict(), network.state_dict(), atol=0, rtol=0)
    assert (loaded.config, card.class_names, card.thresholds) == (network.config, CARD.class_names, CARD.thresholds)
    with pytest.raises(InputError, match="already exists"):
        save_model(tmp_path / "model.safetensors", network, CARD)


def test_a_version_1_file_gives_the_boxes_that_it_always_did():
    network, card = load_model(VERSION_1)
    xyxy, scores = network.for_inference()(torch.linspace(0, 1, 3 * 32 * 64).view(1, 3, 32, 64))
    assert card.class_names == CARD.class_names
    assert [*xyxy[0, :, 9], *scores[0, :, 9]] == pytest.approx(
        [-44.407, -48.388, 68.948, 76.01, 0.00058062, 0.00023188], rel=1e-3
    )


def _new_card(**changes):
    return lambda tensors, header: header.update(rigsight=json.dumps(json.loads(header["rigsight"]) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tensors, header: header.update(other=header.pop("rigsight")), "not a Rigsight model"),
        (_new_card(version=99), "newer Rigsight"),
        (_new_card(class_names=["one"], thresholds=[0.5]), "don't fit"),
        (_new_card(channels=8), "don't fit"),
        (lambda tensors, header: tensors.pop("backbone.stem.conv.weight"), "don't fit"),
        (lambda tensors, header: tensors["backbone.stem.conv.weight"].fill_(torch.nan), "aren't numbers"),
    ],
)
def test_a_foreign_or_damaged_file_is_named(tmp_path, damage, message):
    tensors, header = read_tensors(VERSION_1)
    damage(tensors, header)
    save_file(tensors, tmp_path / "bad.safetensors", header)
    with pytest.raises(InputError, match=f"bad.safetensors.*{message}"):
        load_model(tmp_path / "bad.safetensors")


def test_a_pickle_or_a_cut_file_is_refused(tmp_path):
    torch.save({"weight": torch.zeros(1)}, tmp_path / "pickled.pt")
    (tmp_path / "cut.safetensors").write_bytes(VERSION_1.read_bytes()[:-100])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="damaged, or not a safetensors file"):
            load_model(path)

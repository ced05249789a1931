"""Model files: safetensors, with the model card in the header. Loading one runs no code."""

from collections.abc import Mapping
from pathlib import Path

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from detection.card import STRIDE, VERSION, ModelCard
from detection.models.good_photos import DescriberConfig, GoodPhotosNetwork
from detection.models.network import Network
from detection.models.tensors import read_tensors, write_tensors
from detection.presets import DetectorConfig
from stereo.support.errors import InputError, first_fault
from stereo.support.files import PathLike

MODEL_NAME = "model.safetensors"
HEADER_KEY = "rigsight"


def save_model(
    path: PathLike,
    network: Network | GoodPhotosNetwork,
    card: ModelCard,
    *,
    half: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a network and its card. `half` stores float16 weights, at half the size."""
    card = card.model_copy(update={"version": VERSION, "architecture": network.config.model_dump()})
    tensors = {
        # Variances can leave the range of float16.
        name: tensor.half() if half and tensor.ndim > 1 else tensor
        for name, tensor in network.state_dict().items()
    }
    write_tensors(path, tensors, {HEADER_KEY: card.model_dump_json()}, overwrite=overwrite)


def load_model(path: PathLike) -> tuple[Network, ModelCard]:
    """Read a trained model's file, or the one in a run folder. The network comes in evaluation mode, as float32."""
    network, card = load_any_model(path)
    if isinstance(network, GoodPhotosNetwork):
        raise InputError(f"{path} is a model of good photos. Give one that `stereo-detect train` wrote.")
    return network, card


def load_any_model(path: PathLike) -> tuple[Network | GoodPhotosNetwork, ModelCard]:
    """As `load_model`, but a model of good photos is read too."""
    path = Path(path)
    path = path / MODEL_NAME if path.is_dir() else path
    tensors, header = read_tensors(path)
    if HEADER_KEY not in header:
        raise InputError(f"{path} is not a Rigsight model. Give the {MODEL_NAME} that `train` or `learn` wrote.")
    try:
        card = ModelCard.model_validate_json(header[HEADER_KEY])
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            network = (_good_photos_network if card.good_photos else _trained_network)(card, tensors)
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or from a newer Rigsight ({first_fault(error)}).") from error
    except (KeyError, IndexError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: its weights don't fit its own description. Copy it again.") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} is damaged: it holds weights that aren't numbers. Copy it again.")
    return network, card


def _trained_network(card: ModelCard, tensors: Mapping[str, Tensor]) -> Network:
    network = Network(DetectorConfig.model_validate(card.architecture), len(card.class_names), card.channels)
    if card.outlined:
        network.add_outliner()
    _load_weights(network, tensors)
    if network.eval()(torch.zeros(1, card.channels, STRIDE, STRIDE)).class_logits.shape[-1] != len(card.class_names):
        raise RuntimeError("The head has other classes than the card.")
    return network


def _good_photos_network(card: ModelCard, tensors: Mapping[str, Tensor]) -> GoodPhotosNetwork:
    network = GoodPhotosNetwork.from_tensors(DescriberConfig.model_validate(card.architecture), tensors)
    network(torch.zeros(1, STRIDE, STRIDE, card.channels))
    return network


def _load_weights(network: Network, tensors: Mapping[str, Tensor]) -> None:
    """Fill a network with stored weights, at their stored widths: pruning or new classes may have changed those."""
    for name, tensor in network.state_dict(keep_vars=True).items():
        tensor.data = tensor.new_empty(tensors[name].shape)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.out_channels = len(layer.weight)
            layer.groups = layer.out_channels if layer.groups > 1 else 1
            layer.in_channels = layer.weight.shape[1] * layer.groups
        elif isinstance(layer, nn.BatchNorm2d):
            layer.num_features = len(layer.weight)
    network.load_state_dict(tensors)

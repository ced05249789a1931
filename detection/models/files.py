"""Model files: safetensors, with the model card in the header. Loading one runs no code."""

from collections.abc import Mapping
from pathlib import Path

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from detection.card import STRIDE, ModelCard
from detection.models.network import Network
from detection.models.tensors import read_tensors, write_tensors
from detection.presets import DetectorConfig
from stereo.support.errors import InputError, first_fault
from stereo.support.files import PathLike

MODEL_NAME = "model.safetensors"
HEADER_KEY = "rigsight"


def save_model(
    path: PathLike, network: Network, card: ModelCard, *, half: bool = False, overwrite: bool = False
) -> None:
    """Write a network and its card. `half` stores float16 weights, at half the size."""
    card = card.model_copy(update={"architecture": network.config.model_dump()})
    tensors = {
        # Variances can leave the range of float16.
        name: tensor.half() if half and tensor.ndim > 1 else tensor
        for name, tensor in network.state_dict().items()
    }
    write_tensors(path, tensors, {HEADER_KEY: card.model_dump_json()}, overwrite=overwrite)


def load_model(path: PathLike) -> tuple[Network, ModelCard]:
    """Read a model file, or the one in a run folder. The network comes in evaluation mode, as float32."""
    path = Path(path)
    path = path / MODEL_NAME if path.is_dir() else path
    tensors, header = read_tensors(path)
    if HEADER_KEY not in header:
        raise InputError(f"{path} is not a Rigsight model. Give the {MODEL_NAME} that `stereo-detect train` wrote.")
    try:
        card = ModelCard.model_validate_json(header[HEADER_KEY])
        config = DetectorConfig.model_validate(card.architecture)
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or from a newer Rigsight ({first_fault(error)}).") from error
    with torch.random.fork_rng(devices=[]):
        network = Network(config, len(card.class_names), card.channels)
    try:
        _load_weights(network, tensors)
        with torch.no_grad():
            classes = network.eval()(torch.zeros(1, card.channels, STRIDE, STRIDE)).class_logits.shape[-1]
    except (KeyError, IndexError, RuntimeError):
        classes = 0
    if classes != len(card.class_names):
        raise InputError(f"{path} is damaged: its weights don't fit its own description. Copy it again.")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} is damaged: it holds weights that aren't numbers. Copy it again.")
    return network, card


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

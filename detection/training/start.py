"""The network that a run begins with: random, with an ImageNet backbone, or an earlier run's, perhaps pruned."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from detection.card import COLOUR_CHANNELS, ModelCard
from detection.data.dataset import Dataset
from detection.models.files import load_model
from detection.models.imagenet import PRETRAINED, load_imagenet
from detection.models.network import Network
from detection.presets import TRAINING_SWITCHES, change, configure
from detection.training.pruning import prune
from detection.training.recipe import Recipe
from stereo.support.errors import InputError


class Start(NamedTuple):
    network: Network
    preset: str
    trained_part: nn.Module | None = None
    """The part that needs only gentle steps."""
    card: ModelCard | None = None


def starting_network(recipe: Recipe, dataset: Dataset) -> Start:
    torch.manual_seed(recipe.seed)
    if recipe.start is None:
        preset = recipe.preset_for(len(dataset.train))
        switches = {"split_stem": dataset.channels > COLOUR_CHANNELS} | recipe.switches
        network = Network(configure(preset, **switches), len(dataset.class_names), dataset.channels)
        if network.config.backbone not in PRETRAINED or recipe.imagenet is False:
            return Start(network, preset)
        load_imagenet(network.backbone, network.config.backbone, None if recipe.imagenet is True else recipe.imagenet)
        return Start(network, preset, network.backbone)

    trained, card = load_model(recipe.start)
    if fixed := sorted(recipe.switches.keys() - TRAINING_SWITCHES):
        raise InputError(f"The design of {recipe.start} is fixed, so {fixed[0]!r} can't be switched. Leave it out.")
    trained.config = change(trained.config, **recipe.switches)
    trained.head.change_classes(_places(dataset.class_names, card.class_names))
    if recipe.prune:
        prune(trained, recipe.prune)  # What is left must change a good deal to make up for the loss.
        return Start(trained, card.preset, None, card)
    # A new class may be something that the network has learnt to ignore, which gentle steps don't undo.
    knows_all = set(dataset.class_names) <= set(card.class_names)
    return Start(trained, card.preset, trained if knows_all else None, card)


def _places(names: Sequence[str], known: Sequence[str]) -> list[int | None]:
    return [known.index(name) if name in known else None for name in names]


def load_teacher(recipe: Recipe, dataset: Dataset) -> Network | None:
    """The model to distil from, with its classes in the data's order. A pruned model learns from its former self."""
    path = recipe.teacher or (recipe.start if recipe.prune else None)
    if path is None:
        return None
    teacher, card = load_model(path)
    if unknown := [name for name in dataset.class_names if name not in card.class_names]:
        if recipe.teacher is None:
            return None
        raise InputError(f"The teacher {path} doesn't know the class {unknown[0]!r}. Train it on this data first.")
    if card.channels > dataset.channels:
        raise InputError(f"The teacher {path} needs stereo input, which the data lacks. Choose a colour model.")
    teacher.head.change_classes(_places(dataset.class_names, card.class_names))
    return teacher.requires_grad_(False)

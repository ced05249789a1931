"""Structured pruning: whole channels go, so the network is faster in any runtime."""

import itertools
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from detection.layers.dyhead import DyHead
from detection.layers.fem import FEM, DescriptorGates
from detection.layers.gates import ChannelGate, SpatialGate
from detection.layers.mdcaf import MDCAF
from detection.layers.sampling import DySample
from detection.models.network import Network
from stereo.support.errors import InputError
from stereo.support.extras import needs_extra

LANES = 16
"""Runtimes work on this many channels at once, so other widths save nothing."""
_PROBE = (64, 64)
_RIGID = (ChannelGate, DescriptorGates, DyHead, DySample, FEM, MDCAF, SpatialGate)
"""These group or pool their channels, and keep their widths."""


class _Sealed(nn.Module):
    """A network as the tracer should see it, with plain convolutions of fixed width around each rigid module.

    Torch-Pruning mistakes the reshapes inside those modules for flattened channels, and can then fill the memory.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.seals = network, nn.ModuleList()
        self(torch.zeros(1, network.channels, *_PROBE))  # The seals must exist before tracing starts.

    def forward(self, images: Tensor) -> list[Tensor]:
        ends, places = list[Tensor](), itertools.count()

        def seal(inputs: int, outputs: int) -> nn.Module:
            if (place := next(places)) == len(self.seals):
                self.seals.append(nn.Conv2d(inputs, outputs, 1))
            return self.seals[place]

        def renewed(y: Tensor) -> Tensor:
            return seal(1, y.shape[1])(torch.zeros(1, 1, *y.shape[2:])) if y.ndim == 4 else y.detach()

        def cut(_: nn.Module, inputs: Any, outputs: Any) -> Any:
            ends.extend(seal(x.shape[1], 1)(x) for x in tree_leaves(inputs) if x.ndim == 4)
            return tree_map(renewed, outputs)

        with ExitStack() as hooks:
            for module in _outermost_rigid(self.network):
                hooks.enter_context(module.register_forward_hook(cut))
            output = self.network(images)
        predicted = output.class_logits, output.side_logits, output.mixes, output.maps
        return [*(values for values in predicted if values is not None), *ends]


def _outermost_rigid(module: nn.Module) -> list[nn.Module]:
    if isinstance(module, _RIGID):
        return [module]
    return [rigid for child in module.children() for rigid in _outermost_rigid(child)]


def prune(network: Network, share: float) -> None:
    """Remove at least `share` of a network's FLOPs, in place: from every layer alike, its weakest channels."""
    with needs_extra("detect"):
        import torch_pruning

    full, sealed = network.count_flops(_PROBE), _Sealed(network.eval())
    rigid = set(sealed.seals)
    graph = torch_pruning.DependencyGraph().build_dependency(
        sealed, torch.zeros(1, network.channels, *_PROBE), unwrapped_parameters=[], verbose=False
    )
    widths = {
        group[0].dep.target.module: len(group[0].idxs)
        for group in graph.get_all_groups(ignored_layers=[*network.head.outputs(), *rigid])
        if rigid.isdisjoint(item.dep.target.module for item in group)
        and not any(isinstance(item.dep.target.module, nn.Parameter) for item in group)
    }
    importance = torch_pruning.importance.GroupMagnitudeImportance()

    def group_of(layer: nn.Conv2d, channels: list[int]) -> torch_pruning.Group:
        return graph.get_pruning_group(layer, torch_pruning.prune_conv_out_channels, channels)

    for percent in range(95, 0, -5):
        for layer, width in widths.items():
            surplus = layer.out_channels - max(1, round(width * percent / 100 / LANES)) * LANES
            if surplus > 0:
                weakest = importance(group_of(layer, list(range(layer.out_channels)))).argsort()[:surplus]
                group_of(layer, weakest.tolist()).prune()
        left = network.count_flops(_PROBE) / full
        if left <= 1 - share:
            return
    raise InputError(f"Pruning can remove only {1 - left:.0%} of this model's FLOPs, not {share:.0%}. Ask for less.")

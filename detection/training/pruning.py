"""Structured pruning: whole channels go, so the network is faster in any runtime."""

import torch
from torch import nn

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


def prune(network: Network, share: float) -> None:
    """Remove at least `share` of a network's FLOPs, in place: from every layer alike, its weakest channels."""
    with needs_extra("detect"):
        import torch_pruning

    images = torch.zeros(1, network.channels, *_PROBE)
    full = network.count_flops(_PROBE)
    rigid = {layer for module in network.modules() if isinstance(module, _RIGID) for layer in module.modules()}
    graph = torch_pruning.DependencyGraph().build_dependency(
        network, images, output_transform=lambda output: output[:2], unwrapped_parameters=[], verbose=False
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

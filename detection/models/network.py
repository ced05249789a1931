"""The one network class behind every preset."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from detection.card import COLOUR_CHANNELS, STRIDE
from detection.layers.convolution import fold
from detection.layers.dyhead import DyHead
from detection.layers.fem import FEM, DescriptorGates
from detection.layers.mdcaf import MDCAF, stage_similarity
from detection.models.backbones import csp_backbone, rep_backbone
from detection.models.head import Head, Prediction, decode_boxes
from detection.models.imagenet import mobilenetv4_backbone, resnet50d_backbone
from detection.models.necks import NECKS
from detection.models.outliner import Outliner
from detection.presets import DetectorConfig, configure
from stereo.support.errors import InputError

_FEATURES_A_LEVEL = 64

BACKBONES = {
    "csp": csp_backbone,
    "rep": rep_backbone,
    "mobilenetv4": mobilenetv4_backbone,
    "resnet50d": resnet50d_backbone,
}


class Network(nn.Module):
    """A detector with random weights.

    Args:
        preset: A name in `detection.presets.PRESETS`, or what `detection.presets.configure` returns.
        channels: 3 for colour, or 8 for stereo input.
    """

    def __init__(self, preset: str | DetectorConfig, num_classes: int, channels: int = COLOUR_CHANNELS) -> None:
        super().__init__()
        if num_classes < 1:
            raise InputError(f"A network needs at least one class, not {num_classes}.")
        self.config = config = configure(preset) if isinstance(preset, str) else preset
        self.channels = channels
        self.strides = [4, 8, 16, 32] if config.stride4 else [8, 16, 32]
        self.backbone = BACKBONES[config.backbone](config, channels)
        widths = self.backbone.widths[-len(self.strides) :]
        self.fem = FEM(self.backbone.widths) if config.fem else None
        self.gates = DescriptorGates(self.fem.width, widths) if self.fem else None
        self.neck = NECKS[config.neck](config, widths)
        widths = self.neck.widths
        self.dyhead = DyHead(widths[-3:], config.dyhead_blocks, config.dcn) if config.dyhead_blocks else None
        widths = [*widths[:-3], *[widths[-3]] * 3] if self.dyhead else widths
        parts = {
            "channel": config.channel_attention,
            "spatial": config.spatial_attention,
            "axial": config.axial_attention,
            "enhancer": config.enhancer,
        }
        self.mdcaf = nn.ModuleList(MDCAF(width, **parts) for width in widths if any(parts.values()))
        self.head = Head(config, widths, self.strides, num_classes)

    def add_outliner(self) -> None:
        """Add a mask head with random weights."""
        probe = copy.deepcopy(self.backbone).eval()  # Pruning may have changed its widths.
        fine = probe(torch.zeros(1, self.channels, STRIDE, STRIDE))[0].shape[1]
        self.head.outliner = Outliner(self.config, fine, self.head.widths, self.strides)

    def forward(self, images: Tensor) -> Prediction:
        """Predict from (images, channels, height, width) values in 0..1, with sides that are multiples of 32."""
        return self.from_pyramid(self.backbone(images))

    def from_pyramid(self, pyramid: list[Tensor]) -> Prediction:
        """Predict from the backbone's levels."""
        levels = pyramid[-len(self.strides) :]
        if self.fem and self.gates:
            levels = self.gates(levels, self.fem(pyramid))
        levels = self.neck(levels)
        if self.dyhead:  # Never on the stride-4 level, where it would cost more than the rest of the network.
            levels[-3:] = self.dyhead(levels[-3:])
        similarities = []
        for i, mdcaf in enumerate(self.mdcaf):
            levels[i], states = mdcaf(levels[i])
            if self.training and self.config.divergence and len(states) > 1:
                similarities.append(stage_similarity(states))
        similarity = torch.stack(similarities).mean() if similarities else None
        return self.head(levels, pyramid[0])._replace(stage_similarity=similarity)

    def count_flops(self, input_size: tuple[int, int]) -> int:
        """The operations of convolutions and matrix products in predicting once, with a multiply-add as two."""
        with FlopCounterMode(display=False) as counter:
            self.for_inference().cpu()(torch.zeros(1, self.channels, *input_size[::-1]))
        return counter.get_total_flops()

    def for_inference(self, features: bool = False) -> nn.Module:
        """A faster copy that returns (images, 4, cells) boxes in pixels and (images, classes, cells) scores.

        With `features`, also (images, channels, rows, columns): some of the backbone's, at stride 32. Then, with
        outlines, the mixes and the maps.
        """
        network = copy.deepcopy(self).eval()
        fold(network)
        return _Decoded(network, features).eval().requires_grad_(False)


class _Decoded(nn.Module):
    def __init__(self, network: Network, features: bool) -> None:
        super().__init__()
        self.network, self.features = network, features

    def forward(self, images: Tensor, least_score: float = 0.0) -> tuple[Tensor, ...]:
        """Cells that stay below `least_score` in every image are left out."""
        pyramid = self.network.backbone(images)
        class_logits, side_logits, centres, strides, _, mixes, maps = self.network.from_pyramid(pyramid)
        scores = class_logits.float().sigmoid()
        if least_score:
            cells = (scores >= least_score).nonzero()[:, 1].unique()
            scores, side_logits = scores[:, cells], side_logits[:, cells]
            centres, strides = centres[cells], strides[cells]
            mixes = mixes if mixes is None else mixes[:, cells]
        decoded = decode_boxes(side_logits, centres, strides).transpose(1, 2), scores.transpose(1, 2)
        if not self.features:
            return decoded
        pooled = [F.avg_pool2d(pyramid[1], 4), F.avg_pool2d(pyramid[2], 2), pyramid[3]]
        features = torch.cat([level[:, :_FEATURES_A_LEVEL] for level in pooled], 1)
        return (*decoded, features) if mixes is None or maps is None else (*decoded, features, mixes, maps)

"""The dual-branch extractor, for use without a detector."""

from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn

from detection.card import COLOUR_CHANNELS
from detection.layers.fem import FEM
from detection.models.imagenet import load_imagenet, resnet50d_backbone
from detection.presets import PRESETS
from stereo.support.files import PathLike


class Features(NamedTuple):
    pyramid: list[Tensor]
    """Maps at strides 4, 8, 16 and 32, with 256, 512, 1024 and 2048 channels."""
    descriptor: Tensor
    """(images, 256)."""


class DualBranchExtractor(nn.Module):
    """A ResNet-50 trunk, and FEM's side branch on each of its stages.

    Its weights have the names that they have in a `dual-r50` network, so a trained one can fill it:
    `extractor.load_state_dict(network.state_dict(), strict=False)`.

    Args:
        imagenet: True to download the trunk's ImageNet weights, a folder that holds them, or False for none.
    """

    def __init__(self, channels: int = COLOUR_CHANNELS, imagenet: bool | PathLike = True) -> None:
        super().__init__()
        self.backbone = resnet50d_backbone(PRESETS["dual-r50"], channels)
        self.fem = FEM(self.backbone.widths)
        if imagenet is not False:
            load_imagenet(self.backbone, "resnet50d", None if imagenet is True else Path(imagenet))

    def forward(self, images: Tensor) -> Features:
        """Describe (images, channels, height, width) values in 0..1."""
        pyramid = self.backbone(images)
        return Features(pyramid, self.fem(pyramid).flatten(1))

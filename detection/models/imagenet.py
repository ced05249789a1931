"""Backbones that can start from ImageNet weights, and the reading of those weights."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from detection.card import COLOUR_CHANNELS
from detection.layers.convolution import Conv
from detection.layers.standardise import Standardise
from detection.models.backbones import Backbone
from detection.models.downloads import WEIGHTS_NAME, download_weights
from detection.models.tensors import read_tensors
from detection.presets import DetectorConfig
from stereo.support.errors import InputError

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def resnet50d_backbone(config: DetectorConfig, channels: int) -> Backbone:
    """kornia's ResNet-50-D, with a stem for any channel count and with its stride-4 stage tapped."""
    from kornia.models.rt_detr.architecture.resnet_d import ResNetD

    trunk = ResNetD.from_config(50)
    trunk.conv1[0].conv = nn.Conv2d(channels, 32, 3, 2, 1, bias=False)
    return Backbone(
        nn.Sequential(Standardise(channels, MEAN, DEVIATION), trunk.conv1),
        list(trunk.res_layers),
        (256, 512, 1024, 2048),
    )


def _resnet50d_name(ours: str) -> str:
    if stem := re.fullmatch(r"stem\.1\.conv1_(\d)\.(conv|norm)\.(\w+)", ours):
        layer = 3 * (int(stem[1]) - 1) + (stem[2] == "norm")
        return f"bn1.{stem[3]}" if layer == 7 else f"conv1.{layer}.{stem[3]}"
    _, stage, _, block, part, *path, kind, tensor = ours.split(".")
    if part == "short":
        layer_name = f"downsample.{1 + (kind == 'norm')}"
    else:
        layer_name = f"{'bn' if kind == 'norm' else 'conv'}{'abc'.index(path[0][-1]) + 1}"
    return f"layer{int(stage) + 1}.{block}.{layer_name}.{tensor}"


class _InvertedBottleneck(nn.Module):
    """MobileNetV4's block. A kernel size of 0 leaves that depthwise convolution out."""

    def __init__(self, inputs: int, outputs: int, first: int, middle: int, expansion: int, stride: int = 1) -> None:
        super().__init__()
        hidden = inputs * expansion
        self.dw_start = Conv(inputs, inputs, first, groups=inputs, activation="none") if first else nn.Identity()
        self.pw_exp = Conv(inputs, hidden, activation="relu")
        self.dw_mid = (
            Conv(hidden, hidden, middle, stride, groups=hidden, activation="relu") if middle else nn.Identity()
        )
        self.pw_proj = Conv(hidden, outputs, activation="none")
        self.shortcut = stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(x))))
        return x + y if self.shortcut else y


def mobilenetv4_backbone(config: DetectorConfig, channels: int) -> Backbone:
    """MobileNetV4-Conv-Small, without its last, 960-wide layer."""

    def plain(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
        return nn.Sequential(Conv(inputs, hidden, 3, 2, activation="relu"), Conv(hidden, outputs, activation="relu"))

    def inverted(inputs: int, outputs: int, first: tuple[int, int, int], *rest: tuple[int, int, int]) -> nn.Sequential:
        return nn.Sequential(
            _InvertedBottleneck(inputs, outputs, *first, stride=2),
            *(_InvertedBottleneck(outputs, outputs, *block) for block in rest),
        )

    stages = [
        plain(32, 32, 32),
        plain(32, 96, 64),
        inverted(64, 96, (5, 5, 3), *[(0, 3, 2)] * 4, (3, 0, 4)),
        inverted(96, 128, (3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4)),
    ]
    stem = nn.Sequential(Standardise(channels, MEAN, DEVIATION), Conv(channels, 32, 3, 2, activation="relu"))
    backbone = Backbone(stem, stages, (32, 64, 96, 128))
    for layer in backbone.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eps = 1e-5
    return backbone


def _mobilenetv4_name(ours: str) -> str:
    name = ours.replace("stem.1.conv", "conv_stem").replace("stem.1.norm", "bn1").replace("stages", "blocks")
    return name.replace("norm", "bn1" if name.startswith(("blocks.0", "blocks.1")) else "bn")


class Pretrained(NamedTuple):
    repository: str
    their_name: Callable[[str], str]


PRETRAINED = {
    "resnet50d": Pretrained("timm/resnet50d.ra2_in1k", _resnet50d_name),
    "mobilenetv4": Pretrained("timm/mobilenetv4_conv_small.e2400_r224_in1k", _mobilenetv4_name),
}


def load_imagenet(backbone: Backbone, kind: str, source: Path | None = None) -> None:
    """Fill a backbone with ImageNet weights: from Hugging Face, or from `source`, their file or its folder.

    The stem's weights for stereo channels start at zero, so the backbone at first sees colour alone.
    """
    repository, their_name = PRETRAINED[kind]
    remedy = f"Or copy its {WEIGHTS_NAME} here and name the folder with --imagenet, or train with --imagenet none."
    path = source or download_weights(repository, remedy)
    path = path / WEIGHTS_NAME if path.is_dir() else path
    theirs, _ = read_tensors(path)
    ours = backbone.state_dict()
    first = next(iter(ours))
    try:
        weights = {name: theirs[their_name(name)] for name in ours}
        weights[first] = F.pad(weights[first], (0, 0, 0, 0, 0, ours[first].shape[1] - COLOUR_CHANNELS))
        backbone.load_state_dict(weights)
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{path} doesn't hold the weights of {repository}. Copy them again.") from error

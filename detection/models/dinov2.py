"""The first blocks of DINOv2-small (Oquab and others, 2023), with registers (Darcet and others, 2023)."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from detection.card import CELL_PX, COLOUR_CHANNELS
from detection.layers.standardise import Standardise
from detection.models.imagenet import DEVIATION, MEAN
from detection.models.tensors import read_tensors
from stereo.support.errors import InputError

REPOSITORY = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
WIDTH = 384
_HEAD_WIDTH = 64
_LEADING_TOKENS = 5  # The class token and four registers.
_POSITION_GRID = 24


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)})
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})
        self.width = width

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.attn["qkv"](self.norm1(tokens)).reshape(1, -1, 3, self.width // _HEAD_WIDTH, _HEAD_WIDTH)
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
        if query.dtype == torch.bfloat16:  # PyTorch's own kernel is no faster in it than in float32.
            attended = (query * _HEAD_WIDTH**-0.5 @ key.mT).softmax(-1) @ value
        else:
            attended = F.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.attn["proj"](attended.transpose(1, 2).reshape(1, -1, self.width))
        return tokens + self.mlp["fc2"](F.gelu(self.mlp["fc1"](self.norm2(tokens))))


class DinoV2(nn.Module):
    """A vision transformer with one token for each cell of an image, and random weights."""

    def __init__(self, blocks: int, width: int = WIDTH) -> None:
        super().__init__()
        self.standardise = Standardise(COLOUR_CHANNELS, MEAN, DEVIATION)
        self.embed = nn.Conv2d(COLOUR_CHANNELS, width, CELL_PX, CELL_PX)
        self.leading = nn.Parameter(torch.zeros(1, _LEADING_TOKENS, width))
        self.positions = nn.Parameter(torch.zeros(1, width, _POSITION_GRID, _POSITION_GRID))
        self.blocks = nn.ModuleList(_Block(width) for _ in range(blocks))

    def forward(self, image: Tensor) -> list[Tensor]:
        """From (1, 3, height, width) values in 0..1 to each block's (1, cells, width) output, row by row."""
        cells = self.embed(self.standardise(image))
        cells = cells + F.interpolate(self.positions, cells.shape[2:], mode="bilinear")
        tokens, outputs = torch.cat([self.leading, cells.flatten(2).transpose(1, 2)], 1), []
        for block in self.blocks:
            tokens = block(tokens)
            outputs.append(tokens[:, _LEADING_TOKENS:])
        return outputs


def load_dinov2(network: DinoV2, path: Path) -> None:
    """Fill a network from timm's file, with each layer's scale folded into it."""
    theirs, _ = read_tensors(path)
    try:
        weights = {name: theirs[name] for name in network.state_dict() if name.startswith("blocks")}
        for block in range(len(network.blocks)):
            for layer, scale in (("attn.proj", "ls1"), ("mlp.fc2", "ls2")):
                gain = theirs[f"blocks.{block}.{scale}.gamma"]
                weights[f"blocks.{block}.{layer}.weight"] *= gain[:, None]
                weights[f"blocks.{block}.{layer}.bias"] *= gain
        # It was trained on cells of 14 px. Shrinking one of ours to that is linear, so it folds into the kernel.
        kernel = theirs["patch_embed.proj.weight"]
        shrink = F.interpolate(torch.eye(CELL_PX)[None], kernel.shape[-1], mode="linear")[0]
        positions = theirs["pos_embed"].mT.unflatten(2, (37, 37))
        weights |= {
            "embed.weight": shrink @ kernel @ shrink.T,
            "embed.bias": theirs["patch_embed.proj.bias"],
            "leading": torch.cat([theirs["cls_token"], theirs["reg_token"]], 1),
            "positions": F.interpolate(positions, _POSITION_GRID, mode="bicubic", antialias=True),
        }
        network.load_state_dict(weights)
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{path} doesn't hold the weights of {REPOSITORY}. Copy them again.") from error

"""Train the matcher's networks on generated scenes, and write them into the package."""

import argparse
import io

import numpy as np
import torch
from clutter import HEIGHT, WIDTH, random_pair
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from detection.training.hardware import keep_freed_memory
from stereo.depth.matching import clues, network
from stereo.depth.matching.features import GREY_LEVEL
from stereo.depth.matching.pipeline import match_tile
from stereo.depth.matching.presets import PRESETS
from stereo.depth.matching.rating import LOG_ODDS
from stereo.depth.matching.search import STEPS
from stereo.depth.matching.tiles import BORDER, plan_tiles
from stereo.depth.matching.views import Pair
from stereo.support.files import write_file

# The number of clues, then the channels at each size, which must be multiples of four.
SHAPES = {
    "fast": (20, (8, 12, 16, 16)),
    "accurate": (21, (12, 20, 28, 32)),
    "accurate-voted": (29, (12, 16, 16, 16)),
}
BATCH, CROP = 8, 64
# Clues are kept in a byte each, which drops their last bit.
KEPT_UNIT = 2 * clues.UNIT


class UNet(nn.Module):
    """What `network.run` computes, before its batch norms are folded in."""

    def __init__(self, inputs, widths):
        super().__init__()

        def layer(inputs, outputs, side=3):
            convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
            return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.Hardtanh(0, network.CEILING, inplace=True))

        self.first = layer(inputs, widths[0], 1)
        self.down = nn.ModuleList(map(layer, widths, widths[1:]))
        self.up = nn.ModuleList(map(layer, widths[::-1], (*widths[-2::-1], widths[0])))
        self.last = nn.Conv2d(widths[0], 4, 1)

    def forward(self, values):
        sizes = [self.first(values)]
        for layer in self.down:
            sizes.append(layer(functional.avg_pool2d(sizes[-1], 2)))
        values = self.up[0](sizes.pop())
        for layer in self.up[1:]:
            values = layer(sizes.pop() + functional.interpolate(values, scale_factor=2))
        return self.last(values)

    @torch.no_grad()
    def layers(self):
        folded = [fuse_conv_bn_eval(*layer[:2]) for layer in (self.eval().first, *self.down, *self.up)]
        scale = network.CEILING / np.ptp(LOG_ODDS)
        last = self.last.weight * scale, (self.last.bias - LOG_ODDS[0]) * scale
        return [tuple(each.half().numpy() for each in pair) for pair in (*((f.weight, f.bias) for f in folded), last)]


def examples(scenes, every_pixel, networks):
    """Give the last network's clues, and for each block's pixels 1 if right, 0 if wrong or hidden, -1 if unmatched."""
    (tile,) = plan_tiles((WIDTH, HEIGHT), None)
    for left, right, truth, (least, greatest) in scenes:
        pair = Pair((left, right), (GREY_LEVEL,) * 2, None, range(least - 1, greatest + 2))
        rated, _, repeating = match_tile(pair, tile, every_pixel, networks)
        steps = (
            rated.steps[:, BORDER:-BORDER, BORDER // 2 : -BORDER // 2]
            .reshape(2, WIDTH // 2, 2, -1)
            .transpose(1, 3, 0, 2)
        )
        truth = truth.reshape(-1, 2, WIDTH // 2, 2).transpose(2, 0, 1, 3)
        right = np.abs(steps / STEPS + pair.disparities.start - truth) <= 1
        labels = np.where((steps == 0) | repeating[..., None, None], -1, right).reshape(*steps.shape[:2], 4)
        given = rated.clues[1:-1, :, network.MARGIN : -network.MARGIN].transpose(0, 2, 1)
        yield np.concatenate([np.rint(given / KEPT_UNIT).clip(-127, 127), labels], axis=-1).astype(np.int8)


def train(model, data, steps):
    random = np.random.default_rng(0)
    model.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, steps, pct_start=0.1, anneal_strategy="linear")
    losses, room = [], np.subtract(data[0].shape[:2], CROP)
    for _ in range(steps):
        corners = random.integers(-8, room + 9, (BATCH, 2)).clip(0, room)
        crops = [data[random.integers(len(data))][x : x + CROP, y : y + CROP] for x, y in corners]
        batch = torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2)
        given, labels = batch[:, :-4].bfloat16() * (KEPT_UNIT / network.ONE), batch[:, -4:].float()
        with torch.autocast("cpu", torch.bfloat16):
            log_odds = model(given)
        loss = functional.binary_cross_entropy_with_logits(log_odds.float(), labels.clamp(0), (labels >= 0).float())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    return np.mean(losses[-steps // 10 :])


def train_preset(preset, scenes, steps, first=0):
    for count, name in list(enumerate(preset.networks))[first:]:
        torch.manual_seed(0)
        model = UNet(*SHAPES[name])
        networks = [*map(network.load_network, preset.networks[:count]), network.quantise(model.layers())]
        loss = train(model, list(examples(scenes, preset.every_pixel, networks)), steps)
        np.savez_compressed(file := io.BytesIO(), *(array for layer in model.layers() for array in layer))
        write_file(network.WEIGHTS / f"{name}.npz", file.getvalue(), overwrite=True)
        print(f"{name}: loss {loss:.4f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=3000)
    parser.add_argument("--steps", type=int, default=15000)
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    drawn = [random_pair(seed) for seed in range(arguments.scenes)]
    for each in PRESETS.values():
        train_preset(each, drawn, arguments.steps)

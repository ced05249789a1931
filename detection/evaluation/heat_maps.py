"""Where a network looks, which only PyTorch can tell."""

from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from detection.data.dataset import Sample
from detection.data.preprocessing import network_input, resize, scaled_size
from detection.evaluation.results import Evaluation
from detection.evaluation.thresholds import DEFAULT_THRESHOLD
from detection.inference.detector import Detector
from detection.inference.drawing import draw_detections, draw_heat
from detection.models.network import Network
from stereo.formats.images import write_image

HEAT_MAPS = 8
_PICTURE_SIDE = 640


def heat_map(network: Network, image: NDArray[np.uint8]) -> NDArray[np.float32]:
    """How much each place of a network input raises the strongest scores, from 0 to 1.

    This is LayerCAM on the backbone's levels, so it shows the effect of every attention module after them.
    """
    levels: list[Tensor] = []
    pixels = torch.from_numpy(image[None].copy()).to(next(network.parameters()).device).permute(0, 3, 1, 2) / 255
    with network.backbone.register_forward_hook(lambda _module, _inputs, output: levels.extend(output)):
        logits = network.eval()(pixels.requires_grad_()).class_logits
    levels = levels[-len(network.strides) :]
    scores = logits.detach().sigmoid()
    gradients = torch.autograd.grad((logits * (scores >= min(DEFAULT_THRESHOLD, scores.max() / 2))).sum(), levels)
    heat = np.zeros(image.shape[:2], np.float32)
    for level, gradient in zip(levels, gradients, strict=True):
        evidence = (level.detach() * gradient.relu()).sum(1).relu()[0].cpu().numpy()
        heat += cv2.resize(evidence, heat.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return heat.clip(0) / max(heat.max(), 1e-12)


def _view(detector: Detector, sample: Sample) -> NDArray[np.uint8]:
    """The image, or for one that is tiled, the tile around its first object."""
    image, tile = sample.read(), detector.tile_size(sample.size)
    if tile is None:
        return image
    centre = sample.xyxy[0].reshape(2, 2).mean(axis=0) if len(sample.xyxy) else np.divide(sample.size, 2)
    left, top = np.minimum(centre - np.divide(tile, 2), np.subtract(sample.size, tile)).clip(0).astype(int)
    return image[top : top + tile[1], left : left + tile[0]]


def write_heat_maps(network: Network, detector: Detector, evaluation: Evaluation, folder: Path) -> None:
    """Write images spread over the set, each with its boxes and, beside it, its heat map."""
    samples = [sample for sample in evaluation.samples if len(sample.xyxy)]
    for rank, sample in enumerate(samples[:: -(-len(samples) // HEAT_MAPS)], 1):
        image = _view(detector, sample)
        size = image.shape[1], image.shape[0]
        width, height = scaled_size(size, scale := detector.pass_scale(size))
        heat = heat_map(network, network_input(image, scale, detector.card.input_size)[0])[:height, :width]
        shown = scaled_size(size, _PICTURE_SIDE / max(size))
        colour, seen = resize(image[..., :3], shown), detector(image, tile=False)
        seen.xyxy[:] *= _PICTURE_SIDE / max(size)
        picture = np.hstack([draw_detections(colour, seen), draw_heat(colour, heat)])
        write_image(folder / f"{rank}-{sample.path.stem}.jpg", picture)

"""Running a network in PyTorch. Exports are traced from the same module."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from detection.inference.runtimes import Output, Runtime
from detection.models.network import Network


class PixelsToBoxes(nn.Module):
    """A network that takes (1, height, width, channels) bytes, as images lie in memory."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.for_inference()
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(image.float().permute(0, 3, 1, 2) * (1 / 255))


def open_network(network: Network) -> Runtime:
    """Run a copy of a network, on the device that holds it."""
    module = PixelsToBoxes(network).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    device = next(module.parameters()).device

    @torch.inference_mode()
    def run(image: NDArray[np.uint8]) -> Output:
        xyxy, scores = module(torch.from_numpy(image[None].copy()).to(device))
        return xyxy[0].cpu().numpy(), scores[0].cpu().numpy()

    return run

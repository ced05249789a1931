"""Running a network in PyTorch. Exports are traced from the same module."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from detection.inference.runtimes import Output, Runtime
from detection.layers.convolution import GateConv
from detection.models.good_photos import GoodPhotosNetwork, fastest_precision
from detection.models.network import Network

_ONEDNN_ACTIVATIONS: dict[type, str] = {nn.SiLU: "swish", nn.ReLU: "relu", nn.Identity: "none"}


class PixelsToBoxes(nn.Module):
    """A network that takes (1, height, width, channels) bytes, as images lie in memory."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.for_inference(features=True)
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.network(_as_input(image))


def _as_input(image: Tensor) -> Tensor:
    return image.float().permute(0, 3, 1, 2) * (1 / 255)


class _FusedConv(nn.Module):
    """A convolution and its activation as one oneDNN call, through the operators that `torch.compile` emits.

    Eager PyTorch lays the weights out anew for every image, which is a fifth of a small network's time.
    """

    def __init__(self, conv: nn.Conv2d, activation: str) -> None:
        super().__init__()
        self.conv, self.activation = conv, activation
        self.shape = conv.padding, conv.stride, conv.dilation, conv.groups
        self.packed: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.packed is None:
            self.packed = torch.ops.mkldnn._reorder_convolution_weight(self.conv.weight, *self.shape, x.shape)
        return torch.ops.mkldnn._convolution_pointwise(
            x, self.packed, self.conv.bias, *self.shape, self.activation, [], ""
        )


def _fuse(module: nn.Module) -> None:
    for name, child in module.named_children():
        match list(child) if isinstance(child, nn.Sequential) else child:
            case GateConv():  # These are too small to repay a call to oneDNN.
                pass
            case nn.Conv2d() as conv:
                module.add_module(name, _FusedConv(conv, "none"))
            case [nn.Conv2d() as conv, activation] if type(activation) in _ONEDNN_ACTIVATIONS:
                module.add_module(name, _FusedConv(conv, _ONEDNN_ACTIVATIONS[type(activation)]))
            case _:
                _fuse(child)


def open_network(network: Network) -> Runtime:
    """Run a copy of a network, on the device that holds it."""
    module = network.for_inference(features=True).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    device = next(module.parameters()).device
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        _fuse(module)

    @torch.inference_mode()
    def run(image: NDArray[np.uint8], least_score: float) -> Output:
        outputs = module(_as_input(torch.from_numpy(image[None].copy()).to(device)), least_score)
        return tuple(output[0].cpu().numpy() for output in outputs)

    return run


def open_good_photos(network: GoodPhotosNetwork) -> Runtime:
    device = next(network.parameters()).device

    @torch.inference_mode()
    def run(image: NDArray[np.uint8], _least_score: float) -> Output:
        with fastest_precision(device):
            return (network(torch.tensor(image[None], device=device))[0].cpu().numpy(),)

    return run

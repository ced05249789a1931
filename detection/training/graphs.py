"""A training pass as a CUDA graph. Launching a small network's kernels one by one takes longer than running them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from detection.models.head import Prediction
from detection.models.network import Network
from detection.training.hardware import Hardware


class _TensorsOnly(nn.Module):
    def __init__(self, network: Network, hardware: Hardware) -> None:
        super().__init__()
        self.network, self.hardware = network, hardware

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        with self.hardware.autocast():
            given = {name: values for name, values in self.network(images)._asdict().items() if values is not None}
        self.fields = list(given)
        return tuple(given.values())


def record(network: Network, images: Tensor, hardware: Hardware) -> Callable[[Tensor], Prediction]:
    """Record the forward and backward pass on batches like `images`. The layers' settings are fixed from here on."""
    # Recording needs a stream of its own, on which the weights' gradients are then gathered.
    torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)
    statistics = [buffer.clone() for buffer in network.buffers()]
    module = _TensorsOnly(network, hardware)
    replay: Any = torch.cuda.make_graphed_callables(module, (images.clone(),))
    for buffer, before in zip(network.buffers(), statistics, strict=True):  # The trial passes moved them.
        buffer.copy_(before)
    return lambda batch: Prediction(**dict(zip(module.fields, replay(batch), strict=True)))

"""A fixed shift and gain for each input channel."""

import torch
from torch import Tensor, nn

Colour = tuple[float, float, float]

# A dent moves the depth channel by a few levels, while validity jumps by 255 at every hole and would drown it.
_STEREO_DEVIATION = (1.0, 1.0, 1.0, 0.05, 2.0)


class Standardise(nn.Module):
    """Centres each channel, and scales it by how much it has to say. `mean` and `deviation` are the colour's."""

    mean: Tensor
    gain: Tensor

    def __init__(self, channels: int, mean: Colour = (0.5, 0.5, 0.5), deviation: Colour = (0.25, 0.25, 0.25)) -> None:
        super().__init__()
        means = torch.tensor([*mean, *[0.5] * len(_STEREO_DEVIATION)])
        gains = 1 / torch.tensor([*deviation, *_STEREO_DEVIATION])
        self.register_buffer("mean", means[:channels, None, None], persistent=False)
        self.register_buffer("gain", gains[:channels, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) * self.gain

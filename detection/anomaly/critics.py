"""Teaching small networks to tell sound cells from those with made-up blemishes.

A distance from memory counts every novelty alike. A critic learns which kinds of it a blemish causes.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from detection.models.good_photos import Critic, fastest_precision
from stereo.support.progress import progress

_WIDTH = 128
_STEPS = 1000
_SOUND_A_STEP, _BLEMISHED_A_STEP = 384, 128
_BLEMISHED_WEIGHT = 0.3
_RATE = 3e-3
_DECAY = 0.2
_DROPOUT = 0.45
"""Of the inputs. Without it a critic learns the made-up blemishes by heart, and misses real ones."""
_MASKS = 4096


class Examples(NamedTuple):
    cells: NDArray[np.float16]
    folds: NDArray[np.intp]

    @classmethod
    def join(cls, photos: Sequence[tuple[int, NDArray[np.float16]]]) -> Self:
        """Take the fold and some cells of each photo."""
        folds, cells = zip(*photos, strict=True)
        return cls(np.concatenate(cells), np.repeat(folds, list(map(len, cells))))


class Critics:
    """One critic for each fold, taught by the other folds. They lie side by side in one layer, and learn at once."""

    @torch.inference_mode(False)  # This turns gradients on, whatever the caller has set.
    def __init__(self, sound: Examples, blemished: Examples, folds: int) -> None:
        sample = torch.tensor(sound.cells[:: 1 + len(sound.cells) // 20_000]).float()
        self._mean, spread = sample.mean(0), sample.std(0)
        # The floor is for photos that hardly vary, whose noise would be blown up.
        self._spread = spread.clamp(min=0.05 * float(sample.square().mean().sqrt()) + 1e-6)
        generator = torch.Generator().manual_seed(0)

        def uniform(inputs: int, *shape: int) -> torch.Tensor:
            return ((2 * torch.rand(folds, *shape, generator=generator) - 1) * inputs**-0.5).requires_grad_()

        width = len(spread)
        self._weights = uniform(width, _WIDTH, width), uniform(width, _WIDTH), uniform(_WIDTH, _WIDTH), uniform(_WIDTH)
        self._train(sound, blemished, folds, generator)

    def _train(self, sound: Examples, blemished: Examples, folds: int, generator: torch.Generator) -> None:
        first, first_bias, second, second_bias = self._weights
        optimiser = torch.optim.AdamW(self._weights, _RATE, weight_decay=_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _STEPS)
        counts, random = (_SOUND_A_STEP, _BLEMISHED_A_STEP), np.random.default_rng(0)
        truth = (torch.arange(sum(counts)) >= _SOUND_A_STEP).float()[:, None].expand(-1, folds)
        # Drawing a new mask for every cell would take longer than the step.
        masks = (torch.rand(_MASKS, len(self._mean), generator=generator) > _DROPOUT) / (1 - _DROPOUT) / self._spread
        for _ in progress(range(_STEPS), "Learning what a blemish looks like"):
            drawn = [
                (one, random.integers(len(one.cells), size=n))
                for one, n in zip((sound, blemished), counts, strict=True)
            ]
            cells = torch.from_numpy(np.concatenate([one.cells[rows] for one, rows in drawn])).float()
            taught = torch.from_numpy(
                np.concatenate([one.folds[rows] for one, rows in drawn])[:, None] != np.arange(folds)
            )
            cells.sub_(self._mean).mul_(masks.narrow(0, int(random.integers(_MASKS - len(cells))), len(cells)))
            with fastest_precision(cells.device):
                hidden = F.linear(cells, first.flatten(0, 1), first_bias.flatten()).relu()
            logits = (hidden.unflatten(1, (folds, -1)) * second).sum(-1) + second_bias
            optimiser.zero_grad()
            F.binary_cross_entropy_with_logits(logits, truth, taught * (1 + (_BLEMISHED_WEIGHT - 1) * truth)).backward()
            optimiser.step()
            schedule.step()

    def without(self, fold: int) -> Critic:
        """The critic that never saw this fold."""
        return self._averaged(slice(fold, fold + 1), 1.0)

    def together(self, gain: float) -> Critic:
        return self._averaged(slice(None), gain)

    def _averaged(self, which: slice, gain: float) -> Critic:
        first, first_bias, second, second_bias = (weights.detach()[which] for weights in self._weights)
        return Critic(
            self._mean,
            first.flatten(0, 1) / self._spread,
            first_bias.flatten(),
            second.reshape(1, -1) / len(second),
            second_bias.mean(0, keepdim=True),
            torch.tensor(gain),
        )

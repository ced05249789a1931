"""What a check of a photo gives, and how much of the subject a flaw takes."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from detection.visibility.lines import Plane

Mask = NDArray[np.bool_]
FlawCause = Literal["dark", "noisy", "glare", "covered", "hazy", "blurred"]


@dataclass(frozen=True)
class Flaw:
    """Why a photo is too poor to judge. The account follows its name: "is too dark: ..."."""

    cause: FlawCause
    account: str


Verdict = tuple[Flaw, Mask] | None
"""A flaw past its limit, and the part of the photo that it spoils."""


@lru_cache(maxsize=8)
def framing(shape: tuple[int, ...], power: int = 1) -> Plane:
    """A camera is aimed at its subject, so the middle counts most and the rim least."""
    return np.outer(*(np.sin(np.pi * (np.arange(side) + 0.5) / side) ** power for side in shape)).astype(np.float32)


def lost_share(lost: Mask | Plane, weights: Plane) -> float:
    framed = weights * framing(weights.shape)
    return min(1.0, float(np.vdot(framed, np.asarray(lost, np.float32)) / framed.sum()))

"""Scales and ticks for the report's plots."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from stereo.geometry.arrays import Floats

WIDTH, HEIGHT = 300.0, 225.0
"""The most room that a plot's inside takes, in the SVG's units."""
_MOST_TICKS = 6


@dataclass(frozen=True)
class Axis:
    """A scale from `start`, at the left or the top, to `end`."""

    label: str
    start: float
    end: float
    length: float

    def __call__(self, values: ArrayLike) -> Floats:
        return np.round((np.asarray(values, float) - self.start) / (self.end - self.start) * self.length, 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The place and text of each round value."""
        low, high = sorted((self.start, self.end))
        power = 10.0 ** math.floor(math.log10((high - low) / _MOST_TICKS))
        step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= _MOST_TICKS)
        values = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
        return [(float(self(value)), f"{value:g}") for value in values]


@dataclass(frozen=True)
class Axes:
    x: Axis
    y: Axis

    @classmethod
    def of_image(cls, width: int, height: int) -> Self:
        scale = min(WIDTH / width, HEIGHT / height)
        return cls(Axis("x, px", 0, width, width * scale), Axis("y, px", 0, height, height * scale))

    def __call__(self, points: ArrayLike) -> list[list[float]]:
        """Place (N, 2) points."""
        x, y = np.reshape(points, (-1, 2)).T
        return list(np.column_stack([self.x(x), self.y(y)]).tolist())

"""Whether a trained model has seen anything like an image, by the features that it computes anyway."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detection.card import STRIDE, Looks
from detection.data.preprocessing import Size

Look = NDArray[np.float32]
"""Each channel's mean over an image, then the logarithm of each one's spread."""

UNFAMILIAR = "The view is unlike all the photos that the model was trained on. Train it on some like this."
_LEAST_SPREAD = 0.01


def shown_cells(features: NDArray[np.float32], size: Size, valid: NDArray[np.bool_] | None) -> NDArray[np.float32]:
    """The (channels, cells) features of a picture of this size in the network's input, without the padding."""
    columns, rows = (max(1, side // STRIDE) for side in size)
    cells = features[:, :rows, :columns]
    if valid is not None:
        down, across = (
            np.linspace(0, side - 1, 2 * n + 1)[1::2] for side, n in zip(valid.shape, (rows, columns), strict=True)
        )
        if (shown := valid[np.ix_(down.astype(int), across.astype(int))]).any():
            return cells[:, shown]
    return cells.reshape(len(cells), -1)


def look_of(passes: Sequence[NDArray[np.float32]]) -> Look:
    cells = np.hstack(passes)
    return np.concatenate([cells.mean(axis=1), np.log(cells.std(axis=1) + _LEAST_SPREAD)])


def rms_across(offsets: NDArray[np.floating], axes: NDArray[np.floating]) -> NDArray[np.floating]:
    """The RMS of what the orthonormal (length, count) axes leave of each row."""
    return np.sqrt(np.square(offsets - offsets @ axes @ axes.T).mean(axis=1))


class Familiarity:
    """A card's looks, as arrays."""

    def __init__(self, looks: Looks) -> None:
        self._units, self._centres = np.array(looks.units, np.float32), np.array(looks.centres, np.float32)
        self._axes = np.linalg.qr((np.array(looks.axes, np.float32).reshape(-1, len(self._units)) / self._units).T)[0]

    def strangeness(self, look: Look) -> float:
        """The RMS distance from the nearest centre, across the axes. Above 1, a look is unfamiliar."""
        return float(rms_across((look - self._centres) / self._units, self._axes).min())

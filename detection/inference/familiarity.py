"""Whether a trained model has seen anything like an image, by the features that it computes anyway, and by colour."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detection.card import COLOUR_CHANNELS, STRIDE, Looks
from detection.data.preprocessing import Size
from stereo.formats.images import Image

Look = NDArray[np.float32]
"""Each channel's mean over an image, then the logarithm of each one's spread."""

UNFAMILIAR = "The view is unlike all the photos that the model was trained on. Train it on some like this."
_LEAST_SPREAD = 0.01
_TINT_SAMPLES = 16
"""Along each side."""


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


def tint_of(image: Image) -> NDArray[np.float64]:
    """The logarithms of an image's red and blue over its green. Training may teach a network to ignore colour."""
    if image.ndim == 2 or image.shape[2] < COLOUR_CHANNELS:
        return np.zeros(2)
    down, across = (1 + side // _TINT_SAMPLES for side in image.shape[:2])
    colour = image[::down, ::across, :COLOUR_CHANNELS].mean(axis=(0, 1))
    logs = np.log(colour + colour.mean() / 10 + 1)  # A channel that is nearly dark must not count for much.
    return np.asarray(logs[::2] - logs[1])


def rms_across(offsets: NDArray[np.floating], axes: NDArray[np.floating]) -> NDArray[np.floating]:
    """The RMS of what the orthonormal (length, count) axes leave of each row."""
    return np.sqrt(np.square(offsets - offsets @ axes @ axes.T).mean(axis=1))


class Familiarity:
    """A card's looks, as arrays."""

    def __init__(self, looks: Looks) -> None:
        self._units, self._centres = np.array(looks.units, np.float32), np.array(looks.centres, np.float32)
        self._axes = np.linalg.qr((np.array(looks.axes, np.float32).reshape(-1, len(self._units)) / self._units).T)[0]
        self._tints = np.array(looks.tints) if looks.tints else None

    def knows_tint(self, image: Image) -> bool:
        return self._tints is None or bool(((tint := tint_of(image)) == tint.clip(*self._tints)).all())

    def strangeness(self, look: Look) -> float:
        """The RMS distance from the nearest centre, across the axes. Above 1, a look is unfamiliar."""
        return float(rms_across((look - self._centres) / self._units, self._axes).min())

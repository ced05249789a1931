"""Describing photos, and what the descriptions tell: the space of cells, and which photos are alike or turned."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from detection.anomaly.selection import Cells, nearest_distances
from detection.card import CELL_PX
from detection.inference.anomalies import by_tiles
from detection.models.good_photos import Describer, fastest_precision
from stereo.support.errors import InputError

Description = list[NDArray[np.float16]]
"""A photo's cells, row by row, by each of the two networks."""

_MAX_DIMENSIONS = 384
_WHITENING = 0.25
"""Each axis is divided by this power of its variance. Full whitening, at 0.5, lets noise speak as loudly as shape."""
_MAX_FITTED_CELLS = 30_000
_SAME_KIND_COSINE = 0.75
_LEAST_KIND_SHARE = 0.15
_SAME_PART_COSINE = 0.45
_MAX_LOOK_ALIKES = 6
"""More than these are a kind of part, which a photo may fairly be compared with."""
_TURNED_PHOTOS = 6
_TURNED_SIDE_CELLS = 24
_LEAST_HELPED_SHARE = 0.3
"""It is about a half where turning changes nothing."""


def describe(describer: Describer, canvas: NDArray[np.uint8]) -> Description:
    device = next(describer.parameters()).device

    def run(tile: NDArray[np.uint8]) -> NDArray[np.float32]:
        return torch.cat(describer(torch.tensor(tile[None], device=device)), -1)[0].float().cpu().numpy()

    with torch.inference_mode(), fastest_precision(device):
        cells = by_tiles(canvas, run).reshape(-1, sum(describer.widths))
    return np.split(cells.astype(np.float16), [describer.widths[0]], axis=1)


class Space(NamedTuple):
    """The principal axes of sound cells."""

    mean: NDArray[np.float32]
    axes: NDArray[np.float32]

    @classmethod
    def fit(cls, photos: Sequence[NDArray[np.float16]]) -> Self:
        step = 1 + sum(map(len, photos)) // _MAX_FITTED_CELLS
        cells = np.concatenate([cells[index % step :: step] for index, cells in enumerate(photos)], dtype=np.float32)
        mean = cells.mean(axis=0)
        cells -= mean
        variances, axes = (part[..., -_MAX_DIMENSIONS:] for part in np.linalg.eigh(cells.T @ cells / len(cells)))
        # The floor is for directions in which these photos happen not to vary at all.
        return cls(mean, (axes / variances.clip(1e-3 * variances.mean() + 1e-12) ** _WHITENING).astype(np.float32))

    def project(self, cells: NDArray[np.float16]) -> Cells:
        return (cells.astype(np.float32) - self.mean) @ self.axes


class LookAlikes:
    """Finds the photos that probably show the same part as another, though in other light or from another place.

    They would vouch for its scuffs and stains, which nothing will do for a new part's.
    """

    def __init__(self, means: NDArray[np.float32]) -> None:
        """Take each photo's mean description."""
        peculiar = (means - means.mean(axis=0)) / (means.std(axis=0) + 1e-6)
        self._peculiar = peculiar / (np.linalg.norm(peculiar, axis=1, keepdims=True) + 1e-6)
        self._most = min(_MAX_LOOK_ALIKES, len(means) // 8)

    def of(self, photo: int) -> NDArray[np.intp]:
        likeness = self._peculiar @ self._peculiar[photo]
        likest = np.argsort(-likeness)[: 1 + self._most]
        return likest[likeness[likest] >= _SAME_PART_COSINE]


def refuse_mixed_kinds(paths: Sequence[Path], descriptions: Sequence[Description]) -> None:
    """Raise if the photos fall into large groups with nothing in common. A few strays are named later, as suspects."""
    looks = np.array(
        [np.split(cells.mean(axis=0, dtype=np.float32), 2)[1] for cells, _ in descriptions]
    )  # by the later block
    looks /= np.linalg.norm(looks, axis=1, keepdims=True)
    kinds = connected_components(looks @ looks.T >= _SAME_KIND_COSINE)[1]
    large = np.flatnonzero(np.bincount(kinds) >= max(2, _LEAST_KIND_SHARE * len(paths)))
    if len(large) > 1:
        first, second = (paths[int(np.argmax(kinds == kind))] for kind in large[:2])
        raise InputError(
            f"The photos show different kinds of thing, such as {first} and {second}. One threshold suits one kind: "
            "put each in a folder of its own, and learn a model for each. To learn one for all, add --mixed."
        )


def shows_any_way_up(describer: Describer, canvases: Sequence[NDArray[np.uint8]]) -> bool:
    """Whether the other photos, laid on their sides, help to explain each. If not, a turned part is a defect."""

    def middle(canvas: NDArray[np.uint8]) -> NDArray[np.uint8]:
        side = min(_TURNED_SIDE_CELLS * CELL_PX, *canvas.shape[:2])
        top, left = (np.array(canvas.shape[:2]) - side) // 2
        return canvas[top : top + side, left : left + side]

    def helped_share(own: int) -> float:
        """Of the tenth of a photo's cells that the others explain worst. The rest may be a plain background."""
        plain, sideways = (
            nearest_distances(upright[own], np.concatenate([*others[:own], *others[own + 1 :]], dtype=np.float32))
            for others in (upright, turned)
        )
        return float(np.mean(sideways < plain, where=plain >= np.quantile(plain, 0.9)))

    middles = [middle(canvas) for canvas in canvases[:_TURNED_PHOTOS]]
    upright, turned = ([describe(describer, np.rot90(one, turns))[0] for one in middles] for turns in (0, 1))
    return bool(np.mean([helped_share(own) for own in range(len(middles))]) >= _LEAST_HELPED_SHARE)

"""Memories of sound cells, and how far photos lie from a memory that was made without them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from detection.anomaly.blemishes import blemish
from detection.anomaly.critics import Critics, Examples
from detection.anomaly.describing import Description, LookAlikes, Space, describe, refuse_mixed_kinds, shows_any_way_up
from detection.anomaly.photos import Photos
from detection.anomaly.selection import Cells, Pool, farthest_points, nearest_distances
from detection.anomaly.variations import ROLL_DEG, vary
from detection.inference.anomalies import to_cells
from detection.models.good_photos import Describer
from stereo.support.progress import progress

ENTRIES_A_CELL = 8
"""A memory holds this many entries for each cell of one photo, however many photos there are."""
MAX_ENTRIES = 16_384
_POOL_SHARE = 1.5
_SAMPLE_PHOTOS = 24
_SAMPLE_CELLS = 40_000
_MAX_COPIES = 80
_VARIED_CELLS = 80_000
_BLEMISHED_CELLS = 32_000
_KEPT_CELLS = 120_000
"""Descriptions are kept up to about 220 MB, and teach the critics. Further photos are described a second time."""


@dataclass(frozen=True, eq=False)
class Measures:
    """What the memories and a critic make of every cell of a photo."""

    photo: int
    varied: bool
    cells: NDArray[np.float32]
    """(3, cells): each network's distance, then the critic's say."""


class Memories:
    """Describes the photos and some varied and blemished copies, and pools the cells of each fold."""

    def __init__(self, describer: Describer, photos: Photos, cells: int, mixed: bool) -> None:
        self._describer, self._photos, self._cells = describer, photos, cells
        self._size = min(ENTRIES_A_CELL * cells, MAX_ENTRIES)
        self._folds = photos.folds
        self._pools = [[Pool(round(_POOL_SHARE * self._size)) for _ in range(2)] for _ in np.unique(self._folds)]
        self._kept: dict[int, Description] = {}
        self._varied: list[tuple[int, Description]] = []
        self._blemished: list[tuple[int, NDArray[np.float16]]] = []
        self._random = np.random.default_rng(0)

        # One photo of each group comes before the second of any, so that the first few are a fair sample.
        order = self._random.permutation(len(photos.paths))
        firsts = np.unique(photos.groups[order], return_index=True)[1]
        self._order = order[np.argsort(~np.isin(np.arange(len(order)), firsts), kind="stable")].tolist()
        sample = self._order[: max(4, min(_SAMPLE_PHOTOS, _SAMPLE_CELLS // cells))]
        canvases = [self._canvas(photo) for photo in sample]
        described = [describe(self._describer, canvas) for canvas in progress(canvases, "Looking at a sample")]
        if not mixed:
            refuse_mixed_kinds([photos.paths[photo] for photo in sample], described)
        self.any_way_up = shows_any_way_up(describer, canvases[: photos.views])
        self.spaces = [Space.fit(parts) for parts in zip(*described, strict=True)]
        self._means = np.zeros((len(order), self.spaces[0].axes.shape[1]), np.float32)
        self._gather(dict(zip(sample, described, strict=True)))

    def _canvas(self, photo: int) -> NDArray[np.uint8]:
        return to_cells(self._photos.read(photo), self._cells, self._photos.bit_depth)

    def _projected(self, description: Description) -> list[Cells]:
        return [space.project(cells) for space, cells in zip(self.spaces, description, strict=True)]

    def _pool(self, photo: int, description: Description) -> list[Cells]:
        parts = self._projected(description)
        for pool, cells in zip(self._pools[self._folds[photo]], parts, strict=True):
            pool.add(cells, photo)
        return parts

    def _some(self, cells: int, description: str) -> Iterable[int]:
        """Photos with about this many cells in all. They recur if there are few."""
        count = min(_MAX_COPIES, -(-cells // self._cells))
        return progress(np.resize(self._order, count).tolist(), description)

    def _gather(self, described: dict[int, Description]) -> None:
        for photo in progress(self._order, "Learning"):
            description = described.pop(photo, None) or describe(self._describer, self._canvas(photo))
            self._means[photo] = self._pool(photo, description)[0].mean(axis=0)
            if len(self._kept) * self._cells < _KEPT_CELLS:
                self._kept[photo] = description
        for photo in self._some(_VARIED_CELLS, "Varying the photos"):
            canvas, covered = vary(self._canvas(photo), self._random, 180 if self.any_way_up else ROLL_DEG)
            if covered.any():
                self._varied.append((photo, [cells[covered] for cells in describe(self._describer, canvas)]))
                self._pool(*self._varied[-1])
        for photo in self._some(_BLEMISHED_CELLS, "Making up blemishes"):
            canvas, changed = blemish(self._canvas(photo), self._random)
            self._blemished.append((photo, describe(self._describer, canvas)[0][changed]))

    def _select(self, left_out: NDArray[np.bool_]) -> Iterator[tuple[Cells, NDArray[np.intp]]]:
        for pools in zip(*self._pools, strict=True):
            cells, photos = map(np.concatenate, zip(*map(Pool.thinned, pools), strict=True))
            allowed = np.flatnonzero(~left_out[photos])
            chosen = allowed[farthest_points(cells[allowed], self._size)]
            yield cells[chosen].astype(np.float32), photos[chosen]

    def entries(self, left_out: NDArray[np.bool_]) -> list[Cells]:
        """Each network's memory of all photos but those that are marked."""
        return [entries for entries, _ in self._select(left_out)]

    def critics(self, left_out: NDArray[np.bool_]) -> Critics:
        """Teach them with all photos but those that are marked."""
        good = [*self._kept.items(), *self._varied]
        sound = [(self._folds[photo], parts[0]) for photo, parts in good if not left_out[photo]]
        blemished = [(self._folds[photo], cells) for photo, cells in self._blemished]
        return Critics(Examples.join(sound), Examples.join(blemished), len(self._pools))

    def held_out(self, critics: Critics) -> Iterator[Measures]:
        """Measure every photo and variation by the memory and the critic of the other folds.

        The photo's look-alikes are taken out of that memory too.
        """
        look_alikes = LookAlikes(self._means)
        for fold in progress(range(len(self._pools)), "Choosing the threshold"):
            own = self._folds == fold
            memories, critic = list(self._select(left_out=own)), critics.without(fold)
            for photo in np.flatnonzero(own).tolist():
                others = [~np.isin(owners, look_alikes.of(photo)) for _, owners in memories]
                entries = [
                    cells[kept] if kept.any() else cells for (cells, _), kept in zip(memories, others, strict=True)
                ]
                original = self._kept.get(photo) or describe(self._describer, self._canvas(photo))
                for one in [original, *(varied for source, varied in self._varied if source == photo)]:
                    distances = map(nearest_distances, self._projected(one), entries)
                    cells = np.array([*distances, critic(torch.from_numpy(one[0])).numpy()])
                    yield Measures(photo, one is not original, cells)

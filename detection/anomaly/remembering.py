"""Memories of sound cells, and how far photos lie from a memory that was made without them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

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
_VARIATIONS = 80
_VARIED_CELLS = 120_000
_KEPT_CELLS = 300_000
"""Descriptions are kept up to about 330 MB. Further photos are described a second time instead."""


@dataclass(frozen=True, eq=False)
class Distances:
    """Each network's distance of every cell of a photo."""

    photo: int
    varied: bool
    cells: NDArray[np.float32]
    """(2, cells)."""


class Memories:
    """Describes the photos and some variations of them, and pools the cells of each fold."""

    def __init__(self, describer: Describer, photos: Photos, cells: int, mixed: bool) -> None:
        self._describer, self._photos, self._cells = describer, photos, cells
        self._size = min(ENTRIES_A_CELL * cells, MAX_ENTRIES)
        self._folds = photos.folds
        self._pools = [[Pool(round(_POOL_SHARE * self._size)) for _ in range(2)] for _ in np.unique(self._folds)]
        self._kept: dict[int, list[NDArray[np.float16]]] = {}
        self._kept_varied: dict[int, list[list[NDArray[np.float16]]]] = defaultdict(list)
        self._random = np.random.default_rng(0)

        # One photo of each group comes before the second of any, so that the first few are a fair sample.
        order = self._random.permutation(len(photos.paths))
        firsts = np.unique(photos.groups[order], return_index=True)[1]
        self._order = order[np.argsort(~np.isin(np.arange(len(order)), firsts), kind="stable")].tolist()
        sample = self._order[: max(4, min(_SAMPLE_PHOTOS, _SAMPLE_CELLS // cells))]
        canvases = [self._canvas(photo) for photo in sample]
        described = [describe(describer, canvas) for canvas in progress(canvases, "Looking at a sample")]
        if not mixed:
            refuse_mixed_kinds([photos.paths[photo] for photo in sample], described)
        self.any_way_up = shows_any_way_up(describer, canvases[: photos.views])
        self.spaces = [Space.fit(parts) for parts in zip(*described, strict=True)]
        self._means = np.zeros((len(order), self.spaces[0].axes.shape[1]), np.float32)
        self._gather(dict(zip(sample, described, strict=True)))

    def _canvas(self, photo: int) -> NDArray[np.uint8]:
        return to_cells(self._photos.read(photo), self._cells, self._photos.bit_depth)

    def _projected(self, description: Description) -> list[NDArray[np.float16]]:
        return [space.project(cells).astype(np.float16) for space, cells in zip(self.spaces, description, strict=True)]

    def _pool(self, photo: int, parts: list[NDArray[np.float16]]) -> list[NDArray[np.float16]]:
        for pool, cells in zip(self._pools[self._folds[photo]], parts, strict=True):
            pool.add(cells, photo)
        return parts

    def _gather(self, described: dict[int, Description]) -> None:
        for photo in progress(self._order, "Learning"):
            description = described.pop(photo, None) or describe(self._describer, self._canvas(photo))
            parts = self._pool(photo, self._projected(description))
            self._means[photo] = parts[0].mean(axis=0, dtype=np.float32)
            if len(self._kept) * self._cells < _KEPT_CELLS:
                self._kept[photo] = parts
        count = min(_VARIATIONS, -(-_VARIED_CELLS // self._cells))
        for photo in progress(np.resize(self._order, count).tolist(), "Varying the photos"):
            canvas, covered = vary(self._canvas(photo), self._random, 180 if self.any_way_up else ROLL_DEG)
            if covered.any():
                parts = self._projected([cells[covered] for cells in describe(self._describer, canvas)])
                self._kept_varied[photo].append(self._pool(photo, parts))

    def _select(self, left_out: NDArray[np.bool_]) -> Iterator[tuple[Cells, NDArray[np.intp]]]:
        for pools in zip(*self._pools, strict=True):
            cells, photos = map(np.concatenate, zip(*map(Pool.thinned, pools), strict=True))
            allowed = np.flatnonzero(~left_out[photos])
            chosen = allowed[farthest_points(cells[allowed], self._size)]
            yield cells[chosen].astype(np.float32), photos[chosen]

    def entries(self, left_out: NDArray[np.bool_]) -> list[Cells]:
        """Each network's memory of all photos but those that are marked."""
        return [entries for entries, _ in self._select(left_out)]

    def held_out(self) -> Iterator[Distances]:
        """Measure every photo and variation against the memory of the other folds, less the photo's look-alikes."""
        look_alikes = LookAlikes(self._means)
        for fold in progress(range(len(self._pools)), "Choosing the threshold"):
            own = self._folds == fold
            memories = list(self._select(left_out=own))
            for photo in np.flatnonzero(own).tolist():
                others = [~np.isin(owners, look_alikes.of(photo)) for _, owners in memories]
                entries = [
                    cells[kept] if kept.any() else cells for (cells, _), kept in zip(memories, others, strict=True)
                ]
                parts = self._kept.get(photo) or self._projected(describe(self._describer, self._canvas(photo)))
                yield Distances(photo, False, np.array(list(map(nearest_distances, parts, entries))))
                for parts in self._kept_varied[photo]:
                    yield Distances(photo, True, np.array(list(map(nearest_distances, parts, entries))))

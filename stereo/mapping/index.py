"""Finding, among thousands of views, the few that look like another. Nothing is trained."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats
from stereo.mapping.hypotheses import SIZE_RATIO, agreements, largest_group
from stereo.mapping.keyframes import Keyframe
from stereo.support.compiling import inlined, kernel
from stereo.support.errors import InputError

_VERSION = 1
_FEATURES = 500
_TABLES = 8  # of 16 bits each
_MOST_BITS_OFF = 34  # of 128
_CROWDED = 3000  # A bucket this full holds a shape too common to tell views apart.
_SHORTLIST, _OF_A_GROUP = 32, 4
_MOST_MATCHES = 300
_BITS_TO_HALVE = 4.0  # A match counts half for each so many bits by which another view's is nearer.


@dataclass(frozen=True, eq=False)
class Signature:
    """A view's strongest features, in 18 kB at most.

    Attributes:
        codes: (N, 16) bytes: like features share most bits.
        frames: (N, 5), as in `Features`.
    """

    codes: NDArray[np.uint8]
    frames: NDArray[np.float32]

    def to_bytes(self) -> bytes:
        return bytes([_VERSION]) + self.codes.tobytes() + self.frames.astype("<f4").tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        count, rest = divmod(len(content) - 1, 16 + 5 * 4)
        if content[:1] != bytes([_VERSION]) or rest or count > _FEATURES:
            raise InputError(
                "A view's signature is damaged, or is of a later version. Restore it, or upgrade Rigsight."
            )
        codes, frames = (
            np.frombuffer(content, np.uint8, 16 * count, 1),
            np.frombuffer(content, "<f4", -1, 1 + 16 * count),
        )
        return cls(codes.reshape(-1, 16), frames.reshape(-1, 5))

    @classmethod
    def of(cls, view: Keyframe) -> Self:
        values = view.features.unit_descriptors()[:_FEATURES]
        centred = values - values.sum(axis=0) / max(len(values), 1)
        return cls(
            np.packbits(centred @ _directions() > 0, axis=1), view.features.frames[:_FEATURES].astype(np.float32)
        )


@cache
def _directions() -> NDArray[np.float32]:
    """A Hadamard matrix with scrambled signs. Stored signatures depend on it, so no random generator is used."""
    signs = 2.0 * np.unpackbits(np.frombuffer(hashlib.sha256(b"rigsight").digest()[:16], np.uint8)) - 1
    return (signs[:, None] * reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 7)).astype(np.float32)


class ViewIndex:
    """Hash tables of the features of many views.

    Args:
        groups: What each view belongs to. A group with many views then can't crowd out the others.
    """

    def __init__(self, signatures: Sequence[Signature], groups: Sequence[Hashable] | None = None) -> None:
        self._groups = groups or range(len(signatures))
        self._count = len(signatures)
        self._views = np.repeat(np.arange(self._count, dtype=np.int32), [len(each.codes) for each in signatures])
        self._codes = np.concatenate([np.empty((0, 16), np.uint8), *(each.codes for each in signatures)])
        self._frames = np.concatenate([np.empty((0, 5), np.float32), *(each.frames for each in signatures)])
        keys = self._codes.view(np.uint16).T
        self._entries = np.argsort(keys, axis=1, kind="stable").astype(np.int32)
        self._starts = np.array([np.append(0, np.bincount(row, minlength=2**16).cumsum()) for row in keys], np.int32)

    def like(self, signature: Signature) -> list[tuple[int, int]]:
        """Give the numbers of the likest views, best first, each with how many features agree on one motion."""
        codes = np.array(signature.codes)
        sizes_m = signature.frames[:, 4].copy()
        own, entries, bits = _look_up(codes, sizes_m, self._codes, self._frames, self._entries, self._starts)
        views = self._views[entries]
        # Each feature has one vote to share out, so a part that every view has decides nothing.
        weights = 0.5 ** (bits / _BITS_TO_HALVE)
        weights /= np.bincount(own, weights, len(codes))[own]
        supports: list[tuple[int, int]] = []
        taken: Counter[Hashable] = Counter()
        for view in np.argsort(-np.bincount(views, np.sqrt(weights), self._count), kind="stable"):
            if len(supports) == _SHORTLIST:
                break
            taken[self._groups[view]] += 1
            if taken[self._groups[view]] > _OF_A_GROUP:
                continue
            chosen = np.flatnonzero(views == view)
            chosen = chosen[np.argsort(-weights[chosen])[:_MOST_MATCHES]]
            agree = agreements(signature.frames[own[chosen]].astype(float), self._frames[entries[chosen]].astype(float))
            supports.append((int(view), len(largest_group(agree, np.ones(len(chosen), bool)))))
        return sorted(supports, key=lambda each: -each[1])


@inlined
def _count_bits(word: np.uint64) -> int:
    count = 0
    while word:  # The compiler knows this loop as one instruction.
        word &= word - np.uint64(1)
        count += 1
    return count


@kernel
def _look_up(
    codes: NDArray[np.uint8],
    sizes_m: Floats,
    stored: NDArray[np.uint8],
    frames: NDArray[np.float32],
    entries: NDArray[np.int32],
    starts: NDArray[np.int32],
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32]]:
    """Give the features, the stored ones near them, and the bits between the two."""
    keys, words, stored_words = codes.view(np.uint16), codes.view(np.uint64), stored.view(np.uint64)
    found = np.empty((3, len(codes) * min(_TABLES * _CROWDED, len(stored))), np.int32)
    last_met, count = np.full(len(stored), -1, np.int16), 0
    for own in range(len(codes)):
        for table in range(_TABLES):
            bucket = entries[table, starts[table, keys[own, table]] : starts[table, keys[own, table] + 1]]
            if len(bucket) > _CROWDED:
                continue
            for entry in bucket:
                bits = _count_bits(words[own, 0] ^ stored_words[entry, 0])
                bits += _count_bits(words[own, 1] ^ stored_words[entry, 1])
                if bits <= _MOST_BITS_OFF and last_met[entry] != own:
                    last_met[entry] = own
                    if 1 / SIZE_RATIO < frames[entry, 4] / sizes_m[own] < SIZE_RATIO:
                        found[0, count], found[1, count], found[2, count] = own, entry, bits
                        count += 1
    return found[0, :count].copy(), found[1, :count].copy(), found[2, :count].copy()

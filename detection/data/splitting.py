"""A seeded split that keeps related images on one side."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detection.data.dataset import Sample
from detection.data.duplicates import related_clusters
from stereo.capture.naming import natural_order
from stereo.support.errors import InputError

logger = logging.getLogger(__name__)

# Roboflow's frames of a video and variants of a photo, and the frames that video tools write.
_ORIGIN = re.compile(r"(.+_(?:mp4|mov|avi|mkv))-\d+|(.+)\.rf\.[0-9a-f]+$|(.*frame)[-_ ]?\d+$", re.IGNORECASE)


def origin_of(path: Path) -> str | None:
    """The recording that an image lies in, or the video or photo that its name says it was made from."""
    if (path.parent.parent / "recording.json").is_file():
        return str(path.parent.parent)
    found = _ORIGIN.match(path.stem)
    if found is None:
        return None
    return found[1] or found[2] or str(path.with_name(found[3]))


def _families(samples: Sequence[Sample], mirrors: bool) -> list[list[int]]:
    families = defaultdict(list)
    for index, cluster in enumerate(related_clusters(samples, mirrors=mirrors).tolist()):
        families[cluster].append(index)
    return list(families.values())


def _hold_out(samples: Sequence[Sample], families: list[list[int]], wanted: int) -> set[int]:
    """Take families in order, but none that overshoots by far or takes most of a class's images."""
    classes = [Counter(c for index in family for c in set(samples[index].class_ids.tolist())) for family in families]
    allowance = {class_id: count / 2 for class_id, count in sum(classes, Counter()).items()}
    held: set[int] = set()
    for family, counts in zip(families, classes, strict=True):
        fits = len(held) + len(family) <= min(2 * wanted, len(samples) // 2)
        if len(held) < wanted and fits and all(count <= allowance[c] for c, count in counts.items()):
            held.update(family)
            allowance.update({c: allowance[c] - count for c, count in counts.items()})
    return held


def split_samples(
    samples: Sequence[Sample], share: float, seed: int = 0, *, mirrors: bool = True
) -> tuple[tuple[Sample, ...], tuple[Sample, ...]]:
    """Hold out about `share` of the samples, keeping each recording and each set of near-duplicates together.

    Args:
        mirrors: Whether mirrored and turned copies count as duplicates. A stored run says which it was split with.

    Returns:
        The samples that are kept, and those that are held out.
    """
    if not 0 < share <= 0.5:
        raise InputError(f"The share to hold out must lie above 0 and at most at 0.5, not at {share}.")
    if len(samples) < 2:
        has = f"{samples[0].path} is the only image. " if samples else ""
        raise InputError(f"{has}At least two images are needed, one to learn from and one to check on. Add more.")
    wanted = max(1, round(share * len(samples)))
    families = _families(samples, mirrors)
    families = [families[index] for index in np.random.default_rng(seed).permutation(len(families))]
    held = _hold_out(samples, families, wanted)
    if len(held) < wanted / 2 and len(families) > 1:
        smallest = min((family for family in families if held.isdisjoint(family)), key=len)
        held.update(smallest)
    if not 0 < len(held) <= len(samples) / 2:
        logger.warning(
            "Most images are from one recording or look alike, so the last %d are held out. "
            "Scores on them will flatter the model: add images of another day or place.",
            wanted,
        )
        held = set(sorted(range(len(samples)), key=lambda index: natural_order(str(samples[index].path)))[-wanted:])
    kept = tuple(sample for index, sample in enumerate(samples) if index not in held)
    return kept, tuple(samples[index] for index in sorted(held))

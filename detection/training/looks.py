"""What a model's training photos looked like to it, so that it can refuse a view unlike them all."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detection.card import COLOUR_CHANNELS, Looks
from detection.data.preprocessing import resize, scaled_size
from detection.inference.detector import Detector
from detection.inference.familiarity import rms_across, tint_of
from stereo.support.progress import progress

Reader = Callable[[], NDArray[np.uint8]]

MAX_PHOTOS = 128
_MAX_AXES = 32
_LOOKS_AN_AXIS = 6
_FOLDS = 4
_FAMILIAR_SHARE = 0.98
_MARGIN, _UNSEEN_MARGIN = 1.2, 1.05
"""The limit lies this many times as far out as that share of the photos and their variations, and of unseen ones."""
_BLIND_MARGIN = 1.4
"""Without unseen photos, nothing shows how much those of another day or batch differ."""
_LEAST_UNSEEN = 25
_LEAST_DISTANCE = 0.1
_LEAST_SPREAD = 0.005
"""Of a value's size. The card keeps four digits."""
_TINT_MARGIN = math.log(2)
"""A lamp in place of daylight can halve a colour against green."""
_MOVING_PHOTOS = 24
_GAIN = 1.4
_ZOOM = 1.25


def _varied(image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """The same scene in other light, from nearer, and through a camera with fewer pixels."""
    size = image.shape[1], image.shape[0]
    width, height = scaled_size(size, _ZOOM ** -random.random())
    left, top = random.integers(0, (size[0] - width + 1, size[1] - height + 1))
    part = np.ascontiguousarray(image[top : top + height, left : left + width])
    varied = resize(resize(part, scaled_size((width, height), random.uniform(0.75, 1))), size).copy()
    lit = varied[..., : 2 * COLOUR_CHANNELS]  # Depth keeps its levels.
    lit[:] = (lit * np.float32(_GAIN ** random.uniform(-1, 1))).clip(0, 255)
    return np.asarray(varied, np.uint8)


def _some(readers: Sequence[Reader], random: np.random.Generator, description: str) -> Iterator[NDArray[np.uint8]]:
    return (readers[index]() for index in progress(random.permutation(len(readers))[:MAX_PHOTOS].tolist(), description))


def _plane(points: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The points' centre, and their (length, count) principal axes."""
    centre, count = points.mean(axis=0), min(_MAX_AXES, points.shape[1] // 4, len(points) // _LOOKS_AN_AXIS)
    return centre, np.linalg.svd(points - centre, full_matrices=False)[2][:count].T


def _distances(points: NDArray[np.float32], others: NDArray[np.float32]) -> NDArray[np.floating]:
    centre, axes = _plane(points)
    return rms_across(others - centre, axes)


def remember_looks(detector: Detector, readers: Sequence[Reader], unseen: Sequence[Reader] = ()) -> Looks:
    """Sum up as many as `MAX_PHOTOS` of the images that these functions give.

    Photos of one kind differ in a few ways, such as light and layout. Another kind differs in other ways too.

    Args:
        unseen: Photos of the same kind that the model wasn't trained on. They show how far out the limit must lie.
    """
    random = np.random.default_rng(0)
    found, tints = [], []
    for image in _some(readers, random, "Remembering the photos"):
        found += [detector.look(image), detector.look(_varied(image, random))]
        tints.append(tint_of(image))
    looks = np.array(found)
    # A channel that hardly varies among these photos must not decide alone.
    spread = np.concatenate([half + np.median(half) / 5 + 1e-4 for half in np.split(looks.std(axis=0), 2)])
    spread += _LEAST_SPREAD * np.abs(looks.mean(axis=0))
    points = looks / spread
    # A plane lies nearer to the photos that made it than to new ones. So each is measured from that of the others.
    folds = np.arange(len(points)) // (2 if len(points) > 2 else 1) % _FOLDS
    held_out = np.concatenate([_distances(points[folds != fold], points[folds == fold]) for fold in np.unique(folds)])
    margin = _MARGIN if len(unseen) >= _LEAST_UNSEEN else _BLIND_MARGIN
    limit = margin * max(float(np.quantile(held_out, _FAMILIAR_SHARE)), _LEAST_DISTANCE) * (1 + 4 / len(points))
    if len(unseen) >= _LEAST_UNSEEN:
        others = np.array([detector.look(image) for image in _some(unseen, random, "Checking on unseen photos")])
        limit = max(limit, _UNSEEN_MARGIN * float(np.quantile(_distances(points, others / spread), _FAMILIAR_SHARE)))
    centre, axes = _plane(points)
    return Looks(
        centres=(_rounded(centre * spread),),
        units=_rounded(limit * spread),
        axes=tuple(map(_rounded, axes.T * spread)),
        tints=_span(tints, _TINT_MARGIN),
    )


def moved_looks(looks: Looks, before: Detector, after: Detector, readers: Sequence[Reader]) -> Looks:
    """One model's looks for its successor, which sees all photos differently much as it does these."""
    images = (read() for read in readers[:: math.ceil(len(readers) / _MOVING_PHOTOS)])
    shift = np.mean([after.look(image) - before.look(image) for image in images], axis=0)
    return looks.model_copy(update={"centres": tuple(map(_rounded, np.add(looks.centres, shift)))})


def joined_looks(several: Sequence[Looks]) -> Looks:
    """Looks to which whatever was familiar to one of these is familiar."""
    units = np.max([looks.units for looks in several], axis=0)
    centres, axes = sum((looks.centres for looks in several), ()), sum((looks.axes for looks in several), ())
    ends = [end for looks in several for end in looks.tints or ()]
    tints = _span(ends, 0) if all(looks.tints for looks in several) else None
    return Looks(centres=centres, units=_rounded(units), axes=axes, tints=tints)


def _span(tints: ArrayLike, margin: float) -> tuple[tuple[float, float], tuple[float, float]]:
    return tuple(np.min(tints, axis=0) - margin), tuple(np.max(tints, axis=0) + margin)


def _rounded(values: NDArray[np.floating]) -> tuple[float, ...]:
    return tuple(float(f"{value:.4g}") for value in values)

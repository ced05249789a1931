"""What a model's training photos looked like to it, so that it can refuse a view unlike them all."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from detection.card import COLOUR_CHANNELS, Looks
from detection.data.preprocessing import resize, scaled_size
from detection.inference.detector import Detector
from stereo.support.progress import progress

Reader = Callable[[], NDArray[np.uint8]]

MAX_PHOTOS = 128
_MAX_CENTRES = 8
_LOOKS_A_CENTRE = 24
_MARGIN = 1.3
"""The limit lies this many times as far out as nearly all the photos and their variations."""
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


def remember_looks(detector: Detector, readers: Sequence[Reader]) -> Looks:
    """Sum up as many as `MAX_PHOTOS` of the images that these functions give."""
    random, found = np.random.default_rng(0), []
    for index in progress(random.permutation(len(readers))[:MAX_PHOTOS].tolist(), "Remembering the photos"):
        image = readers[index]()
        found += [detector.look(image), detector.look(_varied(image, random))]
    looks = np.array(found)
    # A channel that hardly varies among these photos must not decide alone.
    spread = np.concatenate([half + np.median(half) / 5 + 1e-4 for half in np.split(looks.std(axis=0), 2)])
    points, count = looks / spread, int(np.clip(len(looks) // _LOOKS_A_CENTRE, 1, _MAX_CENTRES))
    centres = points[:: len(points) // count][:count]
    for _ in range(10):  # k-means, for sets with photos of several kinds
        nearest = np.square(points[:, None] - centres).mean(axis=2).argmin(axis=1)
        centres = np.array([points[nearest == centre].mean(axis=0) for centre in np.unique(nearest)])
    distances = np.sqrt(np.square(points[:, None] - centres).mean(axis=2).min(axis=1))
    # Centres lie nearer to the photos that made them than to new ones, the more so the fewer those are.
    limit = _MARGIN * max(float(np.quantile(distances, 0.98)), 0.5) * (1 + 4 * count / len(looks))
    return Looks(centres=tuple(map(_rounded, centres * spread)), units=_rounded(limit * spread))


def moved_looks(looks: Looks, before: Detector, after: Detector, readers: Sequence[Reader]) -> Looks:
    """One model's looks for its successor, which sees all photos differently much as it does these."""
    images = (read() for read in readers[:: math.ceil(len(readers) / _LOOKS_A_CENTRE)])
    shift = np.mean([after.look(image) - before.look(image) for image in images], axis=0)
    return Looks(centres=tuple(map(_rounded, np.add(looks.centres, shift))), units=looks.units)


def joined_looks(several: Sequence[Looks]) -> Looks:
    """Looks to which whatever was familiar to one of these is familiar."""
    units = np.max([looks.units for looks in several], axis=0)
    return Looks(centres=sum((looks.centres for looks in several), ()), units=_rounded(units))


def _rounded(values: NDArray[np.floating]) -> tuple[float, ...]:
    return tuple(float(f"{value:.4g}") for value in values)

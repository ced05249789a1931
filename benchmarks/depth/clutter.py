"""Random scenes of painted surfaces with known disparity, which the matcher's networks learn from.

They look like nothing real. They hold what makes real scenes hard: plain paint, thin things, holes, gloss and noise.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

WIDTH, HEIGHT = 512, 256
_FINE = 2  # samples across a pixel
_MARGIN = 160  # columns that only the right camera sees
_COLUMNS, _ROWS = _FINE * (WIDTH + _MARGIN), _FINE * HEIGHT
_PATTERNS, _PATTERN_SIDE = 96, 512
_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    truth: np.ndarray  # NaN where the right camera can't see
    searched: tuple[int, int]


class _Surface(NamedTuple):
    """A rectangle of the left view, in fine samples."""

    corner: tuple[int, int]
    covers: np.ndarray
    disparity: np.ndarray
    light: np.ndarray  # its logarithm


def _spread(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _waves(random, shape, length):
    coarse = random.standard_normal([int(side / length) + 2 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


@cache
def _pattern(number):
    """Grain, blotches, patchwork or print, with a standard deviation of about 1."""
    random, shape = np.random.default_rng(number), (_PATTERN_SIDE,) * 2
    slope = random.uniform(-0.2, 0.7)
    grain = sum(_waves(random, shape, 2**octave) * 2 ** (octave * slope) for octave in range(1, 8))
    grain /= grain.std()
    if number % 4 < 2:
        return grain if number % 8 else np.tanh(6 * (grain - random.uniform(0, 1.5)))
    marks = grain * random.uniform(0, 0.15)
    for _ in range(int(_spread(random, 8, 1500))):
        start, level = random.integers(0, _PATTERN_SIDE, 2), random.normal(0, 1.5)
        end = start + (random.normal(0, 1, 2) * _spread(random, 3, 70)).astype(int)
        if number % 4 == 2:
            cv2.rectangle(marks, start.tolist(), end.tolist(), level, cv2.FILLED)
        else:
            cv2.line(marks, start.tolist(), end.tolist(), level, int(random.integers(1, 6)))
    return marks


def _turned(random):
    """Things mostly stand about upright."""
    angle = random.choice([0, np.pi / 2]) + random.normal(0, random.choice([0.02, 0.15, 1.5]))
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _paint(random, shape, boldness):
    light = random.normal(-1.3, 0.75) + _waves(random, shape, _spread(random, 60, 500)) * _spread(random, 0.01, 0.25)
    for _ in range(random.integers(1, 3)):
        scales = np.array([1, random.choice([1, 1, 0.5, 0.1])]) * _spread(random, 0.3, 1.4)
        placing = np.column_stack([scales[:, None] * _turned(random), random.uniform(0, _PATTERN_SIDE, 2)])
        pattern = cv2.warpAffine(
            _pattern(int(random.integers(_PATTERNS))), placing, shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT,
        )  # fmt: skip
        light += pattern * min(boldness * _spread(random, 0.004, 0.4), 0.6)
    if random.random() < 0.06:  # Fabric, tiles or a grille.
        period = random.integers(8, 70, 2)
        light += (
            light[np.ix_(*(np.arange(side) % each for side, each in zip(shape, period, strict=True)))] - light.mean()
        )
    return light


def _box(random, size):
    return [(_SQUARE + random.normal(0, 0.06, (4, 2))) * [size, size * _spread(random, 0.15, 1.5)]]


def _blob(random, size):
    angles = np.linspace(0, 2 * np.pi, 120)
    radii = size * np.exp(_waves(random, (1, 120), _spread(random, 3, 60))[0] * random.uniform(0, 0.4))
    return [np.column_stack([np.cos(angles), np.sin(angles) * random.uniform(0.4, 1)]) * radii[:, None]]


def _cable(random, size):
    across = _waves(random, (1, 60), 30)[0] * _spread(random, 0.5, 40)
    line, half = np.column_stack([np.linspace(-3, 3, 60) * size, across]), [0, _spread(random, 1.2, 12)]
    return [np.vstack([line - half, (line + half)[::-1]])]


def _bars(random, size):
    """Shelves, a frame or a mesh."""
    pitch, half = min(_spread(random, 24, 240), 2 * size), _spread(random, 2, 10)
    parts = [_SQUARE * [size, half] + [0, place] for place in np.arange(-size, size + 1, pitch)]
    return parts + [part[:, ::-1] for part in parts][:: random.choice([1, 1, 3])]


def _leaves(random, size):
    centres = random.normal(0, size / 2, (random.integers(5, 50), 2))
    return [centre + random.normal(0, _spread(random, 5, 25), (4, 2)) for centre in centres]


def _outlines(random):
    """Give each thing's polygons about the origin, in fine samples."""
    kinds = random.choice(
        [_box, _blob, _cable, _bars, _leaves], int(_spread(random, 3, 45)), p=[0.5, 0.2, 0.17, 0.05, 0.08]
    )
    things = [(draw, _spread(random, 20, 260)) for draw in kinds]
    if (chance := random.random()) < 0.3:  # Cables or a mesh door before a simpler scene.
        things = things[:3] + ([(_bars, 600)] if chance < 0.08 else [(_cable, 200)] * random.integers(4, 14))
    for draw, size in things:
        yield list(np.array(draw(random, size)) @ _turned(random))


def _slanted(random, shape, middle, steepest=0.1):
    y, x = np.ogrid[: shape[0], : shape[1]]
    slopes = np.clip(random.normal(0, _spread(random, steepest / 25, steepest), 2), -0.25, 0.25)
    disparity = np.float32(middle + slopes[0] * (x - shape[1] / 2)) + np.float32(slopes[1] * (y - shape[0] / 2))
    if random.random() < 0.3:
        length = _spread(random, 25, 200)
        disparity += _waves(random, shape, length) * length * _spread(random, 0.005, 0.06)
    return disparity


def _surfaces(random):
    whole, span, boldness = (_ROWS, _COLUMNS), _FINE * _spread(random, 10, 100), _spread(random, 1, 6)
    everywhere = np.ones(whole, bool)
    wall = _slanted(random, whole, 0)
    wall = (wall - wall.min()) * min(1, span / np.ptp(wall)) + _FINE * random.uniform(2, 25)
    yield _Surface((0, 0), everywhere, wall, _paint(random, whole, boldness))
    if random.random() < 0.45:  # A floor.
        rise = _spread(random, 0.04, 0.45) * (np.arange(_ROWS, dtype=np.float32) - random.uniform(0.3, 0.9) * _ROWS)
        floor = wall.mean() + rise[:, None] + np.linspace(-1, 1, _COLUMNS, dtype=np.float32) * random.normal(0, 6)
        yield _Surface((0, 0), everywhere, floor, _paint(random, whole, boldness))
    for outline in _outlines(random):
        centre = random.integers(0, [_COLUMNS - _FINE * _MARGIN // 2, _ROWS])
        parts = [np.rint(part + centre).astype(np.int32) for part in outline]
        points = np.vstack(parts)
        low, high = np.maximum(points.min(0) - 12, 0), np.minimum(points.max(0) + 12, whole[::-1])
        if (high - low).min() < 4:
            continue
        covers = np.zeros((high - low)[::-1], np.uint8)
        for part in parts:
            cv2.fillPoly(covers, [part - low], 1)
        disparity = _slanted(random, covers.shape, wall[centre[1], centre[0]] + span * random.random() ** 1.3)
        light = _paint(random, covers.shape, boldness)
        if random.random() < 0.35:  # A second face, which meets the first in a fold.
            face = _slanted(random, covers.shape, disparity.mean() + random.normal(0, 3), 0.2)
            light = np.where(face < disparity, _paint(random, covers.shape, boldness), light)
            disparity = np.minimum(disparity, face)
        if random.random() < 0.35:  # A rounded thing is darker at its rim.
            light += cv2.blur(np.float32(covers), (int(random.integers(5, 25)),) * 2) * random.uniform(-0.3, 1) - 0.4
        yield _Surface((int(low[0]), int(low[1])), covers > 0, disparity, light)


def _from_the_right(surface, random):
    left, top = surface.corner
    rows, columns = surface.covers.shape
    start = int(left - surface.disparity.max()) - 1
    x = np.arange(start - left, columns - surface.disparity.min() + 1, dtype=np.float32)
    x, y = np.meshgrid(x, np.arange(rows, dtype=np.float32))
    disparity = np.float32(surface.disparity.mean())
    for _ in range(4):  # Each pixel's place in the left view depends on the disparity there.
        disparity = cv2.remap(surface.disparity, x + disparity, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    x += disparity
    light = cv2.remap(surface.light, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    if random.random() < 0.3:  # Gloss looks different from each side.
        light += _waves(random, light.shape, _spread(random, 12, 200)) * _spread(random, 0.005, 0.12)
    return _Surface(
        (start, top), cv2.remap(surface.covers.view(np.uint8), x, y, cv2.INTER_NEAREST) > 0, disparity, light
    )


def _draw(surfaces):
    nearest, light = np.zeros((2, _ROWS, _FINE * WIDTH), np.float32)
    for (left, top), *layers in surfaces:
        part = np.s_[:, max(-left, 0) : max(_FINE * WIDTH - left, 0)]
        covers, disparity, own = (layer[part] for layer in layers)
        window = np.s_[top : top + covers.shape[0], max(left, 0) : max(left, 0) + covers.shape[1]]
        shows = covers & (disparity > nearest[window])
        np.copyto(nearest[window], disparity, where=shows)
        np.copyto(light[window], own, where=shows)
    return nearest, light


def _photograph(random, light, exposure, blur_px, noise, rows_off):
    placing = np.array([[1, 0, 0], [rows_off[1] / WIDTH, 1, _FINE * rows_off[0]]])
    fine = cv2.warpAffine(np.exp(light), placing, light.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    image = cv2.resize(cv2.GaussianBlur(fine, (0, 0), _FINE * blur_px), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    image = 255 * (np.float32(exposure) * image) ** 0.7
    return np.rint(image + noise * random.standard_normal(image.shape, np.float32)).clip(0, 255).astype(np.uint8)


def _range(random, truth):
    """Users set ranges wrongly too: the nearest things, the farthest or all may lie outside."""
    spare, span, share = random.uniform(0, 20), _spread(random, 12, 80), random.random()
    ranges = [
        (0, min(truth.max() * 1.2 + spare, _MARGIN)),
        (0, min(np.quantile(truth, 0.6 + 0.4 * share) + 2 + spare, _MARGIN)),
        np.quantile(truth, share) + np.array([0, span]),
        truth.max() + 2 + spare + np.array([0, span]),
        truth.min() - 2 - spare - np.array([span, 0]),
    ]
    return tuple(map(int, ranges[random.choice(len(ranges), p=[0.73, 0.13, 0.04, 0.05, 0.05])]))


def random_pair(seed):
    random = np.random.default_rng([seed, 1])
    surfaces = list(_surfaces(random))
    (truth, left), (back, right) = _draw(surfaces), _draw(_from_the_right(each, random) for each in surfaces)
    y, x = np.indices(truth.shape, np.float32)
    hidden = cv2.remap(back, x - truth, y, cv2.INTER_NEAREST, borderValue=np.inf) > truth + 2 * _FINE

    exposure = random.uniform(0.35, 1.1) / np.exp(np.quantile(left[::8, ::8], 0.95))
    blur_px, noise = _spread(random, 0.15, 0.8), _spread(random, 0.15, random.choice([1.5, 1.5, 6]))
    unlike = random.choice([0.02, 0.06, 0.3], p=[0.5, 0.35, 0.15])
    right += unlike * (random.normal() + _waves(random, right.shape, _spread(random, 80, 600)) / 2)
    rows_off = random.normal(0, _spread(random, 0.03, 0.4), 2)
    views = (
        _photograph(random, light, exposure, blur_px * _spread(random, 0.85, 1.2), noise, off)
        for light, off in ((left, (0, 0)), (right, rows_off))
    )
    # No sample lies at a pixel's centre, so take each of the four around it in turn.
    sample = np.s_[seed % 2 :: _FINE, seed // 2 % 2 :: _FINE]
    return Pair(*views, np.where(hidden, np.nan, truth / _FINE)[sample], _range(random, truth[::8, ::8] / _FINE))

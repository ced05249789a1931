"""Painting and sculpting a surface, in metres. Shapes are maps of how much of each texel they cover."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.simulation.scene import GLOSS, OPACITY, Surface

Map = NDArray[np.float32]
_SUBPIXEL_BITS = 4


def smooth_noise(random: np.random.Generator, shape: tuple[int, ...], grain: float) -> Map:
    """Noise of about unit spread, whose blobs are `grain` texels wide."""
    coarse = random.standard_normal([int(side / max(grain, 1)) + 2 for side in shape], np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


@dataclass(frozen=True, eq=False)
class Canvas:
    """A surface being drawn, or a window on one. Shapes are placed relative to its centre."""

    texture: Map
    height_m: Map
    texel_m: float
    corner_m: tuple[float, float]
    """The top-left edge, in the scene's frame."""
    centre_m: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def clear(cls, size_m: tuple[float, float], texel_m: float) -> "Canvas":
        """A transparent canvas, centred on the scene's origin."""
        columns, rows = (round(side / texel_m) for side in size_m)
        corner_m = (-columns * texel_m / 2, -rows * texel_m / 2)
        return cls(np.zeros((rows, columns, 5), np.float32), np.zeros((rows, columns), np.float32), texel_m, corner_m)

    def window(self, centre_m: tuple[float, float], size_m: tuple[float, float]) -> "Canvas":
        """The part around a point of the scene. Drawing on it draws on this canvas."""
        spans = []
        for centre, size, corner in zip(centre_m, size_m, self.corner_m, strict=True):
            start, stop = ((centre + side * size / 2 - corner) / self.texel_m for side in (-1, 1))
            spans.append(slice(max(int(start) - 2, 0), max(int(stop) + 3, 0)))
        columns, rows = spans
        corner_m = (self.corner_m[0] + columns.start * self.texel_m, self.corner_m[1] + rows.start * self.texel_m)
        return Canvas(self.texture[rows, columns], self.height_m[rows, columns], self.texel_m, corner_m, centre_m)

    def copy(self) -> "Canvas":
        return replace(self, texture=self.texture.copy(), height_m=self.height_m.copy())

    def restore(self, copy: "Canvas") -> None:
        """Undo what was drawn since the copy was made."""
        self.texture[:], self.height_m[:] = copy.texture, copy.height_m

    def grid(self, at: tuple[float, float] = (0, 0), turn_rad: float = 0.0) -> tuple[Map, Map]:
        """Each texel's x and y, in axes that start `at` the given offset from the centre. They broadcast."""
        rows, columns = self.height_m.shape
        x, y = (
            ((np.arange(count) + 0.5) * self.texel_m + corner - centre - offset).astype(np.float32)
            for count, corner, centre, offset in zip((columns, rows), self.corner_m, self.centre_m, at, strict=True)
        )
        if not turn_rad:
            return x[None], y[:, None]
        cos, sin = np.float32(np.cos(turn_rad)), np.float32(np.sin(turn_rad))
        return cos * x[None] + sin * y[:, None], cos * y[:, None] - sin * x[None]

    def inside(self, distance_m: NDArray[np.floating]) -> Map:
        """The shape whose signed distance from its edge is given, negative within."""
        return np.clip(0.5 - distance_m / np.float32(self.texel_m), 0, 1).astype(np.float32)

    def disc(self, radius_m: float, at: tuple[float, float] = (0, 0)) -> Map:
        return self.inside(np.hypot(*self.grid(at)) - radius_m)

    def rectangle(self, width_m: float, height_m: float, at: tuple[float, float] = (0, 0), turn_rad: float = 0) -> Map:
        x, y = self.grid(at, turn_rad)
        return self.inside(np.maximum(np.abs(x) - width_m / 2, np.abs(y) - height_m / 2))

    def lines(self, paths_m: Iterable[ArrayLike], width_m: float) -> Map:
        """Open polylines, each (N, 2)."""
        ink = np.zeros(self.height_m.shape, np.uint8)
        paths = [np.rint(self._in_texels(path) * 2**_SUBPIXEL_BITS).astype(np.int32) for path in paths_m]
        cv2.polylines(ink, paths, False, 255, max(round(width_m / self.texel_m), 1), cv2.LINE_AA, _SUBPIXEL_BITS)
        return np.divide(ink, 255, dtype=np.float32)

    def text(self, words: str, height_m: float, at: tuple[float, float] = (0, 0)) -> Map:
        ink = np.zeros(self.height_m.shape, np.uint8)
        font = cv2.FONT_HERSHEY_SIMPLEX
        scale = height_m / self.texel_m / 22
        (width, height), _ = cv2.getTextSize(words, font, scale, 1)
        x, y = self._in_texels(at)
        cv2.putText(ink, words, (int(x - width / 2), int(y + height / 2)), font, scale, 255, 1, cv2.LINE_AA)
        return np.divide(ink, 255, dtype=np.float32)

    def noise(self, random: np.random.Generator, grain_m: float) -> Map:
        return smooth_noise(random, self.height_m.shape, grain_m / self.texel_m)

    def paint(
        self, shape: Map, colour: ArrayLike, height_m: float | Map | None = None, gloss: float | None = None
    ) -> None:
        """Cover a shape with a grey level or an RGB colour in 0..1, and raise it to `height_m` if given."""
        covered = np.nonzero(shape)
        share = shape[covered]
        texels = self.texture[covered]
        coat = np.append(np.broadcast_to(colour, 3), [1, gloss or 0]).astype(np.float32)
        channels = GLOSS if gloss is None else GLOSS + 1
        texels[:, :channels] += share[:, None] * (coat[:channels] - texels[:, :channels])
        self.texture[covered] = texels
        if height_m is not None:
            self.height_m[covered] += share * (np.broadcast_to(height_m, shape.shape)[covered] - self.height_m[covered])

    def shade(self, factor: Map) -> None:
        """Darken or lighten each texel."""
        for channel in range(OPACITY):
            self.texture[..., channel] *= factor

    def points(self, shape: Map | NDArray[np.bool_], lift_m: float = 0.0) -> NDArray[np.float64]:
        """(N, 3) scene points on the relief, one for each texel of a shape."""
        rows, columns = np.nonzero(shape > 0.35)
        x, y = self.corner_m[0] + (columns + 0.5) * self.texel_m, self.corner_m[1] + (rows + 0.5) * self.texel_m
        return np.column_stack([x, y, -lift_m - self.height_m[rows, columns]])

    def surface(self, lift_m: float = 0.0, *, flat: bool = False, shininess: float = 24.0) -> Surface:
        """Finish the canvas, `lift_m` in front of the scene's origin."""
        return Surface(
            corner_m=(*self.corner_m, -lift_m),
            texel_m=self.texel_m,
            texture=self.texture,
            height_m=None if flat else self.height_m,
            shininess=shininess,
        )

    def _in_texels(self, points_m: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(points_m, float) + self.centre_m - self.corner_m) / self.texel_m - 0.5

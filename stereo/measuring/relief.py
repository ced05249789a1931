"""How far a thing stands out of, or sinks into, the surface around it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth import DepthMap, fill_holes
from stereo.geometry.arrays import Floats
from stereo.measuring.ghosts import matches_better
from stereo.measuring.regions import BLEED_PX, Region
from stereo.measuring.samples import Samples
from stereo.measuring.smooth import MATCH_SIGMA_PX, OFF_SURFACE_SIGMAS, SmoothSurface

# Larger windows are read at every second or third pixel, which is still finer than a matching window.
_MAX_SIDE_PX = 240
_RING_POINTS = 400
# With less of a ring on one surface there is no surface around, and with less of a region seen its extreme may not be.
_MIN_SHARE = 0.5
# The extreme is the height that this many pixels reach, so that no one window's error sets it.
_EXTREME_PIXELS = 49
# Picking an extreme picks the noise too: it is off by this many times the surface's scatter, and a match's error.
_EXTREME_NOISE = 1.5
# A hollow or a bulge ends where it has fallen to this share of its extreme.
_RIM_SHARE = 0.15
# How many ring widths a flank may reach beyond a region.
_FLANK_RINGS = 0.8
# What has this many pixels in the ring for each one in the region runs on beyond it. Up to three such may cross it.
_RUNS_ON_SHARE, _MAX_CROSSINGS = 0.25, 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Shape:
    """A hollow or a bulge. Each `sigma` is a standard deviation.

    Attributes:
        polygon: Its rim, with pixel centres at integers.
        height_m, rim_height_m: Its extreme, and the height at which the rim was drawn.
        share: Of the region that it fills.
        rim_level: The disparity of the surface around, at the region's centre.
        lifted_px: The mean and the standard deviation of its own disparity less that surface's.
    """

    polygon: Floats
    height_m: float
    rim_height_m: float
    share: float
    rim_level: float
    lifted_px: tuple[float, float]
    area_m2: float
    area_sigma_m2: float
    volume_m3: float
    volume_sigma_m3: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Relief:
    """A region's deepest (negative) or highest point, and the shape it belongs to if that stands clear of the noise."""

    height_m: float
    sigma_m: float
    shape: Shape | None = None


def find_relief(depth: DepthMap, region: Region) -> Relief | None:
    """Measure a region against the flat or gently curved surface around it. None if either is not seen well enough."""
    relief = _against_ring(_Window(depth, region, BLEED_PX))
    if relief is None or relief.shape is None:
        return relief
    # A soft dent's flanks reach into the ring, which then passes for curved. One further out is clear of them.
    further = _against_ring(_Window(depth, region, _FLANK_RINGS * region.ring_px))
    if further and further.shape and further.height_m / relief.height_m > 1 + relief.sigma_m / abs(relief.height_m):
        return further
    return relief


def _against_ring(window: "_Window") -> Relief | None:
    base = window.surface_around()
    if base is None or window.seen[window.inside].mean() < _MIN_SHARE:
        return None
    heights, candidates = _Heights(window, base), window.inside & window.seen
    for _ in range(_MAX_CROSSINGS + 1):
        values = heights.metres[candidates]
        rank = min(_EXTREME_PIXELS // window.step**2, len(values) // 10)
        height_m = float(max(np.partition(values, (rank, -1 - rank))[[rank, -1 - rank]], key=abs))
        sigma_m = float(np.hypot(_EXTREME_NOISE * base.scatter_px, MATCH_SIGMA_PX)) * heights.m_per_px
        if abs(height_m) < OFF_SURFACE_SIGMAS * sigma_m:
            return Relief(height_m=height_m, sigma_m=sigma_m)
        shares = heights.metres / height_m
        peak = int(np.where(candidates, np.abs(shares - 1), np.inf).argmin())
        noise_share = base.scatter_px * heights.m_per_px / abs(height_m)
        rim_share = max(_RIM_SHARE, OFF_SURFACE_SIGMAS * noise_share)
        core, within = (_part_at(shares > share, peak) for share in (0.5, rim_share))
        if np.count_nonzero(core & window.ring) < _RUNS_ON_SHARE * np.count_nonzero(core & window.inside):
            if not heights.is_borne_out(core):
                return None
            shape = heights.shape(within, height_m, rim_share, noise_share)
            return Relief(height_m=height_m, sigma_m=sigma_m, shape=shape)
        candidates &= ~within  # It is a cable in front, or the wall past a panel's edge.
        if candidates[window.inside].mean() < _MIN_SHARE:
            break
    return None


def _part_at(mask: NDArray[np.bool_], index: int) -> NDArray[np.bool_]:
    labels = cv2.connectedComponents(mask.view(np.uint8))[1]
    return np.asarray(labels == labels.flat[index])


class _Window:
    """The disparities in a region and in the ring around it."""

    def __init__(self, depth: DepthMap, region: Region, gap_px: float) -> None:
        window = region.grown(gap_px + region.ring_px, depth.camera.image_size)
        self.depth, self.centre = depth, region.centre
        self.step = step = -(-int((window[2:] - window[:2]).max()) // _MAX_SIDE_PX)
        self.columns, self.rows = (np.arange(window[axis], window[axis + 2], step, dtype=float) for axis in (0, 1))
        z_m = depth.z_m[window[1] : window[3] : step, window[0] : window[2] : step]
        self.px_m, self.seen = float(depth.camera.matrix[0, 0] * depth.baseline_m), z_m > 0
        self.disparity = self.px_m / np.where(self.seen, z_m, np.float32(np.nan))
        away_px = cv2.distanceTransform(1 - region.drawn_in(window), cv2.DIST_C, 3)[::step, ::step]
        self.inside, self.ring = away_px < 2 * step - 1, (away_px > gap_px) & (away_px <= gap_px + region.ring_px)

    def surface_around(self) -> SmoothSurface | None:
        rows, columns = np.nonzero(self.ring & self.seen)
        if (seen_share := len(rows) / max(int(self.ring.sum()), 1)) <= _MIN_SHARE:
            return None
        chosen = np.linspace(0, len(rows) - 1, _RING_POINTS).astype(int)
        rows, columns = rows[chosen], columns[chosen]
        pixels, disparity = np.column_stack([self.columns[columns], self.rows[rows]]), self.disparity[rows, columns]
        surface = SmoothSurface.fit(pixels, disparity, degree=2)
        on_surface = np.abs(disparity - surface.at(pixels)) < OFF_SURFACE_SIGMAS * surface.scatter_px
        return surface if seen_share * on_surface.mean() > _MIN_SHARE else None


class _Heights:
    """A window's heights above a surface, in `metres`."""

    def __init__(self, window: _Window, base: SmoothSurface) -> None:
        self._window, self._on_base = window, base.over(window.columns, window.rows).clip(MATCH_SIGMA_PX)
        self._plane = base.tangent_planes(window.centre[:1], window.centre[1:], window.depth)[0, 0]
        self._level, self._camera_m = float(base.at(window.centre[None])[0]), 1 / float(np.linalg.norm(self._plane))
        # What one camera can't see lies behind, so a hidden wall joins its hollow, and a bulge's shadow the surface.
        lifted, pair = (window.disparity - self._on_base).astype(np.float32), window.depth.pair
        lifted = fill_holes(lifted.T).T if pair and pair.rectification.axis else fill_holes(lifted)
        self._lifted = cv2.medianBlur(np.ascontiguousarray(np.nan_to_num(lifted)), 5 if window.step == 1 else 3)
        self._disparity = (self._on_base + self._lifted).clip(MATCH_SIGMA_PX)
        self.metres = self._camera_m * self._lifted / self._disparity
        self.m_per_px = self._camera_m / abs(self._level)

    def is_borne_out(self, core: NDArray[np.bool_]) -> bool:
        """Whether the images prefer some pixels' depth to the surface's. On a repeating pattern it may be a ghost."""
        window = self._window
        rows, columns = np.nonzero(core & window.seen)
        pixels = np.column_stack([window.columns[columns], window.rows[rows]])
        samples = Samples(pixels, window.disparity[rows, columns].astype(float), *np.ones((2, len(rows))))
        return bool(len(rows)) and matches_better(window.depth, samples, float(np.median(self._lifted[core])))

    def shape(self, within: NDArray[np.bool_], height_m: float, rim_share: float, noise_share: float) -> Shape:
        """Each pixel is a thin pyramid from the camera: the base cuts it in an area, and the relief adds a volume."""
        window = self._window
        solid_angle = (window.step / window.depth.camera.matrix[0, 0]) ** 2
        to_base, to_shape = (solid_angle * (window.px_m / px[within]) ** 3 for px in (self._on_base, self._disparity))
        area_m2, sunk_m3 = to_base.sum() / self._camera_m, (to_shape - to_base).sum() / 3
        hidden_m3 = self._hidden_m3(within, area_m2 / len(to_base)) if sunk_m3 > 0 else 0.0
        rim = max(cv2.findContours(within.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)[:, 0]
        # The rim is good to a pixel, and half of what was filled in may not belong.
        doubt = float(np.hypot(len(rim) / window.step / len(to_base), 0.5 * np.mean(~window.seen[within])))
        return Shape(
            polygon=rim * window.step + (window.columns[0], window.rows[0]),
            height_m=height_m,
            rim_height_m=rim_share * height_m,
            share=float(within[window.inside].mean()),
            rim_level=self._level,
            lifted_px=(float(self._lifted[within].mean()), float(self._lifted[within].std())),
            area_m2=float(area_m2),
            area_sigma_m2=float(doubt * area_m2),
            volume_m3=float(abs(sunk_m3) + hidden_m3 / 2),
            volume_sigma_m3=float(np.hypot(np.hypot(doubt, noise_share) * sunk_m3, hidden_m3 / 4)),
        )

    def _hidden_m3(self, within: NDArray[np.bool_], m2_per_pixel: float) -> float:
        """The most that a hollow's near rim can hide: the wedge between the line of sight and an upright wall."""
        window, camera = self._window, self._window.depth.camera
        point = np.linalg.solve(camera.matrix, [*window.centre, 1]) * window.px_m / self._level
        away = point - self._plane * self._camera_m**2
        px_per_m = (camera.project(point + 1e-3 * away) - window.centre) / (1e-3 * np.linalg.norm(away) + 1e-12)
        if not (speed := np.linalg.norm(px_per_m)) > 0:
            return 0.0
        # The depth map blurs the drop at the rim, so read it in a strip a matching window further in.
        shift = 2 * BLEED_PX * px_per_m / speed / window.step
        once, twice = (
            cv2.warpAffine(
                within.view(np.uint8),
                np.column_stack([np.eye(2), count * shift]),
                within.shape[::-1],
                flags=cv2.INTER_NEAREST,
            )
            > 0
            for count in (1, 2)
        )
        drops_m3 = np.sum(self.metres[within & once & ~twice] ** 2) * m2_per_pixel / (2 * BLEED_PX / speed)
        return float(drops_m3 * np.linalg.norm(away) / self._camera_m / 2)

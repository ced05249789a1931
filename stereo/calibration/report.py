"""The calibration report: one HTML page, its plots drawn as inline SVG."""

from dataclasses import dataclass

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from stereo.calibration.axes import HEIGHT, WIDTH, Axes, Axis
from stereo.calibration.coverage import GRID, blind_cells, coverage_grid
from stereo.calibration.evidence import Evidence
from stereo.calibration.verdict import Verdict, depth_error_mm
from stereo.geometry.arrays import Floats

# Past these counts a plot gets no clearer, only heavier.
_MOST_DRAWN, _MOST_LISTED = 2500, 200
_LEAST_PX = 0.001
_SCATTER_RMS = 3.2
_BAR_WIDTH, _BARS_HEIGHT = 20.0, 110.0
_FARTHEST = 3.0
"""The depth error is drawn to this many times the working distance."""


@dataclass(frozen=True)
class _CameraPlots:
    rms_px: float
    unvisited: list[list[int]]
    """The row and column of each cell that no corner fell in."""
    corners: Floats
    residuals: Floats
    outliers: Floats
    view_rms_px: list[tuple[str, float]]
    sensor: Axes
    scatter: Axes
    views: Axes


@dataclass(frozen=True)
class _DepthPlot:
    axes: Axes
    curve: Floats
    """(N, 2) distances in metres, and errors in millimetres."""
    board_range_m: tuple[float, float]


def render_report(calibration: Evidence, verdict: Verdict) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    outliers = sorted(calibration.outlier_corners, key=lambda outlier: -outlier.error_px)
    return environment.get_template("report.html").render(
        calibration=calibration,
        verdict=verdict,
        plots={name: _plots(calibration, index) for index, name in enumerate(calibration.rig)},
        depth=_depth_plot(calibration, verdict),
        grid=GRID,
        relief_mm=1000 * float(np.ptp(calibration.board_points_m[:, 2])),
        outlier_count=len(outliers),
        worst_outliers=outliers[:_MOST_LISTED],
    )


def _plots(calibration: Evidence, index: int) -> _CameraPlots:
    pixels, residuals, kept = calibration.pixels[index], calibration.residuals_px[index], calibration.inliers[index]
    squared = np.where(kept, np.sum(residuals**2, axis=2), 0.0)
    camera = calibration.rig[calibration.rig.names[index]]
    drawn = np.random.default_rng(0).permutation(kept.sum())[:_MOST_DRAWN]
    rms_px = max(float(np.sqrt(squared.sum() / kept.sum())), _LEAST_PX)
    view_rms_px = [
        (calibration.observations.keys[view], float(np.sqrt(squared[view].sum() / kept[view].sum())))
        for view in np.flatnonzero(kept.any(axis=1)).tolist()
    ]
    reach_px, tallest_px = _SCATTER_RMS * rms_px, 1.1 * max(_LEAST_PX, *(rms for _, rms in view_rms_px))
    return _CameraPlots(
        rms_px=rms_px,
        unvisited=np.argwhere(~(coverage_grid(pixels[kept], camera.image_size) | blind_cells(camera))).tolist(),
        corners=pixels[kept][drawn],
        residuals=residuals[kept][drawn],
        outliers=pixels[~kept & ~np.isnan(pixels[..., 0])][:_MOST_DRAWN],
        view_rms_px=view_rms_px,
        sensor=Axes.of_image(*camera.image_size),
        scatter=Axes(*(Axis(f"Residual in {name}, px", -reach_px, reach_px, HEIGHT) for name in "xy")),
        views=Axes(
            Axis("View", 0, len(view_rms_px), max(_BAR_WIDTH * len(view_rms_px), 3 * WIDTH)),
            Axis("RMS, px", tallest_px, 0, _BARS_HEIGHT),
        ),
    )


def _depth_plot(calibration: Evidence, verdict: Verdict) -> _DepthPlot | None:
    if verdict.depth_error_mm is None:
        return None
    bundle = calibration.fit.bundle
    held_m = np.linalg.norm(bundle.rig_from_board[bundle.seen[0], :3, 3], axis=1)
    farthest_m = max(_FARTHEST * verdict.working_distance_m, float(held_m.max()))
    distances_m = np.linspace(min(held_m.min(), verdict.working_distance_m), farthest_m, 16)
    curve = np.array([(at, depth_error_mm(calibration, at, verdict.held_out_px)) for at in distances_m], float)
    curve = curve[np.isfinite(curve[:, 1])]
    tallest_mm = 1.05 * float(curve[:, 1].max(initial=1e-6))
    axes = Axes(Axis("Distance, m", 0, farthest_m, 1.5 * WIDTH), Axis("Depth error, mm", tallest_mm, 0, HEIGHT))
    return _DepthPlot(axes, curve, (float(held_m.min()), float(held_m.max())))

"""The calibration report: one HTML page, its plots drawn as inline SVG."""

from dataclasses import dataclass

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from stereo.calibration.coverage import GRID, blind_cells, coverage_grid
from stereo.calibration.evidence import Evidence
from stereo.calibration.verdict import Verdict
from stereo.geometry.arrays import Floats

# Past these counts a plot gets no clearer, only heavier.
_MOST_DRAWN, _MOST_LISTED = 2500, 200


@dataclass(frozen=True)
class _CameraPlots:
    rms_px: float
    unvisited: list[list[int]]
    """The row and column of each cell that no corner fell in."""
    corners: Floats
    residuals: Floats
    outliers: Floats
    view_rms_px: list[tuple[str, float]]


def render_report(calibration: Evidence, verdict: Verdict) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    outliers = sorted(calibration.outlier_corners, key=lambda outlier: -outlier.error_px)
    return environment.get_template("report.html").render(
        calibration=calibration,
        verdict=verdict,
        plots={name: _plots(calibration, index) for index, name in enumerate(calibration.rig)},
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
    return _CameraPlots(
        rms_px=float(np.sqrt(squared.sum() / kept.sum())),
        unvisited=np.argwhere(~(coverage_grid(pixels[kept], camera.image_size) | blind_cells(camera))).tolist(),
        corners=pixels[kept][drawn],
        residuals=residuals[kept][drawn],
        outliers=pixels[~kept & ~np.isnan(pixels[..., 0])][:_MOST_DRAWN],
        view_rms_px=[
            (calibration.observations.keys[view], float(np.sqrt(squared[view].sum() / kept[view].sum())))
            for view in np.flatnonzero(kept.any(axis=1)).tolist()
        ],
    )

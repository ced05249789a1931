"""One camera's first estimate, for any lens from telephoto to fisheye, with no guess from the user."""

from dataclasses import dataclass

import numpy as np

from stereo.calibration.start import zhang
from stereo.geometry import Camera
from stereo.geometry.arrays import Floats
from stereo.geometry.homography import fit_homographies, poses_from_homographies, row_medians

# How much the outermost corner's ray bends. At -1 it lies at right angles to the axis.
_BENDS = np.array([0.2, 0.0, -0.1, -0.2, -0.35, -0.55, -0.8, -1.1, -1.6])
_BEND_VIEWS = 8
# In half diagonals. They stand in where Zhang's method finds no camera, or is led astray by a bad view.
_STOCK_FOCALS = (0.4, 0.8, 1.6, 3.2, 6.4)
_WIDEST_PINHOLE_RAD = np.radians(70)


@dataclass(frozen=True, eq=False)
class FirstEstimate:
    """A camera under the division model: the pixel p, from the centre in half diagonals, sees K⁻¹·(p, 1 + bend·p²)."""

    image_size: tuple[int, int]
    matrix: Floats
    bend: float
    reach: float
    """The outermost corner's distance from the centre."""
    camera_from_board: Floats

    def camera(self, lens: str) -> Camera:
        """Fit a lens model's first two radial terms to the division model."""
        radii = np.linspace(0.02, 1, 20) * self.reach
        distorted = radii / self.matrix[0, 0]
        ideal = np.arctan2(distorted, 1 + self.bend * radii**2)
        if lens != "fisheye":
            distorted, ideal = distorted[ideal < _WIDEST_PINHOLE_RAD], np.tan(ideal[ideal < _WIDEST_PINHOLE_RAD])
        radial = np.linalg.lstsq(ideal[:, None] ** [3, 5], distorted - ideal)[0]
        return Camera(self.image_size, pixels_from_unit(self.image_size) @ self.matrix, lens, radial)


def pixels_from_unit(image_size: tuple[int, int]) -> Floats:
    """Give the matrix that takes half diagonals from the image's centre to pixels."""
    width, height = image_size
    radius = np.hypot(width, height) / 2
    return np.array([[radius, 0, (width - 1) / 2], [0, radius, (height - 1) / 2], [0, 0, 1]])


def first_estimate(pixels: Floats, board_xy: Floats, image_size: tuple[int, int]) -> FirstEstimate:
    """Straighten the board's rows, then apply Zhang's method to (views, N, 2) pixels."""
    to_pixels = pixels_from_unit(image_size)
    unit = (pixels - to_pixels[:2, 2]) / to_pixels[0, 0]
    radii = np.hypot(unit[..., 0], unit[..., 1])
    reach = float(np.percentile(radii[~np.isnan(radii)], 99))
    bend = _straightest_bend(unit[:_BEND_VIEWS], board_xy, _BENDS / reach**2)
    homographies, errors = fit_homographies(board_xy, _division_rays(unit, np.array(bend)))
    sound = homographies[errors <= 5 * np.median(errors)]
    solved = [zhang.camera_matrix(sound, centred=centred) for centred in (True, False)]
    plausible = [matrix for matrix in solved if matrix is not None and np.hypot(*matrix[:2, 2]) < 1]
    matrices = np.array(plausible + [np.diag([focal, focal, 1.0]) for focal in _STOCK_FOCALS])
    # A free principal point and aspect always fit a little better, so they have to fit clearly better.
    handicap = np.where(matrices[:, 0, 2] == 0, 1.0, 2.0)
    matrix = matrices[np.argmin(zhang.squareness_error(matrices, sound) * handicap)]
    poses = poses_from_homographies(np.linalg.inv(matrix) @ homographies, seen_centres(pixels, board_xy))
    return FirstEstimate(image_size, matrix, bend, reach, poses)


def seen_centres(pixels: Floats, board_xy: Floats) -> Floats:
    """Find the middle of the part of the board that each view shows."""
    seen = ~np.isnan(pixels[..., 0])
    return seen @ board_xy / seen.sum(axis=1, keepdims=True)


def _division_rays(unit: Floats, bend: Floats) -> Floats:
    x, y = unit[..., 0], unit[..., 1]
    squared = x * x + y * y
    z = 1 + bend * squared
    scale = 1 / np.sqrt(squared + z * z)
    return np.stack([x * scale, y * scale, z * scale], axis=-1)


def _straightest_bend(unit: Floats, board_xy: Floats, bends: Floats) -> float:
    """Choose the bend under which homographies land closest to the pixels."""
    bend = bends[:, None, None]
    homographies, _ = fit_homographies(board_xy, _division_rays(unit, bend).reshape(-1, len(board_xy), 3))
    mapped = homographies[..., :2] @ board_xy.T + homographies[..., 2:]
    x, y, z = np.moveaxis(mapped.reshape(len(bends), len(unit), 3, -1), 2, 0)
    scale = 2 / np.maximum(z + np.sqrt(np.abs(z * z - 4 * bend * (x * x + y * y))), 1e-9)
    squared = (x * scale - unit[..., 0]) ** 2 + (y * scale - unit[..., 1]) ** 2
    return float(bends[np.argmin(np.log(row_medians(squared) + 1e-20).sum(axis=1))])

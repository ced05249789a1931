"""Each camera's lens, fitted alone, and the choice of its model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stereo.calibration.board_shape import relief_modes
from stereo.calibration.bundle.losses import LEAST_NOISE_PX, OUTLIER_SIGMAS, forgiving, noise_px
from stereo.calibration.bundle.model import Bundle
from stereo.calibration.bundle.solver import adjust
from stereo.calibration.held_out import deal_folds, distinct_poses, held_out_errors
from stereo.calibration.start.single_camera import FirstEstimate, first_estimate, pixels_from_unit
from stereo.calibration.views import most_varied
from stereo.geometry import Camera
from stereo.geometry.arrays import Floats
from stereo.geometry.lens_models import COEFFICIENT_SLOTS, CX, CY, D1, D2, D3, FX, FY, LENS_PARAMETERS, N3, SKEW
from stereo.support.errors import InputError

_VIEWS_TO_START, _VIEWS_TO_CHOOSE = 16, 32
_FOLDS = 4
# In order of preference: a later model must predict held-out views this much better than the one that it displaces.
_PREFERENCE = ("brown", "fisheye", "rational")
_CLEARLY_BETTER = 0.98


@dataclass(frozen=True)
class LensOptions:
    lens: str = "auto"
    skew: bool = False
    fixed: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.lens not in ("auto", *COEFFICIENT_SLOTS):
            raise InputError(f"{self.lens!r} is not a lens model. Use auto, {', '.join(COEFFICIENT_SLOTS)}.")
        known = COEFFICIENT_SLOTS["rational" if self.lens == "auto" else self.lens]
        if unknown := [name for name in self.fixed if name not in known]:
            raise InputError(f"Can't fix {unknown[0]!r}: the lens's coefficients are {', '.join(known)}.")

    def free_slots(self, lens: str) -> list[int]:
        coefficients = [slot for name, slot in COEFFICIENT_SLOTS[lens].items() if name not in self.fixed]
        return [FX, FY, CX, CY, *[SKEW] * self.skew, *coefficients]


@dataclass(frozen=True, eq=False)
class LensFit:
    camera: Camera
    bundle: Bundle
    held_out_px: dict[str, float]
    """For each model that was tried against the others."""


def fit_lens(pixels: Floats, points: Floats, image_size: tuple[int, int], options: LensOptions) -> LensFit:
    """Calibrate one camera roughly, on the most varied of its (views, N, 2) pixels."""
    pixels = pixels[most_varied(pixels, _VIEWS_TO_CHOOSE if options.lens == "auto" else _VIEWS_TO_START)]
    start = first_estimate(pixels, points[:, :2], image_size)
    if options.lens != "auto":
        return _refine(start, options.lens, pixels, points, options)
    # The board may bow here, so that its misfit doesn't drown the differences between lenses.
    fits = {lens: _refine(start, lens, pixels, points, options, relief_modes(points)[0]) for lens in _PREFERENCE}
    scores = _held_out_px(fits)
    chosen = _PREFERENCE[0]
    for lens in _PREFERENCE[1:]:
        if scores[lens] + LEAST_NOISE_PX < _CLEARLY_BETTER * scores[chosen]:
            chosen = lens
    return replace(fits[chosen], held_out_px=scores)


def with_free_cameras(bundle: Bundle, cameras: Sequence[Camera], options: LensOptions) -> Bundle:
    """Free each lens, and the pose of each camera but the first.

    Weak priors keep the high-order terms tame where no corner holds them, so that the lens doesn't fold there.
    """
    free, spread = np.zeros_like(bundle.free), np.full_like(bundle.lens_spread, np.inf)
    free[1:, LENS_PARAMETERS:] = True
    for index, camera in enumerate(cameras):
        free[index, options.free_slots(camera.lens)] = True
        corner_radius = pixels_from_unit(camera.image_size)[0, 0] / camera.matrix[0, 0]
        # The third radial term seldom moves the image's corner by more than a few percent.
        spread[index, N3] = max(0.02 / corner_radius**6, 0.1)
        spread[index, [D1, D2, D3]] = 1.0
    return replace(bundle, free=free, lens_spread=spread, expected_lens=np.zeros_like(spread))


def _refine(
    start: FirstEstimate, lens: str, pixels: Floats, points: Floats, options: LensOptions, modes: Floats | None = None
) -> LensFit:
    camera = start.camera(lens)
    estimated = [name not in options.fixed for name in COEFFICIENT_SLOTS[lens]]
    camera = replace(camera, distortion=camera.distortion * estimated)
    bundle = with_free_cameras(Bundle.of([camera], pixels[None], points, start.camera_from_board), [camera], options)
    # One camera's views may say little of its principal point. The final fit does without this prior.
    to_pixels = pixels_from_unit(camera.image_size)
    bundle.expected_lens[0, [CX, CY]], bundle.lens_spread[0, [CX, CY]] = to_pixels[:2, 2], 0.05 * to_pixels[0, 0]
    if modes is not None:
        bundle = bundle.with_modes(modes)
    bundle = adjust(bundle, forgiving, tolerance=0.5 * len(pixels), max_steps=40).bundle
    return LensFit(bundle.camera(0, like=camera), bundle, {})


def _held_out_px(fits: dict[str, LensFit]) -> dict[str, float]:
    """Score every model on the same folds, with outliers capped alike."""
    closest = min(fits.values(), key=lambda fit: float(noise_px(fit.bundle.squared_errors.ravel()))).bundle
    folds = deal_folds(distinct_poses(closest), _FOLDS)
    cap = (2 * OUTLIER_SIGMAS * noise_px(closest.squared_errors.ravel())) ** 2
    seen = ~np.isnan(closest.squared_errors)
    scores = {}
    for lens, fit in fits.items():
        errors = held_out_errors(fit.bundle, forgiving, folds)
        errors[0][~within_field(fit.camera, fit.bundle, 0)] = np.inf
        scores[lens] = float(np.sqrt(np.fmin(errors, cap)[seen].mean()))
    return scores


def within_field(camera: Camera, bundle: Bundle, index: int) -> np.ndarray:
    """Tell which of the (V, N) board points lie where a camera's lens model hasn't folded."""
    poses = bundle.camera_from_board[index]
    return ~np.isnan(camera.project(bundle.points @ poses[:, :3, :3].mT + poses[:, None, :3, 3])[..., 0])

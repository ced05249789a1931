"""Each camera's lens, fitted alone, and the choice of its model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stereo.calibration.board_shape import relief_modes
from stereo.calibration.bundle.losses import LEAST_NOISE_PX, OUTLIER_SIGMAS, forgiving, noise_px
from stereo.calibration.bundle.model import Bundle
from stereo.calibration.bundle.solver import Adjustment, adjust
from stereo.calibration.folding import folds_in_image, unfolded
from stereo.calibration.held_out import deal_folds, distinct_poses, linear_held_out_errors
from stereo.calibration.start.single_camera import FirstEstimate, first_estimate, pixels_from_unit
from stereo.calibration.views import most_varied
from stereo.geometry import Camera
from stereo.geometry.arrays import Floats
from stereo.geometry.lens_models import COEFFICIENT_SLOTS, CX, CY, D1, D2, D3, FX, FY, LENS_PARAMETERS, N3, N4, SKEW
from stereo.support.errors import InputError

_VIEWS_TO_START, _VIEWS_TO_CHOOSE = 16, 32
_FOLDS = 4
_HIGHER_TERMS = [N4, D1, D2, D3]
_SLIGHT_DAMPING = 1e-10
"""Enough to tell apart terms that do nearly the same."""
# In order of preference: a model is passed over only if another predicts held-out views this much better.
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
    adjustment: Adjustment
    held_out_px: dict[str, float]
    """For each model that was tried against the others."""


def fit_lens(pixels: Floats, points: Floats, image_size: tuple[int, int], options: LensOptions) -> LensFit:
    """Calibrate one camera roughly, on the most varied of its (views, N, 2) pixels."""
    varied = most_varied(pixels, _VIEWS_TO_START)
    start = first_estimate(pixels[varied], points[:, :2], image_size)
    if options.lens != "auto":
        return _fit_from(start, options.lens, pixels[varied], points, options)
    # The board may bow here, so that its misfit doesn't drown the differences between lenses.
    modes = relief_modes(points)[0]
    brown = _fit_from(start, "brown", pixels[varied], points, options, modes)
    if _leaves_nothing_to_gain(brown) and not _must_fold(brown):
        return brown
    if len(pixels) > len(varied):
        varied = most_varied(pixels, _VIEWS_TO_CHOOSE)
        start = first_estimate(pixels[varied], points[:, :2], image_size)
        brown = _fit_from(start, "brown", pixels[varied], points, options, modes)
    fits = {
        "brown": brown,
        "fisheye": _fit_from(start, "fisheye", pixels[varied], points, options, modes),
        # A rational lens is a Brown one with three more terms, so it starts where that ended.
        "rational": _refine(replace(brown.camera, lens="rational"), brown.adjustment.bundle, options),
    }
    scores = _held_out_px(fits)
    return replace(fits[_choose(fits, scores)], held_out_px=scores)


def _leaves_nothing_to_gain(brown: LensFit) -> bool:
    """Tell whether the other models' radial terms, all set free at once, would still fit hardly any better."""
    bundle, weights = brown.adjustment.bundle, brown.adjustment.weights.values
    free, spread = bundle.free.copy(), bundle.lens_spread.copy()
    free[0, _HIGHER_TERMS], spread[0, _HIGHER_TERMS] = True, np.inf
    gain = replace(bundle, free=free, lens_spread=spread).linearised(weights).step(_SLIGHT_DAMPING).gain
    # Costs are squares, so this is half of the lead that another model would need.
    return gain < (1 - _CLEARLY_BETTER) * bundle.cost(weights)


def _fit_from(
    start: FirstEstimate, lens: str, pixels: Floats, points: Floats, options: LensOptions, modes: Floats | None = None
) -> LensFit:
    camera = _with_fixed_at_zero(start.camera(lens), options)
    bundle = Bundle.of([camera], pixels[None], points, start.camera_from_board)
    return _refine(camera, bundle if modes is None else bundle.with_modes(modes), options)


def _choose(fits: dict[str, LensFit], scores: dict[str, float]) -> str:
    """Take the simplest of the lenses that predict about as well as the best, and of those one that doesn't fold."""
    alike = [lens for lens in _PREFERENCE if _CLEARLY_BETTER * scores[lens] <= min(scores.values()) + LEAST_NOISE_PX]
    # Where a rational lens has a pole changes from one fit to the next, so this one says nothing of the last.
    return next((lens for lens in alike if lens != "rational" and not _must_fold(fits[lens])), alike[0])


def _must_fold(fit: LensFit) -> bool:
    if not folds_in_image(fit.camera):
        return False
    return folds_in_image(unfolded(fit.adjustment, forgiving, [fit.camera]).bundle.camera(0, like=fit.camera))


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


def _with_fixed_at_zero(camera: Camera, options: LensOptions) -> Camera:
    estimated = [name not in options.fixed for name in COEFFICIENT_SLOTS[camera.lens]]
    return camera if all(estimated) else replace(camera, distortion=camera.distortion * estimated)


def _refine(camera: Camera, bundle: Bundle, options: LensOptions) -> LensFit:
    bundle = with_free_cameras(bundle, [camera], options)
    # One camera's views may say little of its principal point. The final fit does without this prior.
    to_pixels = pixels_from_unit(camera.image_size)
    bundle.expected_lens[0, [CX, CY]], bundle.lens_spread[0, [CX, CY]] = to_pixels[:2, 2], 0.05 * to_pixels[0, 0]
    fit = adjust(bundle, forgiving, tolerance=0.5 * len(bundle.rig_from_board), max_steps=40)
    return LensFit(fit.bundle.camera(0, like=camera), fit, {})


def _held_out_px(fits: dict[str, LensFit]) -> dict[str, float]:
    """Score every model on the same folds, with outliers capped alike."""
    noises = {
        fit.adjustment.bundle: float(noise_px(fit.adjustment.bundle.squared_errors.ravel())) for fit in fits.values()
    }
    closest = min(noises, key=noises.__getitem__)
    folds = deal_folds(distinct_poses(closest), _FOLDS)
    cap = (2 * OUTLIER_SIGMAS * noises[closest]) ** 2
    seen = ~np.isnan(closest.squared_errors)
    scores = {}
    for lens, fit in fits.items():
        errors = linear_held_out_errors(fit.adjustment, folds)
        errors[0][~within_field(fit.camera, fit.adjustment.bundle, 0)] = np.inf
        scores[lens] = float(np.sqrt(np.fmin(errors, cap)[seen].mean()))
    return scores


def within_field(camera: Camera, bundle: Bundle, index: int) -> np.ndarray:
    """Tell which of the (V, N) board points lie where a camera's lens model hasn't folded."""
    poses = bundle.camera_from_board[index]
    return ~np.isnan(camera.project(bundle.points @ poses[:, :3, :3].mT + poses[:, None, :3, 3])[..., 0])

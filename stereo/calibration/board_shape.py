"""How a real board departs from its drawing, and how much of that the views can tell."""

from itertools import product

import numpy as np

from stereo.calibration.bundle.losses import Weights
from stereo.calibration.bundle.model import Bundle
from stereo.calibration.bundle.normal_equations import invert
from stereo.geometry.arrays import Floats

# What is usual, as shares of the board's width: RMS relief for each degree of polynomial, and a printer's stretch.
_USUAL_RELIEF = {2: 3e-3, 3: 1e-3, 4: 5e-4}
_USUAL_STRETCH = 2e-3
# A family of modes is kept if it lowers the cost by this much a mode. Noise alone lowers it by 1.
_GAIN_PER_MODE = 5.0


def relief_modes(points: Floats) -> list[Floats]:
    """Give (N, 3, K) modes for each degree of relief: bow and twist, then waves. None of them tilts the board."""
    width = float(np.ptp(points, axis=0).max())
    x, y = points[:, :2].T / width
    basis = np.linalg.qr(np.column_stack([np.ones_like(x), x, y]))[0]
    families = []
    for degree, usual in _USUAL_RELIEF.items():
        terms = np.column_stack([x**power * y ** (degree - power) for power in range(degree + 1)])
        directions, strengths, _ = np.linalg.svd(terms - basis @ (basis.T @ terms), full_matrices=False)
        # A board of three rows, say, has no cubic across them.
        heights = directions[:, strengths > 1e-9]
        basis = np.hstack([basis, heights])
        families.append(heights[:, None] * np.array([0, 0, usual * width * np.sqrt(len(points))])[:, None])
    return families


def stretch_modes(points: Floats) -> Floats:
    """Give (N, 3, 2) modes for a print's aspect and shear. They keep its area, which sets the rig's scale."""
    return _USUAL_STRETCH * np.stack([points * [1, -1, 0], points[:, [1, 0, 2]]], axis=2)


def supported_modes(flat: Bundle, weights: Weights) -> Floats:
    """Choose the modes that the views give evidence for, from one linearisation about the flat board."""
    points = flat.ideal_points
    families = [stretch_modes(points), *relief_modes(points)]
    modes = np.concatenate(families, axis=2)
    family_of = np.repeat(np.arange(len(families)), [family.shape[2] for family in families])
    equations = flat.with_modes(modes).linearised(weights.values)
    reduced = equations.reduced_by_fold()[0] + equations.prior
    split = len(reduced) - len(family_of) - 1
    marginal = (
        reduced[split:, split:] - reduced[split:, :split] @ invert(reduced[:split, :split]) @ reduced[:split, split:]
    )

    def evidence(kept: np.ndarray) -> float:
        gradient = marginal[:-1, -1][kept]
        return gradient @ invert(marginal[:-1, :-1][np.ix_(kept, kept)]) @ gradient - _GAIN_PER_MODE * kept.sum()

    choices = [
        np.where(family_of == 0, stretched, family_of <= degrees)
        for degrees, stretched in product(range(len(families)), (False, True))
    ]
    return modes[..., max(choices, key=evidence)]

"""How far a fitted bundle may lie from the truth."""

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.bundle.normal_equations import invert
from stereo.calibration.bundle.solver import Adjustment
from stereo.geometry.arrays import Floats


def camera_covariance(fit: Adjustment, folds: NDArray[np.intp]) -> Floats:
    """Give the covariance of all the cameras' parameters, laid out as `Rig.covariance`.

    The textbook figure assumes that corners err independently. In photos a whole view errs together, through motion
    or a flexing board, so the figure grows by as much as the `folds` of views disagree beyond that.
    """
    bundle, trust = fit.bundle, fit.weights.trust
    equations = bundle.linearised(fit.weights.values, folds)
    by_fold = equations.reduced_by_fold()
    information = (by_fold.sum(axis=0) + equations.prior)[:-1, :-1]
    covariance = invert(information)

    unknowns = len(information) + 6 * bundle.seen.any(axis=0).sum()
    pull = np.sum(trust * fit.weights.values * bundle.squared_errors, where=trust > 0)
    independent = pull / max(2 * trust.sum() - unknowns, 1.0)

    # With independent errors, the folds' pulls against the rest add up to the number of parameters that they fix.
    fold_information, gradients = by_fold[:, :-1, :-1], by_fold[:, :-1, -1]
    disagreement = np.einsum("fi,fij,fj", gradients, invert(information - fold_information), gradients)
    correlated = disagreement / np.sum(covariance * fold_information.sum(axis=0))

    # Under Tukey's loss a corner's pull grows more slowly than its weight says.
    softness = trust.sum() / np.sum(3 * trust - 2 * np.sqrt(trust))

    free = np.flatnonzero(bundle.free)
    whole = np.zeros((bundle.free.size, bundle.free.size))
    whole[np.ix_(free, free)] = covariance[: len(free), : len(free)] * max(independent, correlated) * softness**2
    return (whole + whole.T) / 2

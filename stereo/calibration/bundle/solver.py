"""Levenberg-Marquardt, with the weights judged anew at each step."""

from dataclasses import dataclass

from stereo.calibration.bundle.losses import Loss, Weights
from stereo.calibration.bundle.model import Bundle
from stereo.geometry.lens_models import FX, FY

_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-8, 1e-11, 1e4


@dataclass(frozen=True, eq=False)
class Adjustment:
    bundle: Bundle
    weights: Weights
    steps: int
    converged: bool


def adjust(bundle: Bundle, loss: Loss, *, tolerance: float = 0.05, max_steps: int = 100) -> Adjustment:
    """Fit everything that is free in a bundle.

    Args:
        tolerance: Stop after a step that gains less than this. Costs are in units of the noise's variance, so a gain
            of 1 moves the parameters by about one standard deviation, all together.
    """
    damping = _FIRST_DAMPING
    for steps in range(1, max_steps + 1):
        weights = loss(bundle.squared_errors).values
        equations, cost = bundle.linearised(weights), bundle.cost(weights)
        while True:
            step = equations.step(damping)
            moved = bundle.moved(step)
            if moved.cost(weights) <= cost and (moved.intrinsics[:, [FX, FY]] > 0).all():
                bundle, damping = moved, max(damping / 10, _LEAST_DAMPING)
                break
            if abs(step.gain) < tolerance or damping > _MOST_DAMPING:
                break
            damping = max(damping * 30, _FIRST_DAMPING)
        converged = abs(step.gain) < tolerance
        if converged or damping > _MOST_DAMPING:
            return Adjustment(bundle, loss(bundle.squared_errors), steps, converged)
    # Weights that are judged anew can rock to and fro for ever, by far less than a standard deviation.
    return Adjustment(bundle, loss(bundle.squared_errors), max_steps, converged=abs(step.gain) < 1)

"""The linearised problem, and its solution by the Schur complement."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.bundle.kernels import eliminate_poses
from stereo.geometry.arrays import Floats


@dataclass(frozen=True, eq=False)
class Step:
    """A move of the G shared parameters and of each view's pose, and the fall in cost that it promises."""

    shared: Floats
    views: Floats
    gain: float


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """JᵀWJ in blocks. The gradient rides along as a last shared column.

    A view's pose meets only itself and the shared parameters, so eliminating the poses takes time linear in the views.
    """

    own: Floats
    """(views, 6, 6)"""
    coupling: Floats
    """(views, 6, G + 1)"""
    shared: Floats
    """(folds, G + 1, G + 1), summed over each fold's views."""
    prior: Floats
    """(G + 1, G + 1)"""
    folds: NDArray[np.intp]
    """(views,)"""

    def step(self, damping: float) -> Step:
        eliminated = self._eliminated(damping)
        whole = self.shared.sum(axis=0) + self.prior
        through_poses = _summed_products(self.coupling, eliminated)
        reduced = whole - through_poses + np.diag(damping * np.diag(whole))
        shared = -invert(reduced[:-1, :-1]) @ reduced[:-1, -1]
        gain = through_poses[-1, -1] - shared @ reduced[:-1, -1]
        return Step(shared, -eliminated @ np.append(shared, 1.0), float(gain))

    def reduced_by_fold(self) -> Floats:
        """Give what each fold's views say of the shared parameters, their poses eliminated: (folds, G + 1, G + 1)."""
        eliminated = self._eliminated(0.0)
        members = [self.folds == fold for fold in range(len(self.shared))]
        return self.shared - [_summed_products(self.coupling[views], eliminated[views]) for views in members]

    def followed_by_poses(self, shared: Floats) -> Floats:
        """Give the (views, 6) steps that best suit a (G,) step of the shared parameters, or (views, G) steps."""
        eliminated = self._eliminated(0.0)
        return -(eliminated[..., :-1] @ shared[..., None])[..., 0] - eliminated[..., -1]

    def _eliminated(self, damping: float) -> Floats:
        return eliminate_poses(self.own, self.coupling, damping)


def _summed_products(first: Floats, second: Floats) -> Floats:
    return first.reshape(-1, first.shape[2]).T @ second.reshape(-1, second.shape[2])


def invert(information: Floats) -> Floats:
    """Invert (..., G, G) matrices whose parameters differ widely in scale, and may not all be determined."""
    scale = 1 / np.sqrt(np.abs(np.diagonal(information, axis1=-2, axis2=-1)) + 1e-100)
    scales = scale[..., None] * scale[..., None, :]
    return np.linalg.inv(information * scales + 1e-13 * np.eye(information.shape[-1])) * scales

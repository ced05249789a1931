"""The lens models, and the one vector that holds any of them for the kernels in lens.py."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.polynomial import polynomial

from stereo.geometry.arrays import Floats

FX, FY, CX, CY, SKEW, N1, N2, N3, N4, D1, D2, D3, P1, P2, EQUIDISTANT, FIELD = range(16)
LENS_PARAMETERS = 14
"""The slots that a calibration can estimate. The last two say which ideal plane is used, and how much of it."""

COEFFICIENT_SLOTS: Mapping[str, Mapping[str, int]] = {
    "brown": {"k1": N1, "k2": N2, "p1": P1, "p2": P2, "k3": N3},
    "rational": {"k1": N1, "k2": N2, "p1": P1, "p2": P2, "k3": N3, "k4": D1, "k5": D2, "k6": D3},
    "fisheye": {"k1": N1, "k2": N2, "k3": N3, "k4": N4},
}
"""Each lens's distortion coefficients, with OpenCV's names and order."""
_NEGLIGIBLE = 1e-14


def pack_intrinsics(matrix: Floats, lens: str, distortion: Floats) -> Floats:
    intrinsics = np.zeros(FIELD + 1)
    intrinsics[[FX, FY, CX, CY, SKEW]] = matrix[[0, 1, 0, 1, 0], [0, 1, 2, 2, 1]]
    intrinsics[list(COEFFICIENT_SLOTS[lens].values())] = distortion
    intrinsics[EQUIDISTANT] = lens == "fisheye"
    intrinsics[FIELD] = field_limit(intrinsics)
    return intrinsics


def unpack_intrinsics(intrinsics: Floats, lens: str) -> tuple[Floats, Floats]:
    """Give the camera matrix and the distortion coefficients."""
    fx, fy, cx, cy, skew = intrinsics[[FX, FY, CX, CY, SKEW]]
    return np.array([[fx, skew, cx], [0, fy, cy], [0, 0, 1]]), intrinsics[list(COEFFICIENT_SLOTS[lens].values())]


def field_limit(intrinsics: Floats) -> float:
    """Find the squared radius on the ideal plane at which radial distortion first folds back or has a pole."""
    numerator, denominator = np.append(1.0, intrinsics[N1 : N4 + 1]), np.append(1.0, intrinsics[D1 : D3 + 1])
    # The numerator of d/dr [r·N(r²) / D(r²)].
    slope = np.convolve(numerator * [1, 3, 5, 7, 9], denominator) - np.convolve(numerator, denominator * [0, 2, 4, 6])
    folds = [*_positive_roots(slope), *_positive_roots(denominator)]
    return min([*folds, math.pi**2 if intrinsics[EQUIDISTANT] else math.inf])


def _positive_roots(terms: Floats) -> list[float]:
    """Of a polynomial whose first term, the constant, is 1."""
    if terms.min() >= -_NEGLIGIBLE:
        return []
    roots = polynomial.polyroots(terms[: np.flatnonzero(np.abs(terms) > _NEGLIGIBLE)[-1] + 1])
    return [root.real for root in roots.tolist() if root.imag == 0 and root.real > 0]

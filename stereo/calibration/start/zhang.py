"""Zhang's method: a camera matrix from the homographies of a plane (IEEE TPAMI 22(11), 2000)."""

import numpy as np

from stereo.geometry.arrays import Floats


def camera_matrix(homographies: Floats, *, centred: bool = False) -> Floats | None:
    """Find the matrix K, without skew, that makes the board's axes square and equal in every K⁻¹·H.

    Args:
        homographies: (views, 3, 3), onto coordinates of about unit size.
        centred: Assume square pixels and a principal point at the origin, which needs only one tilted view.

    Returns:
        None if no real camera fits, as when the views are not tilted.
    """
    axes = homographies[..., :2] / np.linalg.norm(homographies[:, :2, :2], axis=(1, 2), keepdims=True)
    # Each circular point lies on the conic K⁻ᵀ·K⁻¹: its real and imaginary parts are Zhang's two constraints.
    x, y, w = (axes @ [1, 1j]).T
    terms = np.column_stack([x * x + y * y, w * w] if centred else [x * x, y * y, 2 * x * w, 2 * y * w, w * w])
    rows = np.vstack([terms.real, terms.imag])
    rest = np.linalg.lstsq(rows[:, 1:], -rows[:, 0])[0]
    yy, xw, yw, ww = (1.0, 0.0, 0.0, rest[0]) if centred else rest
    if yy <= 0 or (fx_squared := ww - xw**2 - yw**2 / yy) <= 0:
        return None
    return np.array([[np.sqrt(fx_squared), 0, -xw], [0, np.sqrt(fx_squared / yy), -yw / yy], [0, 0, 1]])


def squareness_error(matrices: Floats, homographies: Floats) -> Floats:
    """Tell for each of (M, 3, 3) camera matrices how far from square it leaves the board, on average: 0 to 1."""
    circular = np.linalg.inv(matrices)[:, None] @ (homographies[..., :2] @ [[1], [1j]])
    return np.mean(np.abs(np.sum(circular**2, axis=(2, 3))) / np.sum(np.abs(circular) ** 2, axis=(2, 3)), axis=1)

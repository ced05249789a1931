"""How noisy an image is."""

import numpy as np

from stereo.calibration.boards.finder.pyramid import Grey


def noise_level(grey: Grey) -> float:
    """Give the median difference between neighbouring pixels, which is about the noise's standard deviation."""
    stride = max(round(grey.size**0.5 / 40), 1)
    return float(np.median(np.abs(grey[::stride, 1::stride].astype(np.int16) - grey[::stride, :-1:stride])))

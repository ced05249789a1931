import numpy as np

import stereo


def test_a_generator_may_refill_one_array():
    board = stereo.Chessboard((5, 4), 0.03)
    pattern = board.pattern(1000).image
    images = [np.pad(pattern, ((20, 20), (shift, 100 - shift)), constant_values=255) for shift in range(10, 90, 10)]

    def refilled():
        array = np.empty_like(images[0])
        for image in images:
            array[:] = image
            yield {"camera": array}

    left_edges = stereo.find_corners(refilled(), board).pixels["camera"][..., 0].min(axis=1)
    np.testing.assert_allclose(np.diff(left_edges), 10, atol=0.05)

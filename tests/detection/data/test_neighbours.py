import numpy as np
import pytest

from detection.data.neighbours import compare_likely


def unit(thumbnails):
    return (thumbnails / np.linalg.norm(thumbnails, axis=(1, 2), keepdims=True)).astype(np.float32)


@pytest.mark.parametrize(("shared", "noise"), [(0, 0.31), (3, 0.1)], ids=["barely alike", "one fixed view"])
def test_every_planted_twin_is_met_in_any_orientation(shared, noise):
    random = np.random.default_rng(1)
    originals = unit(random.normal(size=(1500, 24, 24)) + shared * random.normal(size=(24, 24)))
    twins = unit(originals[:200] + noise * unit(random.normal(size=(200, 24, 24))))
    truth = (twins * originals[:200]).sum(axis=(1, 2))
    twins = np.array([np.rot90(twin.T if index % 8 < 4 else twin, index) for index, twin in enumerate(twins)])
    best = np.zeros((200, 1500), np.float32)
    for rows, columns, correlations in compare_likely(twins, originals):
        best[np.ix_(rows, columns)] = np.maximum(best[np.ix_(rows, columns)], correlations)
    assert best.diagonal() == pytest.approx(truth, abs=1e-5)


def test_the_work_for_each_thumbnail_is_bounded_even_if_all_are_equal():
    def work(count):
        thumbnails = unit(np.ones((count, 4, 4)))
        return sum(each.correlations.size for each in compare_likely(thumbnails, thumbnails))

    assert work(3000) <= 10 * work(300)

import itertools
import time

import pytest

from stereo.support.threads import DEFAULT_THREADS, in_threads


def test_results_keep_their_order_and_an_endless_source_is_barely_read_ahead():
    source = itertools.count()
    results = in_threads(lambda n: time.sleep(0.002 * (n % 2 == 0)) or n, source)
    assert list(itertools.islice(results, 10)) == list(range(10))
    assert next(source) == 10 + DEFAULT_THREADS


def test_an_error_comes_after_the_results_before_it():
    results = in_threads(lambda n: 1 / n, [1, 0, 2])
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)

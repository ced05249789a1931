"""Work that releases the interpreter's lock, such as decoding and encoding images, spread over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT_THREADS = min(os.cpu_count() or 1, 4)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield each item's result, in order. Unlike `Executor.map`, this reads only a few items ahead."""
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(DEFAULT_THREADS) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > DEFAULT_THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

"""Run the stages of a job side by side, each on its own thread, with results in order."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

_STOP_WAIT_S = 2.0


class Newest(Generic[Item]):
    """Reads a live source without pause, and gives only the newest item at each step."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.dropped = 0
        self._items = items
        self._waiting: list[Item] = []
        self._changed = threading.Condition()
        self._ended = False
        self._error: Exception | None = None
        self._reader = threading.Thread(target=self._read, name="capture", daemon=True)

    def _read(self) -> None:
        try:
            for item in self._items:
                with self._changed:
                    if self._ended:
                        return
                    self.dropped += len(self._waiting)
                    self._waiting[:] = [item]
                    self._changed.notify()
        except Exception as error:
            self._error = error
        finally:
            self._end()

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify()

    def __iter__(self) -> Iterator[Item]:
        self._reader.start()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._ended)
                if not self._waiting:
                    break
                item = self._waiting.pop()
            yield item
        if self._error is not None:
            raise self._error

    def close(self) -> None:
        self._end()
        if self._reader.is_alive():
            self._reader.join(_STOP_WAIT_S)


def overlapped(items: Iterable[Any], stages: Sequence[Callable[[Any], Any]]) -> Generator[Any, None, None]:
    """Pass each item through every stage. A stage sees one item at a time, in order.

    An item is read only when there is room for it, so memory stays flat and live items stay fresh. An error, of the
    source or of a stage, is raised after the results before it.
    """
    pools = [ThreadPoolExecutor(1, thread_name_prefix="inspect") for _ in stages]
    results: queue.SimpleQueue[Future[Any] | Exception | None] = queue.SimpleQueue()
    room, stopped = threading.Semaphore(len(stages)), threading.Event()

    def feed() -> None:
        try:
            for item in items:
                step = pools[0].submit(stages[0], item)
                for pool, stage in zip(pools[1:], stages[1:], strict=True):
                    step = pool.submit(_after, step, stage)
                results.put(step)
                room.acquire()
                if stopped.is_set():
                    break
        except Exception as error:
            results.put(error)
        finally:
            results.put(None)

    threading.Thread(target=feed, name="feed", daemon=True).start()
    try:
        while (result := _next(results)) is not None:
            if isinstance(result, Exception):
                raise result
            yield result.result()
            room.release()
    finally:
        stopped.set()
        room.release()
        for pool in pools:
            pool.shutdown(cancel_futures=True)


def _after(step: Future[Any], stage: Callable[[Any], Any]) -> Any:
    return stage(step.result())


def _next(results: queue.SimpleQueue[Item]) -> Item:
    while True:
        try:
            return results.get(timeout=0.5)  # On Windows, Ctrl-C can't break an endless wait.
        except queue.Empty:
            continue

"""Drawing batches in other processes, without ever waiting for one that won't come."""

import gc
import logging
import sys
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import cv2
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torch.utils.data._utils import signal_handling

from detection.training.assigner import Targets

logger = logging.getLogger(__name__)

Batch = tuple[Tensor, Targets]
PATIENCE_S = 120.0


def _shared(batch: Batch) -> Batch:
    """Left to the queue's own thread, a lack of shared memory would drop the batch and tell nobody."""
    for tensor in (batch[0], *batch[1]):
        if tensor is not None:
            tensor.share_memory_()
    return batch


@contextmanager
def _ready_to_fork() -> Iterator[None]:
    threads, collects = cv2.getNumThreads(), gc.isenabled()
    cv2.setNumThreads(1)  # A forked process inherits the locks of OpenCV's threads, but not the threads.
    gc.disable()  # Until each process has called `_disown_inherited`.
    try:
        yield
    finally:
        cv2.setNumThreads(threads)
        if collects:
            gc.enable()


def _disown_inherited(_: int) -> None:
    """Collecting the program's objects here would copy their memory, and close its cameras or delete its files."""
    gc.freeze()
    gc.enable()


def _start(batches: Dataset[Batch], steps: range, workers: int) -> Iterator[Batch]:
    with _ready_to_fork(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This DataLoader will create")
        loader = DataLoader(
            batches,
            None,
            sampler=steps,
            num_workers=workers,
            collate_fn=_shared,  # type: ignore[arg-type]
            timeout=PATIENCE_S,
            worker_init_fn=_disown_inherited,
            # Only forked processes share the cache of images. Others would each be sent a copy.
            multiprocessing_context="fork" if sys.platform == "linux" else None,
        )
        drawn: Any = iter(loader)
    # PyTorch would raise a process's death from a signal handler, in the midst of a step. `feed` can catch a timeout.
    signal_handling._remove_worker_pids(id(drawn))
    drawn._worker_pids_set = False
    return drawn


def feed(batches: Dataset[Batch], steps: range, workers: int) -> Generator[Batch, None, None]:
    """The batches of these steps. If the processes fail, this one goes on with the very same batches."""
    done, failure = 0, None
    try:
        for batch in _start(batches, steps, workers) if workers else ():
            yield batch
            done += 1
    except Exception as error:
        failure = str(error).strip().splitlines()[-1:] or [repr(error)]
    for step in steps[done:]:
        batch = batches[step]  # A fault of the data is raised here, in its own words.
        if failure:
            logger.warning(
                f"The loader processes failed ({failure.pop()}), so training goes on without them, more slowly. "
                "They need room in /dev/shm: give Docker --shm-size 2g, or use fewer with --workers."
            )
        yield batch

"""Run by test_feeding.py, in a process of its own."""

import gc
import multiprocessing
import os
import signal
import sys
import time

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from detection import train
from detection.models import load_model
from detection.training import feeding
from detection.training.assigner import Targets
from stereo.support.errors import InputError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only there are the processes forked.")


def test_eight_processes_forked_from_busy_threads_train_the_same_weights(squares, tiny, tmp_path, caplog):
    threads = cv2.getNumThreads()
    cv2.setNumThreads(4)
    try:
        cv2.resize(np.zeros((1000, 1000), np.uint8), (1500, 1500))
        for workers in (0, 8):
            train(squares, tmp_path / str(workers), epochs=3, workers=workers, **tiny)
        assert cv2.getNumThreads() == 4
    finally:
        cv2.setNumThreads(threads)
    assert_close(*(load_model(tmp_path / name)[0].state_dict() for name in "08"), atol=0, rtol=0)
    assert "loader processes" not in caplog.text
    assert not multiprocessing.active_children()


class Numbered:
    def __init__(self, fault, everywhere=False):
        self.fault, self.spared = fault, None if everywhere else os.getpid()

    def __getitem__(self, step):
        if step == 5 and os.getpid() != self.spared:
            self.fault()
        return torch.full((2**16,), step), Targets(*[torch.zeros(1)] * 4)


def run_out_of_shared_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


@pytest.mark.parametrize(("fault", "patience_s"), [(run_out_of_shared_memory, 120), (lambda: time.sleep(1.5), 0.5)])
def test_batches_come_in_order_when_the_processes_fail(fault, patience_s, monkeypatch, caplog):
    monkeypatch.setattr(feeding, "PATIENCE_S", patience_s)
    assert [int(pixels[0]) for pixels, _ in feeding.feed(Numbered(fault), range(2, 9), 2)] == [*range(2, 9)]
    assert caplog.text.count("loader processes failed") == 1
    assert ("timed out" in caplog.text) == (patience_s < 1)


def test_a_process_that_is_killed_during_a_step_does_not_end_the_run(monkeypatch, caplog):
    monkeypatch.setattr(feeding, "PATIENCE_S", 0.5)

    def die():
        time.sleep(0.05)
        signal.raise_signal(signal.SIGKILL)

    steps = []
    for pixels, _ in feeding.feed(Numbered(die), range(9), 2):
        time.sleep(0.1)
        steps.append(int(pixels[0]))
    assert steps == [*range(9)]
    assert caplog.text.count("loader processes failed") == 1


def test_the_processes_never_finalise_what_belongs_to_the_program(tmp_path):
    class Owner:
        def __init__(self):
            self.cycle, self.pid = self, os.getpid()

        def __del__(self):
            if os.getpid() != self.pid:
                (tmp_path / "finalised").touch()

    owner = Owner()
    gc.collect()  # Now old, it waits for the next full collection.
    del owner
    assert len(list(feeding.feed(Numbered(gc.collect), range(9), 2))) == 9
    assert not (tmp_path / "finalised").exists()
    assert gc.isenabled()


def test_a_fault_of_the_data_is_told_in_its_own_words(caplog):
    def damaged():
        raise InputError("a.png is damaged.")

    with pytest.raises(InputError, match=r"^a\.png is damaged\.$"):
        list(feeding.feed(Numbered(damaged, everywhere=True), range(9), 2))
    assert not caplog.text

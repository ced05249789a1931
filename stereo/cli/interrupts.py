"""Ending early without losing work or leaving drafts."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

log = logging.getLogger(__name__)

Item = TypeVar("Item")


@contextmanager
def terminating_like_ctrl_c() -> Iterator[None]:
    """Treat SIGTERM, as from a service manager or `timeout`, like Ctrl-C. Left alone, it skips all cleaning up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def terminate(number: int, frame: FrameType | None) -> None:
        # A shell's background jobs ignore SIGINT, so raising that signal would not do.
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(number, frame)

    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def until_interrupted(items: Iterator[Item]) -> Iterator[Item]:
    """End at Ctrl-C: at once while waiting for an item, or else when the reader comes back. A second one aborts."""
    if threading.current_thread() is not threading.main_thread():
        yield from items
        return
    waiting, interrupted = True, False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        signal.signal(signal.SIGINT, before)
        interrupted = True
        if waiting:
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        for item in items:
            waiting = False
            yield item
            waiting = True
            if interrupted:
                return
    except KeyboardInterrupt:
        log.info("Stopped reading the cameras.")
    finally:
        # A reader that is left unfinished ends whenever it is collected, when the handler may be another's.
        if signal.getsignal(signal.SIGINT) is interrupt:
            signal.signal(signal.SIGINT, before)

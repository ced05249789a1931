"""Let Ctrl-C end a live stream without losing the work done on it."""

import logging
import signal
import threading
from collections.abc import Iterator
from typing import TypeVar

log = logging.getLogger(__name__)

Item = TypeVar("Item")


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
        signal.signal(signal.SIGINT, before)

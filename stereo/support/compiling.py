"""How the kernels are compiled: once, into Numba's cache, and with a word to whoever is waiting."""

import logging
from typing import Any

from numba import njit
from numba.core import event

__all__ = ["inlined", "kernel", "njit"]

logger = logging.getLogger(__name__)

_ONLY_FOR_KERNELS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

kernel = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(forceinline=True, error_model="numpy", **_ONLY_FOR_KERNELS)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, started: event.Event) -> None:
        module = str(started.data["dispatcher"].py_func.__module__)
        if not self.announced and module.startswith(("stereo.", "detection.")):
            self.announced = True
            # At this level it also shows in a program that has not set up logging.
            logger.warning("Compiling for this processor. It takes some seconds, once.", extra={"is_notice": True})

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())

"""How the kernels are compiled: once, into Numba's cache, and with a word to whoever is waiting."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

from stereo.support.errors import NOTICES

_ONLY_FOR_KERNELS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _QuickCache(caching.FunctionCache):
    """Numba's cache, without first loading all that compiling needs, which is a quarter of a short command's time."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def njit(*, cache: bool = False, **options: Any) -> Callable[[Callable], Any]:
    """`numba.njit`, with a cache that opens sooner."""

    def decorate(function: Callable) -> Any:
        dispatcher: Any = numba.njit(**options)(function)
        if cache:
            dispatcher._cache = _QuickCache(function)
        return dispatcher

    return decorate


kernel = njit(cache=True, nogil=True, error_model="numpy")
"""Rounds as NumPy does, so its result is the same on every processor."""
fused_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
"""May round a product and a sum as one."""
fast_math_kernel = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz", "afn"}
)
"""Takes every liberty with rounding, but keeps NaN and infinity."""
inlined = njit(forceinline=True, error_model="numpy", **_ONLY_FOR_KERNELS)
"""A part of a `kernel`."""
fused_inlined = njit(cache=True, forceinline=True, error_model="numpy", fastmath={"contract"})
"""A part of a `fused_kernel`."""


class _Announcer(event.Listener):
    announced = False

    def on_start(self, started: event.Event) -> None:
        module = str(started.data["dispatcher"].py_func.__module__)
        if not self.announced and module.startswith(("stereo.", "detection.")):
            self.announced = True
            NOTICES.warning("Compiling for this processor. It takes some seconds, once.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())

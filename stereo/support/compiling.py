"""How the kernels are compiled: once, into Numba's cache, and with a word to whoever is waiting."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import caching, cgutils, event
from numba.core.runtime import rtsys
from numba.np import arrayobj

from stereo.support.errors import NOTICES

_ONLY_FOR_KERNELS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_LIBERTIES = {"reassoc", "contract", "arcp", "nsz", "afn"}
UNCOUNTED: dict[str, Any] = {"_nrt": False}
"""Saves the atomic count of references to each array that is passed or sliced. Such code can't allocate any."""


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
uncounted_kernel = njit(cache=True, nogil=True, error_model="numpy", **UNCOUNTED)
"""A `kernel` that is `UNCOUNTED`."""
fused_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
"""May round a product and a sum as one."""
fast_math_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath=_LIBERTIES)
"""Takes every liberty with rounding, but keeps NaN and infinity."""
fast_math_part = njit(cache=True, nogil=True, error_model="numpy", fastmath=_LIBERTIES, **UNCOUNTED)
"""A `fast_math_kernel` that is `UNCOUNTED`."""
inlined = njit(forceinline=True, error_model="numpy", **_ONLY_FOR_KERNELS)
"""A part of a `kernel`."""
fused_inlined = njit(cache=True, forceinline=True, error_model="numpy", fastmath={"contract"})
"""A part of a `fused_kernel`."""


@extending.intrinsic(prefer_literal=True)
def _zeros_on_stack(_: Any, rows: Any, columns: Any) -> Any:
    """Make a small float64 matrix of a constant shape, in `UNCOUNTED` code. It ends with the function that made it."""
    matrix, shape = types.Array(types.float64, 2, "C"), (rows.literal_value, columns.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(ir.DoubleType(), shape[0] * shape[1])
        cgutils.memset(builder, data, cgutils.intp_t(8 * shape[0] * shape[1]), 0)
        array = context.make_array(matrix)(context, builder)
        sizes, strides = ([cgutils.intp_t(each) for each in pair] for pair in (shape, (8 * shape[1], 8)))
        arrayobj.populate_array(array, data=data, shape=sizes, strides=strides, itemsize=8, meminfo=None)
        return array._getvalue()

    return matrix(rows, columns), emit


# Numba's stubs count the typing context as an argument that callers pass.
zeros_on_stack: Any = _zeros_on_stack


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

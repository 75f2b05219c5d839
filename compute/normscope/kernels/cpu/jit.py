"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from normscope.formats import Array
from normscope.kernels.cpu.cache import cache_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts, which threads would fight
# over. There is no fastmath: every operation is rounded exactly where it is written.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. The kernel releases the GIL and is cached on disk."""
    dispatcher = numba.njit(function, **_OPTIONS)
    cache_on_disk(dispatcher)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a part of a kernel into each of its callers."""
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(function, **options))


def subroutine(function: Function) -> Function:
    """Compile a part of a kernel that is large enough to be worth a call."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def read_only(array: Array) -> Array:
    """Return a read-only view.

    Numba compiles anew for read-only arrays, so callers' arrays are always passed as such.
    """
    view = array.view()
    view.flags.writeable = False
    return view

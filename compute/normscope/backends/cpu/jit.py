"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.misc.appdirs import user_cache_dir

from normscope.formats import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts, which threads would fight
# over. There is no fastmath: every operation is rounded exactly where it is written.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _cache_folder() -> Path:
    """Numba notices only changes to a kernel's own file, so the folder is named after them all."""
    here = Path(__file__).parent
    sources = sorted([*here.rglob("*.py"), *here.parent.glob("*.py")])
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    root = numba.config.CACHE_DIR or user_cache_dir("normscope", appauthor=False)
    return Path(root, f"kernels-{digest[:16]}")


CACHE_FOLDER = _cache_folder()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE_FOLDER)
    try:
        return cast(Function, numba.njit(function, cache=True, **_OPTIONS))
    finally:
        numba.config.CACHE_DIR = previous


def inline(function: Function) -> Function:
    """Compile a part of a kernel into each of its callers."""
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(function, **options))


def subroutine(function: Function) -> Function:
    """Compile a part of a kernel that is large enough to be worth a call."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def read_only(array: Array) -> Array:
    """Numba compiles anew for read-only arrays, so callers' arrays are always passed as such."""
    view = array.view()
    view.flags.writeable = False
    return view

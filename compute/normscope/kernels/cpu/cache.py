"""Compiled kernels on disk. A cache that is damaged or cannot be written only costs time.

Numba's cache raises in both cases, or runs damaged machine code, and has no option to change that.
"""

import contextlib
import pickle
import zlib
from typing import Any

import numba
from numba.core import caching, serialize

from normscope.kernels.kernel_folder import kernel_folder


class _WithChecksum(caching.CompileResultCacheImpl):
    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(compiled)), 0)

    def rebuild(self, context: Any, stored: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(stored)))


class _ForgivingCache(caching.FunctionCache):
    _impl_class = _WithChecksum

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def cache_on_disk(dispatcher: Any) -> None:
    """Keep what a jitted function compiles in the kernel folder, if there is one."""
    if (folder := kernel_folder()) is None:
        return
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)
    try:
        with contextlib.suppress(RuntimeError):  # Numba found that it cannot write there.
            dispatcher._cache = _ForgivingCache(dispatcher.py_func)
    finally:
        numba.config.CACHE_DIR = previous

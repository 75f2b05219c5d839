"""Compiled kernels on disk. A cache that is damaged or cannot be written only costs time.

Numba's own raises in both cases, or runs damaged machine code, and has no option to change that.
"""

import contextlib
import hashlib
import pickle
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.misc.appdirs import user_cache_dir


def _writable_folder() -> Path | None:
    """Numba notices only changes to a kernel's own file, so the folder is named after them all."""
    here = Path(__file__).parent
    sources = sorted([*here.rglob("*.py"), *here.parent.glob("*.py")])
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    root = numba.config.CACHE_DIR or user_cache_dir("normscope", appauthor=False)
    folder = Path(root, f"kernels-{digest[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


FOLDER = _writable_folder()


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
    """Keep what a jitted function compiles in `FOLDER`, if there is one."""
    if FOLDER is None:
        return
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(FOLDER)
    try:
        with contextlib.suppress(RuntimeError):  # Numba found that it cannot write there.
            dispatcher._cache = _ForgivingCache(dispatcher.py_func)
    finally:
        numba.config.CACHE_DIR = previous

"""Telling whether a file has changed, without reading it."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterable
from pathlib import Path

Stamp = tuple[int, ...]
"""Changes whenever a file is written or replaced. A missing file has an empty stamp."""


def stamps_of(paths: Iterable[Path]) -> tuple[Stamp, ...]:
    """Return a value that differs once any of these files has changed."""
    return tuple(map(_stamp, paths))


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ()
    # A copy can keep the size and the time of modification, but not the time of the last change.
    return status.st_ino, status.st_size, status.st_mtime_ns, _last_change(path, status)


def _last_change(path: Path, status: os.stat_result) -> int:
    """Return when a file last changed. On Windows, `st_ctime` says when it was made."""
    if sys.platform == "win32":
        import msvcrt

        with contextlib.suppress(OSError), path.open("rb") as file:
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
            basic_info = (ctypes.c_int64 * 5)()  # Made, read, written, changed, and attributes.
            read_info = ctypes.windll.kernel32.GetFileInformationByHandleEx
            if read_info(handle, 0, basic_info, ctypes.sizeof(basic_info)):
                return basic_info[3]
    return status.st_ctime_ns

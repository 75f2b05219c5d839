"""The hidden files and folders that hold an output until it is whole.

A writer keeps a lock on each of its own. The system frees that lock when the writer is killed, so
another process can tell what was left behind from what is still being written.
"""

import contextlib
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

_NAME = re.compile(r"\.[0-9a-f]{32}\.part")
_SURELY_ABANDONED = 3600
"""On Windows, which has no such locks, the seconds after which nobody can still be writing."""
_cleared: set[Path] = set()


@contextlib.contextmanager
def partial_in(folder: Path, is_folder: bool = False) -> Iterator[Path]:
    """Yield a new and empty file or folder, and remove it afterwards unless it was renamed."""
    if folder not in _cleared:
        clear_abandoned(folder)
    while True:
        path = folder / f".{uuid.uuid4().hex}.part"
        if is_folder:
            path.mkdir()
        else:
            path.touch(exist_ok=False)
        try:
            with _locking(path, wait=True):
                if path.exists():  # Another process may have cleared it before it was locked.
                    yield path
                    return
        finally:
            _remove(path)


def clear_abandoned(folder: Path) -> None:
    """Remove the partial files that killed writers have left in a folder."""
    _cleared.add(folder)
    with contextlib.suppress(OSError):
        for path in [each for each in folder.iterdir() if _NAME.fullmatch(each.name)]:
            with _locking(path, wait=False) as is_free:
                if is_free:
                    _remove(path)


@contextlib.contextmanager
def _locking(path: Path, wait: bool) -> Iterator[bool]:
    """Try to lock a file or a folder, and yield whether nobody else is writing it."""
    with contextlib.ExitStack() as stack:
        try:
            if sys.platform == "win32":
                is_free = time.time() - path.stat().st_mtime > _SURELY_ABANDONED
            else:
                import fcntl

                descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                is_free = True
        except OSError:
            is_free = False
        yield is_free


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            path.unlink()

"""The one guard that keeps an output from replacing an input, or another output.

Readers report their files with `note_inputs`, and every writer asks `check_outputs`. Both act on
the `guarding` blocks that a command or a call opens around its work.
"""

import contextlib
import os
from collections.abc import Hashable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

from normscope.errors import InputError

Stamp = tuple[int, ...]
"""Changes whenever a file is written or replaced. A missing file has an empty stamp."""

_guards: ContextVar[tuple[dict[Hashable, Path], ...]] = ContextVar("guards", default=())


@contextlib.contextmanager
def guarding(inputs: Iterable[Path] = ()) -> Iterator[Iterable[Path]]:
    """Protect these files, and all that are read within the block. Yields a live view of both."""
    protected: dict[Hashable, Path] = {}
    token = _guards.set((*_guards.get(), protected))
    try:
        note_inputs(inputs)
        yield protected.values()
    finally:
        _guards.reset(token)


def note_inputs(paths: Iterable[Path]) -> None:
    """Tell every open `guarding` block that these files are read."""
    if guards := _guards.get():
        found = {_identity(path): path.absolute() for path in paths}
        for protected in guards:
            protected.update(found)


def check_outputs(paths: Iterable[Path]) -> None:
    """Raise an `InputError` if one of these files is protected, or if two are the same file."""
    seen: set[Hashable] = set()
    for path in paths:
        identity = _identity(path)
        if any(identity in protected for protected in _guards.get()):
            raise InputError(f"{path} is an input and would be overwritten; choose another name")
        if identity in seen:
            raise InputError(f"two outputs would both be written to {path}; rename one")
        seen.add(identity)


class Guard:
    """Protects some files during work that yields, which a `guarding` block must not span."""

    def __init__(self, inputs: Iterable[Path]) -> None:
        self._protected = {_identity(path): path for path in inputs}

    def check(self, outputs: Iterable[Path]) -> None:
        """Do what `check_outputs` does, with these inputs protected too."""
        token = _guards.set((*_guards.get(), self._protected))
        try:
            check_outputs(outputs)
        finally:
            _guards.reset(token)


def stamps_of(paths: Iterable[Path]) -> tuple[Stamp, ...]:
    """Return a value that differs once any of these files has changed."""
    return tuple(map(_stamp, paths))


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ()
    # A copy can keep the size and the time of modification, but not the time of the last change.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _identity(path: Path) -> Hashable:
    """Return a key that is equal for all names of one file: links, and other letter cases."""
    with contextlib.suppress(OSError, ValueError):
        if (status := path.stat()).st_ino:
            return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))

"""Keeping an output from replacing an input, or another output.

Readers report their files with `note_inputs`, and every writer asks `check_outputs`. Both act on
the `protecting` blocks that are open. Outside such a block nothing can be written, so no writer
can forget to say what its inputs are.
"""

import contextlib
import os
import sys
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from normscope.errors import InputError

T = TypeVar("T")
_IGNORES_CASE = sys.platform in ("win32", "darwin")
_blocks: ContextVar[tuple[dict[Hashable, Path], ...]] = ContextVar("blocks", default=())


@contextlib.contextmanager
def protecting(inputs: Iterable[Path]) -> Iterator[Iterable[Path]]:
    """Protect these files, and all that are read within the block. Yields a live view of both."""
    protected: dict[Hashable, Path] = {}
    with _block_of(protected):
        note_inputs(inputs)
        yield protected.values()


def protected_steps(inputs: Iterable[Path], steps: Iterator[T]) -> Iterator[T]:
    """Do what `protecting` does for work that yields, but not for what runs between its steps."""
    protected = _by_identity(inputs)
    while True:
        with _block_of(protected):
            try:
                step = next(steps)
            except StopIteration:
                return
        yield step


def note_inputs(paths: Iterable[Path]) -> None:
    """Tell every open `protecting` block that these files are read."""
    if blocks := _blocks.get():
        found = _by_identity(paths)
        for protected in blocks:
            protected.update(found)


def check_outputs(paths: Iterable[Path]) -> None:
    """Raise an `InputError` if one of these files is protected, or if two are the same file."""
    blocks = _blocks.get()
    if not blocks:
        raise RuntimeError("files may be written only within a `protecting` block")
    seen: set[Hashable] = set()
    for path in paths:
        identity = _identity(path)
        if any(identity in protected for protected in blocks):
            raise InputError(f"{path} is an input and would be overwritten; choose another name")
        if identity in seen:
            raise InputError(f"two outputs would both be written to {path}; rename one")
        seen.add(identity)


@contextlib.contextmanager
def _block_of(protected: dict[Hashable, Path]) -> Iterator[None]:
    token = _blocks.set((*_blocks.get(), protected))
    try:
        yield
    finally:
        _blocks.reset(token)


def _by_identity(paths: Iterable[Path]) -> dict[Hashable, Path]:
    return {_identity(path): path.absolute() for path in paths}


def _identity(path: Path) -> Hashable:
    """Return a key that is equal for all names of one file: links, and other letter cases."""
    with contextlib.suppress(OSError, ValueError):
        if (status := path.stat()).st_ino:
            return status.st_dev, status.st_ino
    name = os.path.realpath(path)
    return unicodedata.normalize("NFC", name).casefold() if _IGNORES_CASE else name

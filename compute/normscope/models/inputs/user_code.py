"""Calling the user's own package.module:function, and noting which files that reads."""

import contextlib
import functools
import importlib
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from normscope.files.overwriting import note_inputs
from normscope.files.stamps import Stamp, stamps_of

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_replacing_open = threading.RLock()
_imported: dict[str, tuple[Path, tuple[Stamp, ...]]] = {}
"""The user's modules that were imported here, each with its file and that file's stamp."""


def call_function(name: str) -> Any:
    """Import and call package.module:function."""
    with _importing(name) as function:
        return function()


def imported_function(name: str) -> Any:
    with _importing(name) as function:
        return function


@contextlib.contextmanager
def _importing(name: str) -> Iterator[Any]:
    """Yield package.module:function. The working directory is searched too."""
    module, _, function = name.partition(":")
    _forget_edited_modules()
    known = set(sys.modules)
    opened: list[Path] = []
    sys.path.insert(0, here := str(Path.cwd()))
    try:
        importlib.invalidate_caches()
        with _noting_reads(opened):
            yield getattr(importlib.import_module(module), function)
    finally:
        sys.path.remove(here)
        for new in sys.modules.keys() - known:
            for file in source_files([new]):
                _imported[new] = file, stamps_of([file])
        note_inputs([*opened, *source_files([module, *_imported])])


def source_files(modules: list[str]) -> list[Path]:
    """Return the files of those of these modules that are the user's own, and no library."""
    found = (getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in modules)
    return [Path(file) for file in found if isinstance(file, str) and _is_the_users(file)]


def _is_the_users(file: str) -> bool:
    return not file.startswith(_LIBRARIES) and os.path.isfile(file)  # noqa: PTH113 (it never raises)


def _forget_edited_modules() -> None:
    """Unload the user's modules if one was edited, or Python would run the old code."""
    if any(stamps_of([file]) != stamps for file, stamps in _imported.values()):
        while _imported:
            sys.modules.pop(_imported.popitem()[0], None)


@contextlib.contextmanager
def _noting_reads(opened: list[Path]) -> Iterator[None]:
    """List the user's files that this thread opens for reading within the block.

    `open` is wrapped for so long. An audit hook would see a little more, but can never be removed.
    """
    from unittest import mock  # This takes long to import.

    plain_open = open
    thread = threading.get_ident()

    @functools.wraps(plain_open)
    def noting_open(file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
        is_read = "r" in mode and "+" not in mode and isinstance(file, str | bytes | os.PathLike)
        if is_read and threading.get_ident() == thread:
            name = str(Path(os.fsdecode(file)).absolute())
            if _is_the_users(name) and not name.startswith(("/proc/", "/sys/")):
                opened.append(Path(name))
        return plain_open(file, mode, *arguments, **keywords)

    with (
        _replacing_open,
        mock.patch("builtins.open", noting_open),
        mock.patch("io.open", noting_open),
    ):
        yield

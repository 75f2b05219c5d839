"""Calling the user's own package.module:function, and noting which files that reads."""

import contextlib
import functools
import importlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from normscope.files.guard import Stamp, note_inputs, stamps_of

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_opened: ContextVar[list[Path] | None] = ContextVar("opened", default=None)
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
    _listen_for_opened_files()
    _forget_edited_modules()
    known = set(sys.modules)
    opened: list[Path] = []
    sys.path.insert(0, here := str(Path.cwd()))
    token = _opened.set(opened)
    try:
        importlib.invalidate_caches()
        yield getattr(importlib.import_module(module), function)
    finally:
        _opened.reset(token)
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


@functools.cache
def _listen_for_opened_files() -> None:
    """Install an audit hook, the only way to learn which files the user's function has read."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None:
            file, _, flags = arguments
            is_read = not flags & (os.O_WRONLY | os.O_RDWR) and not isinstance(file, int)
            name = os.fsdecode(file) if is_read else ""
            if _is_the_users(name) and not name.startswith(("/proc/", "/sys/")):
                opened.append(Path(name))

    sys.addaudithook(hear)

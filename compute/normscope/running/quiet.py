"""Hiding a library's warnings in one thread, while all other threads keep theirs.

`warnings.catch_warnings` swaps the filters of the whole process, and two threads that overlap in it
leave the wrong ones behind.
"""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

_is_quiet = ContextVar("is_quiet", default=False)


class _MatchesWhileQuiet(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_quiet.get()


class _HiddenWarning(Warning, metaclass=_MatchesWhileQuiet):
    """The category of every warning of a quiet thread, and of no other warning."""


_FILTER = "ignore", None, _HiddenWarning, None, 0


@contextlib.contextmanager
def ignoring_warnings() -> Iterator[None]:
    """Hide the warnings that this thread raises within the block."""
    filters: Any = warnings.filters
    token = _is_quiet.set(True)
    filters.insert(0, _FILTER)  # Each block adds and removes a copy, so blocks may overlap.
    try:
        yield
    finally:
        _is_quiet.reset(token)
        with contextlib.suppress(ValueError):  # The program may have reset its filters meanwhile.
            filters.remove(_FILTER)

"""Stopping long work from another thread."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class CancelledError(Exception):
    """Raised by work that was asked to stop."""


@contextlib.contextmanager
def stoppable(stop: threading.Event) -> Iterator[None]:
    """Make the work within this block raise `CancelledError` soon after `stop` is set."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def check_cancelled() -> None:
    """Raise `CancelledError` if the caller's work was asked to stop."""
    if (stop := _stop.get()) and stop.is_set():
        raise CancelledError


def current_stop() -> threading.Event | None:
    """Return the event that stops this thread's work, for the threads that help with it."""
    return _stop.get()


def cancellable(items: Iterable[T]) -> Iterator[T]:
    """Yield the items, and check before each whether the work was cancelled."""
    for item in items:
        check_cancelled()
        yield item

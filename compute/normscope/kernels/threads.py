"""One pool of threads for all kernels. Work can be cancelled between two chunks."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from normscope.errors import SettingsError
from normscope.formats.numerals import plural
from normscope.running.cancelling import check_cancelled, current_stop
from normscope.settings import whole_number

T = TypeVar("T")
MOST_THREADS = 1024
LEAST_WORK = 1 << 16
"""Values in a chunk below which waking another thread costs more than it saves."""
MOST_WORK = 1 << 22
"""Values in a chunk above which a cancellation would be noticed late."""


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(MOST_THREADS, "normscope")  # Threads start only on demand.


_pool: ThreadPoolExecutor
_count = _usable_cores()
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


def set_threads(count: int | None = None) -> None:
    """Set how many threads the CPU kernels use. Results do not change.

    Args:
        count: The number of threads; None means one for every core.

    Raises:
        SettingsError: The count is not a whole number, or is out of range.

    Example:
        >>> ns.set_threads(1)
        >>> ns.backends()["cpu"].detail
        '1 thread'
    """
    global _count
    try:
        wanted = _usable_cores() if count is None else whole_number(count)
    except SettingsError as error:
        raise SettingsError(f"threads: {error}") from None
    if not 1 <= wanted <= MOST_THREADS:
        raise SettingsError(f"threads: must be from 1 to {MOST_THREADS}, not {count}")
    _count = wanted


def thread_count() -> int:
    """Return how many threads the CPU kernels use."""
    return _count


def threads_worth(work: int) -> int:
    """Return how many threads pay off for this many values."""
    return min(_count, work // LEAST_WORK)


def describe_threads() -> str:
    """Return the number of threads in words, such as "2 threads"."""
    return plural(_count, "thread")


def run_each(task: Callable[[int], object], count: int) -> None:
    """Call `task(0)` to `task(count - 1)`, sharing them between this thread and the pool."""
    waiting = iter(range(count))
    stop = current_stop()

    def drain() -> None:
        for index in waiting:
            if stop and stop.is_set():
                return
            task(index)

    helpers = [_pool.submit(drain) for _ in range(min(_count, count) - 1)]
    try:
        drain()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
        # A cancelled helper stays in the pool's queue a while, and would keep the task's arrays.
        task = _do_nothing
    for error in errors:
        if error:
            raise error
    check_cancelled()


def _do_nothing(_: int) -> None:
    pass


def map_each(task: Callable[[int], T], count: int) -> list[T]:
    """Do what `run_each` does, and return the results in order."""
    results: dict[int, T] = {}
    run_each(lambda index: results.update({index: task(index)}), count)
    return [results[index] for index in range(count)]


def run_chunks(task: Callable[[int, int], object], count: int, cost: int = 1) -> None:
    """Call `task(first, last)` on ranges that cover `count` items of `cost` values each."""
    work = count * cost
    chunks = max(threads_worth(work), -(-work // MOST_WORK))
    if chunks > _count:
        chunks += -chunks % _count
    chunks = min(chunks, count)
    if chunks == 1:
        check_cancelled()
        task(0, count)
    else:
        run_each(lambda i: task(count * i // chunks, count * (i + 1) // chunks), chunks)

"""Doing something for each file of a folder, here or on a cluster."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from normscope.errors import InputError
from normscope.kernels import choose
from normscope.kernels.threads import thread_count
from normscope.running.cancelling import stoppable
from normscope.superpixels.settings import Superpixels

Task = TypeVar("Task")
Result = TypeVar("Result")
_MOST_AT_ONCE = 8
"""Each image is itself shared between the threads, so more would only take memory."""


class Runner(Protocol):
    """Yields each task as it ends, with its result or its error."""

    def __call__(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], /
    ) -> Iterator[tuple[Task, Result | BaseException]]: ...


def in_turn(
    work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[tuple[Task, Result | BaseException]]:
    """Run tasks one by one, each only when its result is asked for. This is a `Runner`."""
    for task in tasks:
        try:
            yield task, work(task)
        except InputError as error:
            yield task, error


def runner_for(executor: Executor | None, settings: Superpixels, backend: str) -> Runner:
    """Return a `Runner` that uses an executor or, without one, a pool of threads."""
    if executor is None:
        choose(backend, settings.method == "bass")  # Or each thread would look for a GPU.
    return partial(_run_on_executor, executor)


def _run_on_executor(
    executor: Executor | None, work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[tuple[Task, Result | BaseException]]:
    """Run tasks on an executor, as a `Runner`.

    Closing the iterator gives up the tasks that are left.
    """
    with contextlib.ExitStack() as stack:
        if executor is None:
            executor = ThreadPoolExecutor(min(thread_count(), _MOST_AT_ONCE))
            stack.callback(executor.shutdown, wait=False)
            stack.callback((stop := threading.Event()).set)
            work = partial(_until, stop, work)
        futures = {}
        ended: SimpleQueue[Future[Result]] = SimpleQueue()
        for task in tasks:
            future = executor.submit(work, task)
            futures[future] = task
            future.add_done_callback(ended.put)
            stack.callback(future.cancel)
        for _ in tasks:
            future = _next_in(ended)
            yield futures[future], future.exception() or future.result()


def _next_in(queue: SimpleQueue[Future[Result]]) -> Future[Result]:
    """Wait in short turns, because on Windows Ctrl-C does not end a wait."""
    while True:
        with contextlib.suppress(Empty):
            return queue.get(timeout=0.1)


def _until(stop: threading.Event, work: Callable[[Any], Result], task: Any) -> Result:
    with stoppable(stop):
        return work(task)


def naming(path: Path, trouble: object) -> str:
    """Return an error or a warning as a text that says which file it is about."""
    text = str(trouble) or type(trouble).__name__
    return text if path.name in text else f"{path.name}: {text}"

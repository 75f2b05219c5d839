"""A job is a generator function and its arguments, which are frozen data."""

import contextlib
import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from normscope import InputError, SettingsError
from normscope.errors import DeviceError
from normscope.kernels import Fallback, falling_back
from normscope_app.jobs.context import JobContext
from normscope_app.state.state import State

P = ParamSpec("P")
T = TypeVar("T")


class Channel(enum.IntEnum):
    """The kinds of work, the most urgent first. Only the user can cancel saving and strokes."""

    SAVING = enum.auto()
    STROKES = enum.auto()
    FILES = enum.auto()
    FRAME = enum.auto()
    TRACE = enum.auto()
    REPORT = enum.auto()
    LESSON = enum.auto()
    EXPLAIN = enum.auto()
    GRID = enum.auto()
    SEARCH = enum.auto()
    AHEAD = enum.auto()
    LEARNING = enum.auto()


class Pause(NamedTuple):
    """A job's wish to wait before a long step, in case a drag is about to replace the job."""

    seconds: float


@dataclass(frozen=True, eq=False)
class Job:
    """Work for the worker thread, not yet begun.

    Between results a job may yield `Progress`, `Fallback` and `Pause`.
    """

    channel: Channel
    function: Callable[..., Iterator[Any]]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def steps(self, context: JobContext) -> Iterator[Any]:
        context.forget_changed_files()
        yield from self.function(context, *self.arguments, **self.keywords)


def job(
    channel: Channel,
) -> Callable[[Callable[Concatenate[JobContext, P], Iterator[Any]]], Callable[P, Job]]:
    """Turn a generator function into one that takes all but the context, and returns a `Job`."""

    def decorate(function: Callable[Concatenate[JobContext, P], Iterator[Any]]) -> Callable[P, Job]:
        def make(*arguments: P.args, **keywords: P.kwargs) -> Job:
            return Job(channel, function, arguments, keywords)

        return make

    return decorate


def with_fallback(state: State, steps: Callable[[State], Iterator[T]]) -> Iterator[T | Fallback]:
    """Yield a state's steps, and again on the CPU if the GPU fails and the state allows it."""
    return falling_back(state.backend, lambda name: steps(replace(state, backend=name)))  # type: ignore[arg-type]


class UnfitPinError(SettingsError):
    """The pinned settings cannot be computed for the input, though the current ones can."""


@contextlib.contextmanager
def errors_of_the_pin() -> Iterator[None]:
    """Raise what a block refuses as an `UnfitPinError`. Check the current settings first."""
    try:
        yield
    except DeviceError:
        raise
    except (InputError, SettingsError) as error:
        raise UnfitPinError(str(error)) from error

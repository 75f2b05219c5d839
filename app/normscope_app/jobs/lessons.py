"""The jobs that read lessons."""

from collections.abc import Iterator
from pathlib import Path

from normscope_app.jobs.context import JobContext
from normscope_app.jobs.job import Channel, job
from normscope_app.model.lessons import Lesson, load_lesson
from normscope_app.model.state import State


@job(Channel.FILES)
def open_lesson(_: JobContext, path: Path) -> Iterator[Lesson]:
    yield load_lesson(path)


@job(Channel.FILES)
def check_lesson(context: JobContext, lesson: Lesson) -> Iterator[dict[int, str]]:
    """Yield the faults of a lesson's steps, keyed by step number from 1."""
    walk = enumerate(lesson.walk(context.inputs), 1)
    yield {number: fault for number, (_, fault) in walk if fault}


@job(Channel.FILES)
def open_step(context: JobContext, lesson: Lesson, number: int) -> Iterator[tuple[State, str]]:
    yield lesson.state_at(number, context.inputs)

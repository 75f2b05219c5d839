"""The jobs that read lessons."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope_app.jobs.context import JobContext
from normscope_app.jobs.job import Channel, job
from normscope_app.state.lesson_steps import LATEX, Step
from normscope_app.state.lessons import Lesson, lesson_at, load_lesson
from normscope_app.state.state import Bookmark, State

FORMULA_PIXELS = 64
"""The size of the type in which formulas are drawn, to be scaled down for the screen."""


class OpenedStep(NamedTuple):
    """A step that is ready to show. `formulas` has the ink of each, by its LaTeX."""

    lesson: Lesson
    number: int
    state: State
    mistakes: str
    formulas: dict[str, Array]

    @property
    def step(self) -> Step:
        return self.lesson.steps[self.number]


@job(Channel.FILES)
def open_lesson(_: JobContext, path: Path) -> Iterator[Lesson]:
    yield load_lesson(path)


@job(Channel.FILES)
def check_lesson(context: JobContext, lesson: Lesson) -> Iterator[dict[int, str]]:
    """Yield the faults of a lesson's steps, keyed by step number from 1."""
    walk = enumerate(lesson.walk(context.inputs), 1)
    yield {number: fault for number, (_, fault) in walk if fault}


@job(Channel.FILES)
def open_step(context: JobContext, lesson: Lesson, number: int) -> Iterator[OpenedStep]:
    yield _opened(context, lesson, number)


@job(Channel.FILES)
def open_bookmark(context: JobContext, bookmark: Bookmark) -> Iterator[OpenedStep]:
    """Yield the step of a bookmark, or the last one if the lesson has become shorter."""
    lesson = lesson_at(bookmark)
    yield _opened(context, lesson, min(max(bookmark.step, 0), len(lesson.steps) - 1))


def _opened(context: JobContext, lesson: Lesson, number: int) -> OpenedStep:
    state, mistakes = lesson.state_at(number, context.inputs)
    formulas = {}
    for latex in LATEX.findall(lesson.steps[number].get("markdown", "")):
        try:
            formulas[latex] = _typeset(latex)
        except (ValueError, RecursionError):
            mistakes = "; ".join(
                part for part in (mistakes, f"${latex}$ cannot be typeset") if part
            )
    return OpenedStep(lesson, number, state, mistakes, formulas)


def _typeset(latex: str) -> Array:
    from matplotlib.font_manager import FontProperties
    from matplotlib.mathtext import MathTextParser

    font = FontProperties(size=FORMULA_PIXELS, math_fontfamily="stixsans")
    return np.array(MathTextParser("agg").parse(f"${' '.join(latex.split())}$", 72, font).image)

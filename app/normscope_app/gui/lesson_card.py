"""The card that leads through a lesson. It only sets the session, so everything stays live."""

import html
import re
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLabel

from normscope import InputError
from normscope.formats.numerals import number
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.views.typesetting import serif
from normscope_app.gui.widgets import (
    Card,
    Line,
    button,
    column,
    holding,
    icon_button,
    label,
    named,
    restyle,
    row,
)
from normscope_app.jobs.job import Job
from normscope_app.jobs.lessons import check_lesson, open_step
from normscope_app.model.lessons import Figures, Lesson, built_in_lessons, filled_in, lesson_after
from normscope_app.model.state import State


class LessonCard(Card):
    """A card that shows one step of a lesson, with the figures of the result on screen.

    In a lesson with things to try, only those follow the student, and the rest goes on describing
    how the step began.

    Attributes:
        stand: Has room for a control, beside the text.

    Signals:
        stepped: The name of the control to highlight once a step's state is set; None at the end.
        faulted: The error about what is wrong in the lesson's file.
    """

    stepped = Signal(object)
    faulted = Signal(object)

    def __init__(self, session: Session, runner: JobRunner) -> None:
        super().__init__()
        self.setProperty("tone", "info")
        self._session = session
        self._runner = runner
        self.lesson: Lesson | None = None
        self.number = self._wanted = 0
        self.figures: Figures = {}
        self._first_figures: Figures = {}
        self._begun_as: State | None = None
        self._lay_out()
        session.changed.connect(self._write)
        self.hide()

    def _lay_out(self) -> None:
        self._title = Line("title")
        self.text, self._task, self._question = (
            named(label(wrap=True), f"lesson_{name}", name.title())
            for name in ("text", "task", "question")
        )
        self._formula = named(label(), "lesson_formula", "Formula")
        self._task.setProperty("role", "task")
        self._formula.setFont(serif(self.font()))
        for each in self.text, self._task, self._question, self._formula:
            each.setMinimumWidth(1)
        self._is_revealed = False
        self._reveal = button("Answer", "lesson_answer", self._reveal_answer)
        self._restore = button(
            "Restore", "lesson_restore", partial(self.turn, 0), "Undo your changes to this step."
        )
        self._back = button("Back", "lesson_back", partial(self.turn, -1), "Page Up")
        self._next = button("Next", "lesson_next", partial(self.turn, 1), "Page Down")
        self._onward = button("", "lesson_onward", self._start_next_lesson)
        leave = icon_button("✕", "lesson_close", "Leave the lesson", self.leave)
        self.stand = holding(column())
        self.stand.hide()
        top = row((self._title, 1), self._restore, self._back, self._next, self._onward, leave)
        self._asking = holding(row((self._question, 1), self._reveal))
        words = column(self.text, self._formula, self._task, self._asking, spacing=2)
        self.setLayout(column(top, row((words, 1), self.stand, spacing=12), margin=7, spacing=2))

    def start(self, lesson: Lesson) -> None:
        """Show a lesson's first step.

        A file of the user's is checked as a whole, and opens even if some steps are faulty.
        """
        self._go(lesson, 0)
        if lesson not in built_in_lessons().values():
            self._runner.start(check_lesson(lesson), self._warn)

    def turn(self, steps: int) -> None:
        if self.lesson and 0 <= self._wanted + steps < len(self.lesson.steps):
            self._go(self.lesson, self._wanted + steps)

    def leave(self) -> None:
        self.lesson = None
        self.hide()
        self._session.look(details=True)
        self.stepped.emit(None)

    def measure(self, figures: Job) -> None:
        """Have the worker compute the figures of the latest result."""
        if self.lesson and self._begun_as and self._begun_as.lab == self._session.state.lab:
            self._runner.start(figures, self._take)

    @property
    def _is_as_begun(self) -> bool:
        state, begun = self._session.state, self._begun_as
        if begun is None:
            return True
        unpinned = replace(state, pinned=None)
        return unpinned.viewed(zoom=begun.view.zoom, selected=begun.view.selected) == begun

    def _go(self, lesson: Lesson, step: int) -> None:
        self._wanted = step
        self._runner.start(open_step(lesson, step), partial(self._enter, lesson, step))

    def _enter(self, lesson: Lesson, step: int, found: tuple[State, str]) -> None:
        state, fault = found
        self.lesson, self.number, self._begun_as = lesson, step, None if fault else state
        self.figures, self._first_figures, self._is_revealed = {}, {}, False
        is_last, following = step + 1 == len(lesson.steps), lesson_after(lesson)
        self._title.setText(f"{lesson.title} · step {step + 1} of {len(lesson.steps)}")
        self._back.setEnabled(step > 0)
        self._next.setEnabled(not is_last)
        self._onward.setText(f"Next lesson: {following.title}" if following else "")
        self._onward.setVisible(is_last and following is not None)
        self._session.set(state)
        self._write()
        self.show()
        self.stepped.emit(lesson.steps[step].get("highlight", ""))
        self._warn({step + 1: fault} if fault else {})

    def _warn(self, faults: dict[int, str]) -> None:
        if faults:
            listed = " ".join(f"Step {step}: {fault}." for step, fault in list(faults.items())[:4])
            self.faulted.emit(InputError(f"This lesson has faults. {listed}"))

    def _start_next_lesson(self) -> None:
        if self.lesson and (following := lesson_after(self.lesson)):
            self.start(following)

    def _reveal_answer(self) -> None:
        self._is_revealed = True
        self._write()

    def _take(self, figures: Figures) -> None:
        self.figures = figures
        self._first_figures = figures if self._is_as_begun else self._first_figures
        self._write()

    def _write(self) -> None:
        if self.lesson is None:
            return
        step: dict[str, Any] = self.lesson.steps[self.number]
        has_tasks = any("try" in each for each in self.lesson.steps)
        is_past = has_tasks and not self._is_as_begun
        figures = self._first_figures if has_tasks else self.figures
        before = "As the step began: " if is_past else ""
        if "text" in step:
            _say(self.text, before + _filled(step["text"], figures))
        else:
            _say(
                self.text, _emphasised(before + step["emphasised"], figures), Qt.TextFormat.RichText
            )
        restyle(self.text, "role", "muted" if is_past else "")
        _say(self._formula, step.get("formula", ""))
        _say(self._task, _filled(f"Try it. {step['try']}", self.figures) if "try" in step else "")
        asked = f"{step.get('question', '')} {step.get('answer', '') * self._is_revealed}"
        _say(self._question, _filled(asked, figures))
        self._asking.setVisible("question" in step)
        self._reveal.setVisible(not self._is_revealed)
        self._restore.setVisible(not self._is_as_begun)


def _say(line: QLabel, text: str, kind: Qt.TextFormat = Qt.TextFormat.PlainText) -> None:
    line.setTextFormat(kind)
    line.setText(text)
    line.setVisible(bool(text))


def _filled(text: str, figures: Figures) -> str:
    return filled_in(text, lambda name: _spelt(figures.get(name, "…")))


def _emphasised(text: str, figures: Figures) -> str:
    """Return a step's text as HTML.

    Only **bold** and *italics* are markup. Qt's Markdown would also load pictures and links.
    """
    marked = re.sub(r"\*\*(\S.*?)\*\*", r"<b>\1</b>", html.escape(text, quote=False), flags=re.S)
    marked = re.sub(r"\*(\S.*?)\*", r"<i>\1</i>", marked, flags=re.S)
    return filled_in(marked, lambda name: html.escape(_spelt(figures.get(name, "…"))))


def _spelt(value: float | str) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else number(value, 3)
    return f"{value:,}" if isinstance(value, int) else value

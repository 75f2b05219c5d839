"""The card that leads through a lesson. It only sets the session, so everything stays live."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal

from normscope.numerals import number
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import Card, Line, button, column, icon_button, label, named, row
from normscope_app.jobs.job import Job
from normscope_app.jobs.lessons import open_step
from normscope_app.model.lessons import Figures, Lesson
from normscope_app.model.state import State


class LessonCard(Card):
    """Emits the name of the control to highlight once a step's state is set, or None at the end."""

    stepped = Signal(object)

    def __init__(self, session: Session, runner: JobRunner) -> None:
        super().__init__()
        self.setProperty("tone", "info")
        self._session = session
        self._runner = runner
        self.lesson: Lesson | None = None
        self.number = 0
        self.figures: Figures = {}
        self._title = Line("title")
        self.text = named(label(wrap=True), "lesson_text", "Lesson")
        self.text.setMinimumWidth(1)
        self._back = button("Back", "lesson_back", lambda: self.turn(-1), "Page Up")
        self._next = button("Next", "lesson_next", lambda: self.turn(1), "Page Down")
        leave = icon_button("✕", "lesson_close", "Leave the lesson", self.leave)
        self.setLayout(
            column(
                row((self._title, 1), self._back, self._next, leave), self.text, margin=7, spacing=2
            )
        )
        self.hide()

    def start(self, lesson: Lesson, fail: Callable[[Exception], object] | None = None) -> None:
        self._go(lesson, 0, fail)

    def turn(self, steps: int) -> None:
        if self.lesson and 0 <= self.number + steps < len(self.lesson.steps):
            self._go(self.lesson, self.number + steps)

    def leave(self) -> None:
        self.lesson = None
        self.hide()
        self.stepped.emit(None)

    def measure(self, figures: Job) -> None:
        """Have the worker compute the figures of the latest result."""
        if self.lesson:
            self._runner.start(figures, self._write)

    def _go(
        self, lesson: Lesson, step: int, fail: Callable[[Exception], object] | None = None
    ) -> None:
        self._runner.start(open_step(lesson, step), partial(self._enter, lesson, step), fail)

    def _enter(self, lesson: Lesson, step: int, state: State) -> None:
        self.lesson, self.number = lesson, step
        self._title.setText(f"{lesson.title} · step {step + 1} of {len(lesson.steps)}")
        self._back.setEnabled(step > 0)
        self._next.setEnabled(step + 1 < len(lesson.steps))
        self._write({})
        self.show()
        self._session.set(state)
        self.stepped.emit(lesson.steps[step].get("highlight", ""))

    def _write(self, figures: Figures) -> None:
        if self.lesson:
            self.figures = figures
            texts = {name: _text(value) for name, value in figures.items()}
            self.text.setText(self.lesson.text_at(self.number, texts))


def _text(value: float | str) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else number(value, 3)
    return f"{value:,}" if isinstance(value, int) else value

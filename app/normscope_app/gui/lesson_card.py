"""The card that leads through a lesson. A step only sets the state, so all stays live."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QApplication, QLabel

from normscope import InputError
from normscope_app.gui import lesson_text
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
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
from normscope_app.jobs.lessons import OpenedStep, check_lesson, open_bookmark, open_step
from normscope_app.model.figures import Figures, spelt
from normscope_app.model.lesson_steps import Step, figures_of, goal_of
from normscope_app.model.lessons import Lesson, lesson_after
from normscope_app.model.state import Bookmark, State


class LessonCard(Card):
    """A card that shows one step of a lesson, with the figures of the result on screen.

    In a lesson with things to try, only the figures in that line follow the student's changes. The
    rest of the text goes on describing how the step began.

    Attributes:
        stand: A place beside the text, to which a control can be moved.

    Signals:
        stepped: The name of the control to highlight once a step's state is set; None at the end.
        faulted: The error about what is wrong in the lesson's file.
    """

    stepped = Signal(object)
    faulted = Signal(object)

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__()
        self.setProperty("tone", "info")
        self._session = session
        self._runner = runner
        self._theme = theme
        self._shown: OpenedStep | None = None
        self._bookmark: Bookmark | None = None
        self._wanted = 0
        self.figures: Figures = {}
        self._first_figures: Figures = {}
        self._measured: State | None = None
        self._is_revealed = self._is_solved = False
        self._lay_out()
        session.changed.connect(self._follow)
        theme.changed.connect(self._write)
        self.hide()

    @property
    def lesson(self) -> Lesson | None:
        return self._shown and self._shown.lesson

    def _lay_out(self) -> None:
        self._title = Line("title")
        self.text, self._task, self._question, self._mistakes = (
            named(label(wrap=True), f"lesson_{name}", name.title())
            for name in ("text", "task", "question", "mistakes")
        )
        self._formula = named(label(), "lesson_formula", "Formula")
        self._mistakes.setProperty("role", "warning")
        for each in self.text, self._task, self._question, self._formula, self._mistakes:
            each.setMinimumWidth(1)
        self._reveal = button("Answer", "lesson_answer", self._reveal_answer)
        self._restore = button(
            "Restore", "lesson_restore", partial(self.turn, 0), "Undo your changes to this step."
        )
        self._back = button("Back", "lesson_back", partial(self.turn, -1), "Page Up")
        self._next = button("Next", "lesson_next", partial(self.turn, 1), "Page Down")
        self._onward = button("Next lesson", "lesson_onward", self._start_next_lesson)
        leave = icon_button("x", "lesson_close", "Leave the lesson", self.leave)
        self.stand = holding(column())
        self.stand.hide()
        top = row((self._title, 1), self._restore, self._back, self._next, self._onward, leave)
        self._asking = holding(row((self._question, 1), self._reveal))
        words = column(
            self.text, self._formula, self._task, self._asking, self._mistakes, spacing=2
        )
        self.setLayout(column(top, row((words, 1), self.stand, spacing=12), margin=7, spacing=2))

    def start(self, lesson: Lesson) -> None:
        """Show a lesson's first step.

        A file of the user's is checked as a whole, and opens even if some steps are faulty.
        """
        self._go(lesson, 0)
        if not lesson.name:
            self._runner.start(check_lesson(lesson), self._warn)

    def turn(self, steps: int) -> None:
        if self.lesson and 0 <= self._wanted + steps < len(self.lesson.steps):
            self._go(self.lesson, self._wanted + steps)

    def reload(self) -> None:
        """Read a user's lesson again, and show its step anew if the file has changed."""

        def deliver(opened: OpenedStep) -> None:
            if (
                self.lesson
                and opened.lesson.path == self.lesson.path
                and opened.lesson != self.lesson
            ):
                self._enter(opened)

        if self._bookmark and self._bookmark.file:
            self._runner.start(open_bookmark(self._bookmark), deliver)

    def leave(self) -> None:
        state = self._session.state.viewed(enlarged="none")
        self._session.set(replace(state, lesson=None))

    def measure(self, figures: Job) -> None:
        """Have the worker compute the figures of the latest result."""
        if self._shown and self._shown.state.lab == self._session.state.lab:
            self._runner.start(figures, partial(self._take, self._session.state))

    def _is_as_begun(self, state: State) -> bool:
        assert self._shown is not None
        begun, unpinned = self._shown.state, replace(state, pinned=None)
        return unpinned.viewed(zoom=begun.view.zoom, selected=begun.view.selected) == begun

    def _go(self, lesson: Lesson, step: int) -> None:
        self._wanted = step
        self._runner.start(open_step(lesson, step), self._enter)

    def _follow(self) -> None:
        """Show the step that the state is at, which an undo or an opened session may change."""
        if (bookmark := self._session.state.lesson) == self._bookmark:
            self._write()
            return
        self._bookmark, self._shown = bookmark, None
        self.hide()
        self.stepped.emit(None)
        if bookmark:
            self._runner.start(open_bookmark(bookmark), partial(self._resume, bookmark))

    def _resume(self, bookmark: Bookmark, opened: OpenedStep) -> None:
        if bookmark == self._bookmark:
            self._wanted = opened.number
            self._enter(opened, replace(self._session.state, lesson=opened.state.lesson))

    def _enter(self, opened: OpenedStep, state: State | None = None) -> None:
        """Show a step, in its own state unless another is given."""
        lesson, number = opened.lesson, opened.number
        self._shown, self._bookmark = opened, opened.state.lesson
        self.figures, self._first_figures, self._measured = {}, {}, None
        self._is_revealed = self._is_solved = False
        is_last, following = number + 1 == len(lesson.steps), lesson_after(lesson)
        self._title.setText(f"{lesson.title} · step {number + 1} of {len(lesson.steps)}")
        self._back.setEnabled(number > 0)
        self._next.setEnabled(not is_last)
        self._onward.setToolTip(following.title if following else "")
        self._onward.setVisible(is_last and following is not None)
        _say(self._mistakes, opened.mistakes and f"A mistake in this step: {opened.mistakes}.")
        self._session.set(state or opened.state)
        self._write()
        self.show()
        self.stepped.emit(lesson.steps[number].get("highlight", ""))

    def _warn(self, faults: dict[int, str]) -> None:
        if faults:
            steps = ", ".join(map(str, faults))
            text = f"This lesson has mistakes, each shown at its step: {steps}."
            self.faulted.emit(InputError(text))

    def _start_next_lesson(self) -> None:
        if self.lesson and (following := lesson_after(self.lesson)):
            self.start(following)

    def _reveal_answer(self) -> None:
        self._is_revealed = True
        self._write()

    def _take(self, measured: State, figures: Figures) -> None:
        if self._shown and measured.lesson == self._bookmark:
            self.figures, self._measured = figures, measured
            self._first_figures = figures if self._is_as_begun(measured) else self._first_figures
            goal = goal_of(self._shown.lesson.steps[self._shown.number])
            self._is_solved |= bool(goal and goal.is_met(figures))
            self._write()

    def _write(self) -> None:
        if self._shown is None:
            return
        steps, is_as_begun = self._shown.lesson.steps, self._is_as_begun(self._session.state)
        step = steps[self._shown.number]
        # A student who is quicker than the worker leaves no first figures to keep.
        keeps_first = any("try" in each for each in steps) and bool(self._first_figures)
        figure = partial(self._figure, self._first_figures if keeps_first else self.figures)
        self._write_text(step, figure, is_past=keeps_first and not is_as_begun)
        self._write_task(step)
        self._formula.setFont(serif(QApplication.font()))
        _say(self._formula, step.get("formula", ""))
        answer = step.get("answer", "") if self._is_revealed else ""
        _say(self._question, lesson_text.plain(f"{step.get('question', '')} {answer}", figure))
        self._asking.setVisible("question" in step)
        self._reveal.setVisible(not self._is_revealed)
        self._restore.setVisible(not is_as_begun)

    def _write_text(self, step: Step, figure: Callable[[str], str], is_past: bool) -> None:
        assert self._shown is not None
        before, colors = "As the step began: " if is_past else "", self._theme.colors
        restyle(self.text, "role", "muted" if is_past else "")
        if "markdown" in step:
            look = self._shown.formulas, self.text, colors.muted if is_past else colors.text
            page = lesson_text.markdown(step["markdown"], figure, *look)
            page = (
                page.replace("<p>", f"<p>{before}", 1) if page.startswith("<p>") else before + page
            )
            _say(self.text, page, Qt.TextFormat.RichText)
        elif "emphasised" in step:
            page = lesson_text.emphasised(before + step["emphasised"], figure)
            _say(self.text, page, Qt.TextFormat.RichText)
        else:
            _say(self.text, before + lesson_text.plain(step.get("text", ""), figure))

    def _write_task(self, step: Step) -> None:
        """Write what to try. The line is grey while its figures are not those of the screen."""
        start = "✓ Done." if self._is_solved else "☐ Exercise." if "goal" in step else "Try it."
        text = lesson_text.plain(step.get("try", ""), partial(self._figure, self.figures))
        _say(self._task, text and f"{start} {text}")
        is_current = self._measured and self._measured.unviewed == self._session.state.unviewed
        restyle(
            self._task, "role", "solved" if self._is_solved else "task" if is_current else "muted"
        )

    def _figure(self, figures: Figures, name: str) -> str:
        assert self._shown is not None
        if name not in figures_of(self._shown.state.lab):
            return f"{{{name}}}"
        return spelt(figures.get(name, "unknown" if figures else "…"))


def _say(line: QLabel, text: str, kind: Qt.TextFormat = Qt.TextFormat.PlainText) -> None:
    line.setTextFormat(kind)
    line.setText(text)
    line.setVisible(bool(text))

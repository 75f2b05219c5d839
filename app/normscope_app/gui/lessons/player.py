"""Leading through a lesson. A step only sets the state, so all stays live."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from normscope import InputError
from normscope_app.gui.lessons.card import LessonCard, Remark
from normscope_app.gui.lessons.prediction import PredictionPage
from normscope_app.gui.lessons.progress import CourseProgress
from normscope_app.gui.lessons.text import plain
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.jobs.job import Job
from normscope_app.jobs.lessons import OpenedStep, check_lesson, open_bookmark, open_step
from normscope_app.state.exercises import Attempt
from normscope_app.state.figures import Figures, spelt
from normscope_app.state.lesson_steps import Prediction, exercise_of, figures_of, prediction_of
from normscope_app.state.lessons import Lesson, lesson_after
from normscope_app.state.state import Bookmark, State

_STRAYED = "Something else has changed too, so this cannot count. Press Restore."


class LessonPlayer(QObject):
    """Sets each step of a lesson, and words it with the figures of the result on screen.

    In a lesson with things to try, only the figures in that line follow the student's changes. The
    rest of the text goes on describing how the step began.

    Attributes:
        is_presented: Whether steps are shown as slides.
        is_printing: Whether steps are shown for paper: unticked, and with their answers.

    Signals:
        stepped: The name of the control to highlight once a step's state is set; None at the end.
        asking: Whether a question now stands in the place of the result.
        faulted: The error about what is wrong in the lesson's file.
    """

    stepped = Signal(object)
    asking = Signal(bool)
    faulted = Signal(object)

    def __init__(
        self, session: Session, runner: JobRunner, theme: Theme, progress: CourseProgress
    ) -> None:
        super().__init__()
        self.card = LessonCard(theme)
        self.prediction = PredictionPage()
        self.progress = progress
        self.figures: Figures = {}
        self.is_presented = self.is_printing = False
        self._session = session
        self._runner = runner
        self._shown: OpenedStep | None = None
        self._bookmark: Bookmark | None = None
        self._wanted = 0
        self._first_figures: Figures = {}
        self._measured: State | None = None
        self._is_revealed = False
        self._choices: dict[int, int | None] = {}  # By step. None is a question that was skipped.
        self.card.turned.connect(self.turn)
        self.card.continued.connect(self._start_next_lesson)
        self.card.left.connect(self.leave)
        self.card.answer_wanted.connect(self._reveal_answer)
        self.prediction.chosen.connect(self._choose)
        session.changed.connect(self._follow)
        theme.changed.connect(self._write)
        progress.changed.connect(self._write)

    @property
    def lesson(self) -> Lesson | None:
        return self._shown and self._shown.lesson

    @property
    def mistakes(self) -> str:
        """What is wrong with the step on show."""
        return self._shown.mistakes if self._shown else ""

    def start(self, lesson: Lesson) -> None:
        """Show a lesson's first step.

        A file of the user's is checked as a whole, and opens even if some steps are faulty.
        """
        self._choices = {}
        self._go(lesson, 0)
        if not (lesson.name or self.is_printing):
            self._runner.start(check_lesson(lesson), self._warn)

    def turn(self, steps: int) -> None:
        """Turn by some steps. A lecturer's clicker first shows what a question hides."""
        if steps == 1 and self.is_presented and self._open_question:
            self._choose(None)
        elif self.lesson and 0 <= self._wanted + steps < len(self.lesson.steps):
            self._go(self.lesson, self._wanted + steps)

    def reload(self) -> None:
        """Read a user's lesson again, and show its step anew if the file has changed."""

        def deliver(opened: OpenedStep) -> None:
            is_same_file = self.lesson and opened.lesson.path == self.lesson.path
            if is_same_file and opened.lesson != self.lesson:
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

    @property
    def _open_question(self) -> Prediction | None:
        """The step's question, until the student has chosen or has turned to something else."""
        if self._shown is None or self.is_printing or self._shown.number in self._choices:
            return None
        begun = self._shown.state
        now = self._session.state
        is_there = (begun.lab, begun.source) == (now.lab, now.source)
        return prediction_of(self._shown.step) if is_there else None

    def _is_as_begun(self, state: State) -> bool:
        assert self._shown is not None
        begun = self._shown.state
        unpinned = replace(state, pinned=None)
        return unpinned.viewed(zoom=begun.view.zoom, selected=begun.view.selected) == begun

    def _go(self, lesson: Lesson, step: int) -> None:
        self._wanted = step
        self._runner.start(open_step(lesson, step), self._enter)

    def _follow(self) -> None:
        """Show the step that the state is at, which an undo or an opened session may change."""
        if (bookmark := self._session.state.lesson) == self._bookmark:
            self._write()
            return
        if not (bookmark and self.lesson and bookmark == self.lesson.bookmark(bookmark.step)):
            self._choices = {}
        self._bookmark = bookmark
        self._shown = None
        self.card.hide()
        self._ask(None)
        self.stepped.emit(None)
        if bookmark:
            self._runner.start(open_bookmark(bookmark), partial(self._resume, bookmark))

    def _resume(self, bookmark: Bookmark, opened: OpenedStep) -> None:
        if bookmark == self._bookmark:
            self._wanted = opened.number
            self._choices.setdefault(opened.number, None)  # A session shows what it showed.
            self._enter(opened, replace(self._session.state, lesson=opened.state.lesson))

    def _enter(self, opened: OpenedStep, state: State | None = None) -> None:
        """Show a step, in its own state unless another is given."""
        self._shown = opened
        self._bookmark = opened.state.lesson
        self.figures = {}
        self._first_figures = {}
        self._measured = None
        self._is_revealed = self.is_printing
        self.card.setFocus()  # A field that kept the focus would take the arrow keys.
        self._session.set(state or opened.state)
        self._write()
        self.stepped.emit(opened.step.get("highlight", ""))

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

    def _choose(self, choice: int | None) -> None:
        if self._shown:
            self._choices[self._shown.number] = choice
            self.card.setFocus()  # Or Qt would pass it from the hidden choice to any control.
            self._write()

    def _take(self, measured: State, figures: Figures) -> None:
        if not self._shown or measured.lesson != self._bookmark:
            return
        self.figures = figures
        self._measured = measured
        self._first_figures = figures if self._is_as_begun(measured) else self._first_figures
        lesson = self._shown.lesson
        step = self._shown.number + 1
        exercise = exercise_of(self._shown.step, self._shown.state)
        if exercise and exercise.is_met(measured, figures):
            self.progress.record(Attempt.of(lesson.key, step, measured))
        self._write()

    def _ask(self, question: Prediction | None) -> None:
        self.asking.emit(question is not None)
        self.prediction.display(question)

    def _write(self) -> None:
        if (opened := self._shown) is None:
            return
        question = self._open_question
        is_as_begun = self._is_as_begun(self._session.state)
        self._ask(question)
        title = "What do you expect?" if question else opened.step.get("title", "")
        self.card.display(opened, title, can_restore=not is_as_begun)
        if question:
            self.card.write_remarks({})
            return
        # A student who is quicker than the worker leaves no first figures to keep.
        has_tasks = any("try" in each for each in opened.lesson.steps)
        keeps_first = has_tasks and bool(self._first_figures)
        figure = partial(self._figure, self._first_figures if keeps_first else self.figures)
        self.card.write_text(opened, figure, is_past=keeps_first and not is_as_begun)
        offers_answer = "question" in opened.step and not self._is_revealed
        self.card.write_remarks(self._remarks(opened, figure), offers_answer)

    def _remarks(self, opened: OpenedStep, figure: Callable[[str], str]) -> dict[str, Remark]:
        step = opened.step
        mistakes = opened.mistakes
        choice = self._choices.get(opened.number)
        was_asked = choice is not None or self.is_presented
        answer = step.get("answer", "") if self._is_revealed else ""
        return {
            "formula": Remark(step.get("formula", ""), "formula"),
            "task": self._task(opened),
            "outcome": _outcome(prediction_of(step), choice) if was_asked else Remark(),
            "question": Remark(plain(f"{step.get('question', '')} {answer}", figure)),
            "mistakes": Remark(mistakes and f"A mistake in this step: {mistakes}.", "warning"),
            "ahead": _question_ahead(opened) if self.is_printing else Remark(),
        }

    def _task(self, opened: OpenedStep) -> Remark:
        """Return what to try. The line is grey while its figures are not those of the screen."""
        state = self._session.state
        exercise = exercise_of(opened.step, opened.state)
        text = plain(opened.step.get("try", ""), partial(self._figure, self.figures))
        is_met = self.progress.is_met(opened.lesson, opened.number + 1) and not self.is_printing
        if exercise and is_met:
            return Remark(f"✓ Done. {text}", "solved")
        if exercise and not exercise.allows(state):
            return Remark(f"☐ Exercise. {text} {_STRAYED}", "warning")
        is_current = self._measured and self._measured.unviewed == state.unviewed
        start = "☐ Exercise." if exercise else "Try it."
        return Remark(text and f"{start} {text}", "task" if is_current else "muted")

    def _figure(self, figures: Figures, name: str) -> str:
        assert self._shown is not None
        if name not in figures_of(self._shown.state.lab):
            return f"{{{name}}}"
        return spelt(figures.get(name, "unknown" if figures else "…"))


def _outcome(prediction: Prediction | None, choice: int | None) -> Remark:
    """Return how a prediction has turned out. Without a choice, that is only its answer."""
    if prediction is None:
        return Remark()
    right = prediction.choices[prediction.right]
    if choice is None or choice >= len(prediction.choices):
        return Remark(f"The answer: “{right}”", "muted")
    if choice == prediction.right:
        return Remark(f"You expected it: “{right}”", "solved")
    return Remark(f"You chose “{prediction.choices[choice]}” The answer: “{right}”", "warning")


def _question_ahead(opened: OpenedStep) -> Remark:
    """Return the next step's question, so that a printed page asks before the next one shows."""
    following = opened.lesson.steps[opened.number + 1 :]
    if not (prediction := following and prediction_of(following[0])):
        return Remark()
    choices = "  ".join(f"({place})\xa0{text}" for place, text in enumerate(prediction.choices, 1))
    return Remark(f"Before you turn: {prediction.question}  {choices}", "ahead")

"""The course as a list of its parts, with a tick at each lesson that is done."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QIcon, QShowEvent
from PySide6.QtWidgets import QWidget

from normscope_app.gui.folds import Fold
from normscope_app.gui.icons import icon
from normscope_app.gui.lessons.progress import CourseProgress
from normscope_app.gui.theme import Theme
from normscope_app.gui.widgets import column, label, link, named, row
from normscope_app.state.course import course
from normscope_app.state.lessons import Lesson


def tick(progress: CourseProgress, theme: Theme, *lessons: Lesson) -> QIcon:
    """Return the icon that says whether none, some or all of the lessons' exercises are met."""
    met, whole = progress.count(*lessons)
    if met == whole:
        return icon("check-circle-fill", theme.colors.good)
    return icon("circle-half-fill", theme.colors.good) if met else icon("circle")


def exercises_met(progress: CourseProgress, *lessons: Lesson) -> str:
    met, whole = progress.count(*lessons)
    return f"{met} of {whole} exercises" if whole > 1 else f"{met} of {whole} exercise"


class CourseList(QWidget):
    """A fold for each part, of which one is open. `chosen` carries the `Lesson` that is clicked."""

    chosen = Signal(object)

    def __init__(self, progress: CourseProgress, theme: Theme, width: int) -> None:
        super().__init__()
        self._progress = progress
        self._theme = theme
        self._count = named(label(role="muted"), "course_progress", "Exercises met")
        self._links = {}
        self._folds = {}
        for number, (part, lessons) in enumerate(course().items(), 1):
            for lesson in lessons:
                start = partial(self.chosen.emit, lesson)
                self._links[lesson.name] = link(lesson.title, f"lesson_{lesson.name}", start, width)
            links = (self._links[lesson.name] for lesson in lessons)
            about = label(part.summary, "small", wrap=True)
            fold = self._folds[part] = Fold(part.title, f"part_{number}", about, *links)
            fold.heading.toggled.connect(partial(self._close_others, fold))
        heading = row(label("The course", "title"), None, self._count)
        self.setLayout(column(heading, column(*self._folds.values(), spacing=0), spacing=4))
        progress.changed.connect(self._mark)
        theme.changed.connect(self._mark)

    def showEvent(self, _event: QShowEvent) -> None:
        """Open the first part that has exercises left."""
        self._mark()
        left = (part for part, lessons in course().items() if not self._progress.is_done(*lessons))
        self._folds[next(left, next(iter(self._folds)))].heading.setChecked(True)

    def _mark(self) -> None:
        progress = self._progress
        parts = course()
        everything = [lesson for lessons in parts.values() for lesson in lessons]
        self._count.setText(exercises_met(progress, *everything))
        for lesson in everything:
            self._links[lesson.name].setIcon(tick(progress, self._theme, lesson))
            self._links[lesson.name].setAccessibleDescription(exercises_met(progress, lesson))
        for part, lessons in parts.items():
            met, whole = progress.count(*lessons)
            self._folds[part].set_note(f"{met} of {whole}" if met else "")

    def _close_others(self, opened: Fold, is_open: bool) -> None:
        for fold in self._folds.values() if is_open else ():
            fold.heading.setChecked(fold is opened)

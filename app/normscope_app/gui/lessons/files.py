"""The files that lessons give: a student's work to hand in, and a lecturer's slides."""

import sys
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QProcess, Qt
from PySide6.QtWidgets import QInputDialog, QWidget

from normscope import InputError
from normscope.formats.numerals import plural
from normscope_app.gui.dialogs import ask_to_save
from normscope_app.gui.exporter import Exporter
from normscope_app.gui.labs.lab import Export
from normscope_app.gui.lessons.player import LessonPlayer
from normscope_app.gui.preferences import Preferences
from normscope_app.gui.theme import DARK, Theme
from normscope_app.gui.views.bars import Notice
from normscope_app.jobs.exporting import write_file
from normscope_app.state.documents import hand_in_text
from normscope_app.state.exercises import Attempt, HandIn
from normscope_app.state.lessons import Lesson

_NOTHING_MET = "You have met no exercise yet. A lesson ticks each one that you meet."


class LessonFiles(QObject):
    """The commands of the menu Lessons that write or delete something."""

    def __init__(
        self,
        window: QWidget,
        player: LessonPlayer,
        exporter: Exporter,
        notice: Notice,
        theme: Theme,
    ) -> None:
        super().__init__(window)
        self._window = window
        self._player = player
        self._exporter = exporter
        self._notice = notice
        self._theme = theme

    def hand_in(self) -> None:
        """Ask for the student's name and for a file, and write all met exercises to that."""
        try:
            attempts = self._player.progress.attempts()
        except InputError as error:
            self._notice.fail(error)
            return
        if not attempts:
            self._notice.tell(_NOTHING_MET)
            return
        dialog = QInputDialog(self._window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Hand in your work")
        dialog.setLabelText(f"You have met {plural(len(attempts), 'exercise')}. What is your name?")
        dialog.setTextValue(Preferences.of(self._window).get("student", ""))
        dialog.textValueSelected.connect(partial(self._save_work, attempts))
        dialog.open()

    def offer_to_forget(self) -> None:
        def forget() -> None:
            self._player.progress.clear()
            Preferences.of(self._window).remove("student")
            self._notice.tell("The course starts afresh.")

        self._notice.tell("Forget every exercise that you have met? That is for good.")
        self._notice.offer("Forget", forget)

    def export_slides(self) -> None:
        if lesson := self._player.lesson:
            draw = partial(self._draw_slides, lesson)
            ask_to_save(self._window, "Export the slides", ["PDF (*.pdf)"], draw)

    def _save_work(self, attempts: tuple[Attempt, ...], name: str) -> None:
        Preferences.of(self._window).set("student", name)
        data = hand_in_text(HandIn(name=name.strip(), exercises=attempts)).encode()
        kinds = ["Work to hand in (*.json)"]
        self._exporter.export(
            Export("work to hand in", kinds, lambda _, path: write_file(data, path))
        )

    def _draw_slides(self, lesson: Lesson, path: Path) -> None:
        """Run the command that draws slides. A process of its own leaves this window as it is."""
        theme = "dark" if self._theme.colors is DARK else "light"
        words = f"--lesson={lesson.name or lesson.path}", f"--slides={path}", f"--theme={theme}"
        process = QProcess(self)
        process.finished.connect(lambda status, _: self._report(process, path, status))
        process.errorOccurred.connect(lambda _: self._report(process, path, -1))
        process.start(sys.executable, ["-P", "-m", "normscope_app", *words])
        self._notice.tell(f"Drawing {plural(len(lesson.steps), 'slide')}. You can go on working.")

    def _report(self, process: QProcess, path: Path, status: int) -> None:
        said = bytes(process.readAllStandardError().data()).decode(errors="replace").splitlines()
        if status:
            cause = said[-1].removeprefix("normscope: ") if said else process.errorString()
            self._notice.fail(InputError(f"The slides were not written: {cause}"))
        else:
            self._notice.tell(f"Saved {path}.")

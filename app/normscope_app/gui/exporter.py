"""Getting things out of the session: files, figures and text for the clipboard."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer, QPoint
from PySide6.QtGui import QGuiApplication, QPainter, QPixmap
from PySide6.QtWidgets import QWidget

from normscope import InputError
from normscope_app.gui.dialogs import ask_for_folder, ask_to_save
from normscope_app.gui.figure_sheet import SHARPNESS, FigureSheet
from normscope_app.gui.labs.lab import Export, Lab
from normscope_app.gui.preferences import Preferences
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.views.bars import Notice
from normscope_app.jobs.exporting import sparing_inputs, write_file, write_session, write_settings
from normscope_app.jobs.job import Job
from normscope_app.state.state import State

_PICTURE_KINDS = ["PNG (*.png)", "SVG (*.svg)"]
_CARD_SHARPNESS = 4


class Exporter:
    """Saves and copies results.

    Each export is of the state at that moment, never of a stale frame.
    """

    def __init__(
        self, window: QWidget, session: Session, runner: JobRunner, notice: Notice
    ) -> None:
        self._window = window
        self._session = session
        self._runner = runner
        self._notice = notice

    def save_session(self, then: Callable[[], object] | None = None) -> None:
        """Save the session, and call `then` once it is saved. Ask where only if it has no name."""
        if self._session.file:
            self._save_session(then, self._session.file)
        else:
            self.save_session_as(then)

    def save_session_as(self, then: Callable[[], object] | None = None) -> None:
        save = partial(self._save_session, then)
        ask_to_save(self._window, "Save the session", ["Session (*.json)"], save)

    def _save_session(self, then: Callable[[], object] | None, path: Path) -> None:
        state = self._session.state

        def saved(message: str) -> None:
            self._session.file = path
            self._session.mark_saved(state)
            Preferences.of(self._window).add_recent(str(path))
            self._notice.tell(message)
            if then:
                then()

        self._runner.start(sparing_inputs(state, path, write_session(state, path)), saved)

    def save_settings(self) -> None:
        write = partial(self._write, write_settings)
        ask_to_save(self._window, "Save the settings", ["Settings (*.json)"], write)

    def export_figure(self, figure: QWidget, is_settled: Callable[[], bool]) -> None:
        """Ask for a file, and draw a lab's figure anew into it at the size of a slide."""

        def chosen(path: Path) -> None:
            FigureSheet(figure, is_settled, partial(self._write_picture, path, SHARPNESS))

        ask_to_save(self._window, "Export the figure", _PICTURE_KINDS, chosen)

    def export_card(self, card: QWidget) -> None:
        """Ask for a file, and draw one card anew into it, several times as sharp as the screen."""
        write = partial(self._write_picture, sharpness=_CARD_SHARPNESS, widget=card)
        ask_to_save(self._window, "Export the card", _PICTURE_KINDS, write)

    def export(self, export: Export) -> None:
        title = f"Export the {export.what}"
        if export.kinds:
            ask_to_save(self._window, title, export.kinds, partial(self._write, export.job))
        else:
            ask_for_folder(self._window, f"{title} into a folder", partial(self._write, export.job))

    def copy_script(self, lab: Lab) -> None:
        self._runner.start(lab.script(self._session.state), partial(self._copy_code, "A script"))

    def copy_command(self, lab: Lab) -> None:
        try:
            self._copy_code("A command", lab.command(self._session.state))
        except InputError as error:
            self._notice.fail(error)

    def copy(self, what: str, text: str) -> None:
        QGuiApplication.clipboard().setText(text)
        self._notice.tell(f"{what} is on the clipboard.")

    def _copy_code(self, what: str, code: str) -> None:
        self.copy(what, code)
        if any(map(self._runner.is_scratch, self._session.state.files)):
            self._notice.tell(
                f"{what} is on the clipboard. The code reads a temporary file, which goes when the "
                "window closes; saving the session keeps a copy."
            )

    def _write_picture(self, path: Path, sharpness: float, widget: QWidget) -> None:
        try:
            self._write(lambda *_: write_file(figure_bytes(path, widget, sharpness), path), path)
        except InputError as error:
            self._notice.fail(error)

    def _write(self, job: Callable[[State, Path], Job], path: Path) -> None:
        state = self._session.state
        self._runner.start(sparing_inputs(state, path, job(state, path)), self._notice.tell)


def figure_bytes(path: Path, widget: QWidget, sharpness: float) -> bytes:
    """Return a widget, drawn this many times larger, as the PNG or SVG that the path asks for."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"cannot write {path.name}: end the name in .png or .svg")
    memory = QBuffer()
    memory.open(QBuffer.OpenModeFlag.WriteOnly)  # Qt would not report a file that it cut short.
    if path.suffix.lower() == ".svg":
        _draw_svg(memory, widget, sharpness)
    else:
        _drawn(widget, sharpness).save(memory, "PNG")
    return bytes(memory.data().data())


def _drawn(widget: QWidget, sharpness: float) -> QPixmap:
    picture = QPixmap(widget.size() * sharpness)
    picture.setDevicePixelRatio(sharpness)
    widget.render(picture)
    return picture


def _draw_svg(memory: QBuffer, widget: QWidget, sharpness: float) -> None:
    from PySide6.QtSvg import QSvgGenerator

    svg = QSvgGenerator()
    svg.setOutputDevice(memory)
    svg.setSize(widget.size() * sharpness)
    svg.setViewBox(widget.rect())
    svg.setResolution(widget.logicalDpiX())
    with QPainter(svg) as painter:
        widget.render(painter, QPoint())

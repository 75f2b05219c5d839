"""Getting things out of the session: files, figures and text for the clipboard."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer, QPoint
from PySide6.QtGui import QGuiApplication, QPainter, QPixmap
from PySide6.QtWidgets import QWidget

from normscope import InputError
from normscope.files.writers import write_bytes
from normscope_app.gui.dialogs import ask_to_save
from normscope_app.gui.labs.lab import Export, Lab
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.slides import Slide
from normscope_app.gui.views.bars import Notice
from normscope_app.model import documents


class Exporter:
    """What it saves is the state at the moment of saving, never a stale frame or a preview."""

    def __init__(
        self, window: QWidget, session: Session, runner: JobRunner, notice: Notice
    ) -> None:
        self._window = window
        self._session = session
        self._runner = runner
        self._notice = notice
        self.makes_slides = False

    def save_session(self) -> None:
        self._ask(
            "Save the session",
            ["Session (*.json)"],
            lambda path: documents.save_session(path, self._session.state),
        )

    def save_settings(self) -> None:
        self._ask(
            "Save the settings",
            ["Settings (*.json)"],
            lambda path: documents.save_settings(path, self._session.state.settings),
        )

    def export_figure(self, figure: QWidget, is_settled: Callable[[], bool]) -> None:
        def chosen(path: Path) -> None:
            def save(widget: QWidget) -> None:
                self._write(partial(save_figure, widget=widget), path)

            if self.makes_slides:
                Slide(figure, is_settled, save)
            else:
                save(figure)

        ask_to_save(self._window, "Export the figure", ["PNG (*.png)", "SVG (*.svg)"], chosen)

    def export(self, export: Export) -> None:
        def chosen(path: Path) -> None:
            self._runner.start(export.job(self._session.state, path), self._notice.tell)

        ask_to_save(self._window, f"Export the {export.what}", export.kinds, chosen)

    def copy_script(self, lab: Lab) -> None:
        self._runner.start(lab.script(self._session.state), partial(self.copy, "A script"))

    def copy_command(self, lab: Lab) -> None:
        self.copy("A command", lab.command(self._session.state))

    def copy(self, what: str, text: str) -> None:
        QGuiApplication.clipboard().setText(text)
        self._notice.tell(f"{what} is on the clipboard.")

    def _ask(self, title: str, kinds: list[str], write: Callable[[Path], object]) -> None:
        ask_to_save(self._window, title, kinds, partial(self._write, write))

    def _write(self, write: Callable[[Path], object], path: Path) -> None:
        try:
            write(path)
        except InputError as error:
            self._notice.fail(error)
        else:
            self._notice.tell(f"Saved {path}.")


def save_figure(path: Path, widget: QWidget) -> None:
    """Save a widget as it looks, as PNG or SVG."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"cannot write {path.name}: end the name in .png or .svg")
    memory = QBuffer()
    memory.open(QBuffer.OpenModeFlag.WriteOnly)  # Qt would not report a file that it cut short.
    if path.suffix.lower() == ".svg":
        _draw_svg(memory, widget)
    else:
        _drawn(widget).save(memory, "PNG")
    write_bytes(path, bytes(memory.data().data()))


def _drawn(widget: QWidget) -> QPixmap:
    if not (sharpness := widget.property("sharpness")):
        return widget.grab()
    picture = QPixmap(widget.size() * sharpness)
    picture.setDevicePixelRatio(sharpness)
    widget.render(picture)
    return picture


def _draw_svg(memory: QBuffer, widget: QWidget) -> None:
    from PySide6.QtSvg import QSvgGenerator

    svg = QSvgGenerator()
    svg.setOutputDevice(memory)
    svg.setSize(widget.size() * (widget.property("sharpness") or 1))
    svg.setViewBox(widget.rect())
    svg.setResolution(widget.logicalDpiX())
    with QPainter(svg) as painter:
        widget.render(painter, QPoint())

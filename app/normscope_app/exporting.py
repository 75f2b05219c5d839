"""Getting things out of the session: files, figures and text for the clipboard."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from PySide6.QtCore import QPoint
from PySide6.QtGui import QGuiApplication, QPainter
from PySide6.QtWidgets import QWidget

from normscope import InputError
from normscope.files.writers import replacing, save_array
from normscope_app import documents, snippets
from normscope_app.desk import Desk
from normscope_app.dialogs import ask_to_save
from normscope_app.frames.normalization import NormalizationFrames
from normscope_app.frames.segmentations import Segmentations
from normscope_app.frames.workshop import Progress
from normscope_app.worker import Channel

_ARRAYS = ["NumPy (*.npy)", "Float TIFF (*.tif)", "CSV (*.csv)"]
_LABELS = ["NumPy (*.npy)", "16-bit PNG (*.png)", "CSV (*.csv)", "TIFF (*.tif)"]


class Exporting:
    """Arrays are those of the state at the moment of saving, never a stale frame or a preview."""

    def __init__(
        self, desk: Desk, frames: NormalizationFrames, segmentations: Segmentations
    ) -> None:
        self._desk, self._frames, self._segmentations = desk, frames, segmentations

    def save_session(self) -> None:
        self._ask(
            "Save the session",
            ["Session (*.json)"],
            lambda path: documents.save_session(path, self._desk.state),
        )

    def save_settings(self) -> None:
        self._ask(
            "Save the settings",
            ["Settings (*.json)"],
            lambda path: documents.save_settings(path, self._desk.state.settings),
        )

    def export_figure(self, figure: Callable[[], QWidget]) -> None:
        self._ask(
            "Export the figure",
            ["PNG (*.png)", "SVG (*.svg)"],
            lambda path: save_figure(path, figure()),
        )

    def export_array(self, what: str) -> None:
        """`what` is "output", "error" or "labels"."""

        def chosen(path: Path) -> None:
            self._desk.run(Channel.FILES, self._write_array(path, what), self._desk.notice.tell)

        ask_to_save(
            self._desk.window,
            f"Export the {what}",
            _LABELS if what == "labels" else _ARRAYS,
            chosen,
        )

    def copy_python(self) -> None:
        job = partial(snippets.as_python, self._desk.state, self._desk.workshop.inputs)
        self._desk.call(Channel.FILES, job, partial(self.copy, "A script"))

    def copy_command(self) -> None:
        self.copy("A command", snippets.as_command(self._desk.state))

    def copy(self, what: str, text: str) -> None:
        QGuiApplication.clipboard().setText(text)
        self._desk.notice.tell(f"{what} is on the clipboard.")

    def _ask(self, title: str, kinds: list[str], write: Callable[[Path], object]) -> None:
        def chosen(path: Path) -> None:
            try:
                write(path)
            except InputError as error:
                self._desk.notice.fail(error)
            else:
                self._desk.notice.tell(f"Saved {path}.")

        ask_to_save(self._desk.window, title, kinds, chosen)

    def _write_array(self, path: Path, what: str) -> Iterator[Progress | str]:
        state = self._desk.state
        if what == "labels":
            yield from self._segmentations.work_on(state)
            array = self._segmentations.of(state).segments.labels
        else:
            yield from self._frames.prepare(state)
            outcome = self._frames.outcome(state)
            array = outcome.result.output if what == "output" else outcome.accuracy.error
        save_array(path, array)
        yield f"Saved {path}."


def save_figure(path: Path, widget: QWidget) -> None:
    """Save a widget as it looks, as PNG or SVG."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"cannot write {path.name}: end the name in .png or .svg")
    with replacing(path) as temporary:
        temporary.touch()
        if path.suffix.lower() == ".svg":
            _save_svg(temporary, widget)
        elif not widget.grab().save(str(temporary), "PNG"):
            raise InputError(f"cannot write {path}")


def _save_svg(path: Path, widget: QWidget) -> None:
    from PySide6.QtSvg import QSvgGenerator

    svg = QSvgGenerator()
    svg.setFileName(str(path))
    svg.setSize(widget.size())
    svg.setViewBox(widget.rect())
    svg.setResolution(widget.logicalDpiX())
    with QPainter(svg) as painter:
        widget.render(painter, QPoint())

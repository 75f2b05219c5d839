"""A lesson as a PDF, with a page for each step."""

from collections.abc import Callable

from PySide6.QtCore import QBuffer, QMarginsF, QPoint, QSizeF
from PySide6.QtGui import QPageSize, QPainter, QPdfWriter

from normscope import InputError
from normscope_app.gui.window import Window
from normscope_app.state.lessons import Lesson

_SHARPNESS = 1.5
"""Pictures have this many times the window's pixels. Text and lines are drawn as such."""


def slides_of(lesson: Lesson, window: Window, settle: Callable[[], object]) -> bytes:
    """Present a lesson in a window that nobody sees, and return each step's slide as a page.

    `settle` returns once the window has shown all that it will.
    """
    player = window.lessons
    player.is_printing = True
    player.card.buttons.hide()
    window.setProperty("sharpness", _SHARPNESS)
    window.set_presenting(True, full_screen=False)
    player.start(lesson)
    settle()
    memory = QBuffer()
    memory.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = _writer(memory, lesson.title, window)
    with QPainter(writer) as painter:
        for number in range(len(lesson.steps)):
            if number:
                writer.newPage()
                player.turn(1)
                settle()
            if error := player.mistakes or window.notice.error:
                raise InputError(f"step {number + 1} of {lesson.path.name}: {error}")
            window.setFocus()  # No field shows a cursor then.
            window.render(painter, QPoint())
    return bytes(memory.data().data())


def _writer(memory: QBuffer, title: str, window: Window) -> QPdfWriter:
    """Return a writer whose pages have the window's size, and its pixels as their unit."""
    writer = QPdfWriter(memory)
    writer.setTitle(title)
    writer.setCreator("normscope")
    writer.setResolution(window.logicalDpiX())
    inches = QSizeF(window.size()) / window.logicalDpiX()
    writer.setPageSize(QPageSize(inches, QPageSize.Unit.Inch))
    writer.setPageMargins(QMarginsF())
    return writer

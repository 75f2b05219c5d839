"""Running the window, for a user, a screenshot or slides."""

import signal
from functools import partial
from pathlib import Path

from PySide6.QtCore import QCoreApplication, QEventLoop, QSettings, QSize, Qt, QTimer
from PySide6.QtWidgets import QApplication

from normscope.files.overwriting import note_inputs
from normscope.files.writers import write_bytes
from normscope.warmup import gc_frozen
from normscope_app.gui.exporter import figure_bytes
from normscope_app.gui.slide_deck import slides_of
from normscope_app.gui.window import Window
from normscope_app.gui.work_store import usual_folder
from normscope_app.state.lessons import Lesson
from normscope_app.state.start import Start

_POLL_MS = 40
_WINDOW_FRAME = QSize(0, 32)


def launch(
    start: Start, theme: str | None, max_values: int, screenshot: Path | None, presents: bool
) -> int:
    application = _application()
    preferences = None if screenshot else QSettings("normscope", "normscope")
    with gc_frozen():
        window = Window(theme, max_values, preferences, None if screenshot else usual_folder())
    if not screenshot:
        QApplication.setWindowIcon(window.windowIcon())
        window.resize(window.size().boundedTo(window.screen().availableSize() - _WINDOW_FRAME))
        window.last_session.restore_window()
    # A screenshot's window stays off the screen, where no window manager can shrink it.
    window.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen, screenshot is not None)
    window.show()
    window.set_presenting(presents, full_screen=not screenshot)
    window.start(start, resumes=start == Start())
    try:
        if screenshot:
            _take_screenshot(window, screenshot)
            return 0
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        return application.exec()
    finally:
        window.close_without_asking()


def write_slides(lesson: Lesson, theme: str | None, max_values: int, path: Path) -> None:
    """Write a lesson as a PDF. Its pages are light unless another theme is asked for."""
    _application()
    window = Window(theme or "light", max_values)
    window.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    window.show()
    try:
        write_bytes(path, slides_of(lesson, window, partial(settle, window)))
    finally:
        window.close_without_asking()


def _application() -> QCoreApplication:
    return QApplication.instance() or QApplication(["normscope", "-style", "Fusion"])


def settle(window: Window) -> None:
    """Run the event loop until nothing more will change."""
    loop = QEventLoop()
    calm = 0
    while calm < 2:
        QTimer.singleShot(_POLL_MS, loop.quit)
        loop.exec()
        calm = calm + 1 if window.presenter.is_settled else 0


def _take_screenshot(window: Window, path: Path) -> None:
    settle(window)
    if error := window.opener.start_error or window.notice.error:
        raise error
    note_inputs(map(Path, window.session.state.files))
    write_bytes(path, figure_bytes(path, window, sharpness=1))

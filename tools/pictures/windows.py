"""Opening a window off the screen, and taking its picture."""

import io

from PIL import Image
from PySide6.QtCore import QBuffer, QEventLoop, QTimer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QWidget

from normscope_app.cli import parser_for
from normscope_app.cli.window import start_of
from normscope_app.gui.launch import settle
from normscope_app.gui.window import Window
from normscope_app.state.gallery import CARDS
from normscope_app.state.start import Start

_TRAINING_STEPS = 300


def opened(*words: str, size: tuple[int, int] | None = None) -> Window:
    """Return a window as the command line would open it."""
    arguments = parser_for(None).parse(words)
    window = Window(arguments.theme)
    start = start_of(arguments)
    if size:
        window.resize(*size)
    window.show()
    window.set_presenting(arguments.present, full_screen=False)
    window.start(start, resumes=start == Start())
    settle(window)
    return window


def open_card(window: Window, name: str) -> None:
    """Open a card of the gallery. Networks that start to learn are stopped at a fixed step."""
    window.open_card(CARDS[name])
    while CARDS[name].lab == "training" and not window.session.state.view.steps:
        wait(10)
    if CARDS[name].lab == "training":
        window.lab.pause()
        window.session.look(steps=_TRAINING_STEPS)
    settle(window)


def wait(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def picture_of(widget: QWidget, sharpness: float = 1) -> Image.Image:
    drawn = QPixmap(widget.size() * sharpness)
    memory = QBuffer()
    drawn.setDevicePixelRatio(sharpness)
    QWidget.render(widget, drawn)
    drawn.save(memory, "BMP")
    return Image.open(io.BytesIO(memory.data().data())).convert("RGB")

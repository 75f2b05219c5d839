"""Labelling in the real window: from a click to the painted stroke, and on to the next image."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from PySide6.QtWidgets import QApplication, QPushButton

from benchmarks.measuring import seconds, table
from benchmarks.photographs import photograph
from benchmarks.window import opened
from normscope_app.gui.launch import settle
from normscope_app.gui.window import Window

_CLICKS = 20


def _until_drawn_by_the_worker(window: Window, before: object) -> None:
    while window.lab.frame.state.strokes is before:
        QApplication.processEvents()


def _times_of_strokes(window: Window, width: int) -> Iterator[tuple[float, float]]:
    panels = window.lab.panels
    for click in range(_CLICKS):
        place = click * width // _CLICKS, 100
        before = window.session.state.strokes
        shown = seconds(lambda at=place: (panels.clicked.emit(at), panels.repaint()))
        yield shown, shown + seconds(lambda old=before: _until_drawn_by_the_worker(window, old))
        settle(window)


def _next_image(window: Window) -> None:
    source = window.session.state.source
    window.findChild(QPushButton, "next_to_do").click()
    while window.lab.frame.state.source == source or window.lab.frame.shown.is_preview:
        QApplication.processEvents()


def _row(height: int, width: int) -> tuple[object, ...]:
    with tempfile.TemporaryDirectory() as folder:
        for name in "ab":
            Image.fromarray(photograph(height, width)).save(Path(folder, f"{name}.jpg"))
        with opened(folder, "--preset", "superpixels-precise") as window:
            window.session.look(brush=1)
            settle(window)
            shown, kept = map(
                statistics.median, zip(*_times_of_strokes(window, width), strict=True)
            )
            following = seconds(lambda: _next_image(window))
    return f"{width} x {height}", 1000 * shown, 1000 * kept, 1000 * following


def main() -> None:
    table(
        "Labelling, in milliseconds",
        "Photograph | A stroke shows | It is in the session and its frame | The next image shows",
        (_row(*shape) for shape in ((1080, 1920), (3000, 4000))),
    )

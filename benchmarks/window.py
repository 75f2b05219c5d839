"""The real window under the hand: from a slider's move to the painted frame."""

import contextlib
import functools
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QEventLoop, QObject, Qt, QTimer
from PySide6.QtWidgets import QApplication, QSlider

import normscope as ns
from benchmarks.measuring import table
from benchmarks.photographs import bsds, photograph
from normscope.warmup import ALL, Warmup
from normscope_app.cli import parser_for
from normscope_app.cli.window import start_of
from normscope_app.gui.launch import settle
from normscope_app.gui.window import Window


class SliderDriver(QObject):
    """Holds a slider. It notes each wait for a frame, and each time that a 1 ms timer is late."""

    def __init__(self, window: Window, name: str) -> None:
        super().__init__()
        self._window = window
        self._loop = QEventLoop()
        (self._slider,) = (s for s in window.findChildren(QSlider, name) if s.isVisible())
        self._is_answered = False
        self._ticks = []
        self._timer = QTimer(self, interval=1, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(lambda: self._ticks.append(time.perf_counter()))
        window.presenter.shown.connect(self._hear)
        *_, last = (panel for panel in window.lab.panels.panels if panel.isVisible())
        last.plot.viewport().installEventFilter(self)

    def drag(self, moves: int) -> tuple[list[float], float]:
        """The milliseconds that each move took to show, and the GUI thread's longest pause."""
        sweep = itertools.cycle([*range(60, 140), *range(140, 60, -1)])
        self._slider.setSliderDown(True)
        self._ticks.clear()
        self._timer.start()
        waits = [self._move(position) for position in itertools.islice(sweep, moves)]
        self._timer.stop()
        self._slider.setSliderDown(False)
        settle(self._window)
        return waits, 1000 * float(np.diff(self._ticks).max())

    def _move(self, position: int) -> float:
        started = time.perf_counter()
        self._is_answered = False
        self._slider.setValue(position)
        self._loop.exec()
        return 1000 * (time.perf_counter() - started)

    def whole_frame(self) -> float:
        """The milliseconds from one move to the exact result, which follows any preview."""
        started = time.perf_counter()
        lab = self._window.lab
        self._slider.setValue(self._slider.value() + 1)
        state = self._window.session.state
        while lab.frame.state != state or lab.frame.pictures[0].title.startswith("Preview"):
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        return 1000 * (time.perf_counter() - started)

    def _hear(self, frame: Any) -> None:
        self._is_answered = frame.state == self._window.session.state

    def eventFilter(self, _watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint and self._is_answered:
            self._loop.quit()  # The loop ends once this whole paint of the window is done.
        return False


@functools.cache
def application() -> QApplication:
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    made = QApplication(["normscope"])
    made.setStyle("Fusion")
    ns.set_threads()
    Warmup().wait(ALL)
    return made


@contextlib.contextmanager
def opened(*words: str) -> Iterator[Window]:
    application()
    window = Window()
    window.show()
    window.start(start_of(parser_for(None).parse(words)))
    settle(window)
    try:
        yield window
    finally:
        window.close_without_asking()


def _with_window(path: Path, flags: str, precision: str, use: Callable[[Window], tuple]) -> tuple:
    with opened(str(path), *flags.split()) as window:
        window.session.set(window.session.state.tuned("normalization", precision=precision))
        settle(window)
        return use(window)


def _drags(folder: Path) -> Iterator[tuple[object, ...]]:
    def drag(name: str, moves: int, window: Window) -> tuple[float, ...]:
        waits, pause = (driver := SliderDriver(window, name)).drag(moves)
        whole = statistics.median(driver.whole_frame() for _ in range(3))
        return statistics.median(waits), float(np.quantile(waits, 0.95)), pause, whole

    for size, lab, precision, name, moves in (
        ("1080p", "normalization", "fp32", "eps", 100),
        ("1080p", "normalization", "fp16", "eps", 100),
        ("1080p", "superpixels", "fp32", "color_std", 60),
        ("50 megapixels", "normalization", "fp32", "eps", 10),
        ("50 megapixels", "superpixels", "fp32", "color_std", 10),
    ):
        what = f"{name}, {'preview' if lab == 'superpixels' else precision}"
        use = partial(drag, name, moves)
        yield size, what, *_with_window(folder / f"{size}.npy", f"--lab {lab}", precision, use)
    use = partial(drag, "count", 160)
    flags = "--preset superpixels-precise"
    yield "481 x 321", "count, merge", *_with_window(folder / "small.npy", flags, "fp32", use)


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def _memory(window: Window) -> tuple[float, ...]:
    driver = SliderDriver(window, "eps")
    sizes = []
    for moves in 100, 1000, 1000:
        driver.drag(moves)
        sizes.append(_resident_megabytes())
    return tuple(sizes)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "small.npy", next(iter(bsds().values()), photograph(321, 481)))
        np.save(folder / "1080p.npy", photograph(1080, 1920))
        np.save(folder / "50 megapixels.npy", photograph(5780, 8660))
        if Path("/proc/self/statm").exists():
            sizes = _with_window(folder / "1080p.npy", "--lab normalization", "fp16", _memory)
            table("Resident megabytes", "After 100 changes | 1,100 | 2,100", [sizes])
        table(
            f"From a slider's move to the painted frame, on {application().platformName()}",
            "Photograph | Slider | Median ms | 95th percentile | Longest pause of the GUI thread | "
            "To the exact result",
            _drags(folder),
        )

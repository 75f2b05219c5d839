"""From starting the process to the window, and to its first result."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.measuring import table

# The real command, with the times at which it has painted the window, a result, and all the rest.
_SPY = """
import sys, time
from PySide6.QtCore import Qt, QTimer
from normscope_app import cli
from normscope_app.gui.window import Window

def start(window, what, start=Window.start):
    def note():
        window.repaint()
        print(time.time())

    def watch():
        if not window.presenter.is_settled:
            return QTimer.singleShot(20, watch)
        note()
        window.close_without_asking()

    QTimer.singleShot(0, note)
    window.presenter.shown.connect(lambda: (note(), watch()), Qt.SingleShotConnection)
    start(window, what)

Window.start = start
cli.main(sys.argv[1:])
"""


def _seconds(flags: str, cache: str | None) -> list[float]:
    environment = {} if "DISPLAY" in os.environ else {"QT_QPA_PLATFORM": "offscreen"}
    environment |= os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    command = [sys.executable, "-c", _SPY, *flags.split()]
    started = time.time()
    said = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    return [float(word) - started for word in said.split()]


def _first_ever(flags: str) -> list[float]:
    with tempfile.TemporaryDirectory() as empty_cache:
        return _seconds(flags, empty_cache)


def _rows() -> Iterator[tuple[object, ...]]:
    subprocess.run([sys.executable, "-m", "normscope.warmup"], check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", "app", "compute"], check=True)
    for lab in "normalization", "superpixels":
        flags = f"--lab {lab}"
        cached = [_seconds(flags, None) for _ in range(7)]
        first = [_first_ever(flags) for _ in range(3)]
        for name, runs in ("Kernels cached", cached), ("First start ever", first):
            yield name, lab, *map(statistics.median, zip(*runs, strict=True))


def main() -> None:
    table(
        "Starting",
        "Start | Lab | Seconds to the window | To the first result | To everything",
        _rows(),
    )

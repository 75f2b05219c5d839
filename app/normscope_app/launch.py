"""Starting the window from the command line, for a user or for a screenshot."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from normscope import SettingsError
from normscope.preset_table import Preset, preset_row
from normscope.warmup import gc_frozen
from normscope_app import documents
from normscope_app.commands import flags
from normscope_app.frames import reading
from normscope_app.inputs import Inputs
from normscope_app.lessons import Lesson, find_lesson
from normscope_app.opening import Change, with_input, with_preset
from normscope_app.state import Settings, Source, State

if TYPE_CHECKING:
    from normscope_app.window import Window

_POLL_MS = 40


class Start:
    """What the command line asks for. Mistakes in it are found before any window opens."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.error: Exception | None = None
        self.preset: Preset | None = preset_row(arguments.preset) if arguments.preset else None
        self.settings: Settings | None = flags.settings_file(arguments)
        self.lesson: Lesson | None = find_lesson(arguments.lesson) if arguments.lesson else None
        file = arguments.file or State().source.path
        self.source = Source.at(file, arguments.tensor, arguments.shape, arguments.dtype)
        if Path(file).suffix.lower() == ".toml":
            self.lesson = find_lesson(file)

    def steps(self, inputs: Inputs) -> Iterator[reading.Listing | Change]:
        """Open the file. If it holds a choice of arrays, show the sample beside their list."""
        if Path(self.source.path).suffix.lower() == ".json":
            document = documents.load(self.source.file)
            state = document if isinstance(document, State) else State(settings=document)
            yield Change(self._adjusted(state, inputs))
            return
        change = None
        for result in reading.open_file("input", self.source, State, inputs):
            if isinstance(result, Change):
                change = result
            else:
                yield result
        state, note = change or sample(inputs)
        yield Change(
            self._adjusted(state, inputs),
            note if change else f"Choose from {self.source} on the left.",
        )

    def _adjusted(self, state: State, inputs: Inputs) -> State:
        if self.preset:
            state = with_preset(state, self.preset, inputs.input(state.source).layout)
        lab = self.arguments.lab or (self.preset.lab if self.preset else state.lab)
        backend = state.backend if self.arguments.backend == "auto" else self.arguments.backend
        return replace(state, settings=self.settings or state.settings, lab=lab, backend=backend)

    def begin_in(self, window: "Window") -> None:
        """If the file cannot be opened, say so over the sample."""
        from normscope_app.worker import Channel

        desk, filing = window.desk, window.filing

        def deliver(result: reading.Listing | Change) -> None:
            filing.receive("input", self.source, result)
            desk.session.forget_past()

        def fall_back(change: Change, error: Exception) -> None:
            desk.session.set(replace(change.state, lab=self.arguments.lab or change.state.lab))
            window.begin()
            filing.refuse("input", self.source, error)
            self.error = error

        def fail(error: Exception) -> None:
            desk.call(
                Channel.FILES,
                partial(sample, desk.workshop.inputs),
                partial(fall_back, error=error),
            )

        if self.lesson:
            window.lessons.start(self.lesson, fail)
        else:
            desk.run(Channel.FILES, self.steps(desk.workshop.inputs), deliver, fail)


def sample(inputs: Inputs) -> Change:
    """The state that the window opens with."""
    return with_input(State(), State().source, inputs, None)


def launch(arguments: argparse.Namespace) -> int:
    start = Start(arguments)
    _choose_platform(is_screenshot=arguments.screenshot is not None)
    try:
        from PySide6.QtCore import Qt
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        raise SettingsError(
            f"Qt cannot be loaded ({error}); the README lists what it needs"
        ) from None
    application = QApplication.instance() or QApplication(["normscope"])
    QApplication.setStyle("Fusion")
    with gc_frozen():
        from normscope_app.window import Window

    window = Window(arguments.theme, arguments.max_values)
    # Off the screen, no window manager can shrink it.
    window.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen, arguments.screenshot is not None)
    window.show()
    start.begin_in(window)
    try:
        if arguments.screenshot:
            _take_screenshot(window, start, arguments.screenshot)
            return 0
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        return application.exec()
    finally:
        window.close()


def _choose_platform(is_screenshot: bool) -> None:
    """Without a screen Qt would abort the process."""
    told = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    if sys.platform == "linux" and not told:
        if not is_screenshot:
            raise SettingsError(
                "there is no screen; use --screenshot, or a command that needs no window"
            )
        os.environ["QT_QPA_PLATFORM"] = "offscreen"


def settle(window: "Window") -> None:
    """Run the event loop until nothing more will change."""
    from PySide6.QtCore import QEventLoop, QTimer

    loop, calm = QEventLoop(), 0
    while calm < 2:
        QTimer.singleShot(_POLL_MS, loop.quit)
        loop.exec()
        calm = calm + 1 if window.is_settled else 0


def _take_screenshot(window: "Window", start: Start, path: Path) -> None:
    from normscope_app.exporting import save_figure

    settle(window)
    if error := start.error or window.desk.notice.error:
        raise error
    save_figure(path, window)

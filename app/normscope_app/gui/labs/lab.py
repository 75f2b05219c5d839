"""All that the window knows of a lab."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.jobs.job import Job
from normscope_app.model.state import State


class MenuItem(NamedTuple):
    """`enabled` and `checked` are asked each time the menu opens."""

    text: str
    action: Callable[[], object]
    shortcut: QKeySequence.StandardKey | str = ""
    enabled: Callable[[], bool] | None = None
    checked: Callable[[], bool] | None = None


class ArrayExport(NamedTuple):
    """An array that can be saved as one of some `kinds` of file, and the job that yields it."""

    what: str
    kinds: list[str]
    job: Callable[[State], Job]
    shortcut: str = ""


class LabMenus(NamedTuple):
    """What a lab adds to the menus."""

    file: Sequence[MenuItem] = ()
    exports: Sequence[ArrayExport] = ()
    edit: Sequence[MenuItem] = ()
    view: Sequence[MenuItem] = ()


class Lab(QObject):
    """A subclass builds the four widgets and writes the methods that are not implemented here.

    Attributes:
        sidebar: The controls, which scroll.
        footer: What stays below them.
        page: The result.
        figure: The part of the page that is exported as a figure.
        controls: What a lesson can highlight, by name.

    Signals:
        probed: Text about the place under the cursor.
        ran: What computed the frame, and how fast.
        measured: A job that yields a lesson's figures.
        refused: The error in something that the user entered.
        told: Something that the user should know.
        browsing: The user wants to choose a file for this purpose.
        copied: What a text for the clipboard is, and the text.
        outdated: The same state now needs another frame.
    """

    probed = Signal(str)
    ran = Signal(str)
    measured = Signal(object)
    refused = Signal(object)
    told = Signal(str)
    browsing = Signal(str)
    copied = Signal(str, str)
    outdated = Signal()

    sidebar: QWidget
    footer: QWidget
    page: QWidget
    figure: QWidget

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__()
        self.session = session
        self.runner = runner
        self.theme = theme
        self.controls: dict[str, QWidget] = {}

    def sync(self) -> None:
        """Make the controls show the session's state."""
        raise NotImplementedError

    def frames(self, state: State) -> Job:
        """The job that yields the frames of a state. Each has that as its `state`."""
        raise NotImplementedError

    def display(self, frame: Any) -> None:
        """Hand a frame to the views."""
        raise NotImplementedError

    def reset(self) -> None:
        """Return to the default settings."""
        raise NotImplementedError

    def script(self, state: State) -> Job:
        """The job that yields Python which gives the result of a state."""
        raise NotImplementedError

    def command(self, state: State) -> str:
        """A command line which does the same."""
        raise NotImplementedError

    def menus(self) -> LabMenus:
        return LabMenus()

    def analyse(self) -> None:
        """Start the slower work, now that the controls rest."""

    def array_used(self, purpose: str) -> None:
        """Hear that the user has put an array to a purpose."""

    def zoom(self, factor: float) -> None:
        """Scale the visible part about its centre."""

    def flip(self, flipped: bool) -> None:
        """Show the pinned result in place of the current one, or stop doing so."""

"""All that the window knows of a lab."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

from normscope_app.gui.controls.arrays import Slot
from normscope_app.gui.controls.form import Form
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.jobs.exporting import export_array
from normscope_app.jobs.job import Job
from normscope_app.state.state import State


class MenuItem(NamedTuple):
    """An item that a lab adds to a menu.

    `enabled` and `checked` are asked each time the menu opens.
    """

    text: str
    action: Callable[[], object]
    shortcut: QKeySequence.StandardKey | str = ""
    enabled: Callable[[], bool] | None = None
    checked: Callable[[], bool] | None = None


class Export(NamedTuple):
    """Something that a lab can save: the `kinds` of file on offer, and the job that writes one.

    Without kinds, the user chooses a folder.
    """

    what: str
    kinds: list[str]
    job: Callable[[State, Path], Job]
    shortcut: str = ""

    @classmethod
    def of_array(
        cls, what: str, kinds: list[str], array: Callable[[State], Job], shortcut: str = ""
    ) -> "Export":
        """Return an export of the array that a job yields."""
        return cls(what, kinds, lambda state, path: export_array(array(state), path), shortcut)


class LabMenus(NamedTuple):
    """What a lab adds to the menus.

    Items in `file` are always there; others only while the lab shows.
    """

    file: Sequence[MenuItem] = ()
    exports: Sequence[Export] = ()
    edit: Sequence[MenuItem] = ()
    view: Sequence[MenuItem] = ()


class Lab(QObject):
    """The base class of the labs. A subclass builds four widgets and writes the missing methods.

    Attributes:
        sidebar: The controls, which scroll.
        footer: What stays below them.
        page: The result.
        figure: The part of the page that is exported as a figure, with whatever it has on show.
        cards: Smaller parts that can be exported on their own, by title.
        controls: What a lesson can highlight, by name.
        forms: By the group of settings that each edits.
        has_formula: Whether its footer is a formula, which stays on show in a lecture hall.
        can_pin: Whether it can show a pinned result beside the current one.
        can_script: Whether the library and the commands can give its result.
        has_file: Whether its subject is something that the user opens.
        details_field: The field of the view that says whether its details are open, if it has any.
        needs_photograph: Whether a sample that is no picture gives way to one when it is entered.

    Signals:
        probed: Text about the place under the cursor.
        ran: What computed the frame, and how fast.
        measured: A job that yields a lesson's figures.
        refused: The error in something that the user entered.
        told: Something that the user should know.
        offered: The words and the action of a button for what was just told.
        browsing: The user wants to choose a file for this purpose.
        exporting: The user wants to save this `Export`.
        changed: A job has come up with this `Change` of the state.
        corrected: A state that cannot be shown, and the `Change` that is to take its place.
        copied: What a text for the clipboard is, and the text.
        outdated: An unchanged state needs another frame, as after a resize.
        resumed: The user asks for another frame, even if the last was stopped or has failed.
    """

    probed = Signal(str)
    ran = Signal(str)
    measured = Signal(object)
    refused = Signal(object)
    told = Signal(str)
    offered = Signal(str, object)
    browsing = Signal(str)
    exporting = Signal(object)
    changed = Signal(object)
    corrected = Signal(object, object)
    copied = Signal(str, str)
    outdated = Signal()
    resumed = Signal()

    sidebar: QWidget
    footer: QWidget
    page: QWidget
    figure: QWidget
    has_formula = False
    can_pin = False
    can_script = True
    has_file = True
    needs_photograph = False
    details_field = ""

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__()
        self.session = session
        self.runner = runner
        self.theme = theme
        self.cards: dict[str, QWidget] = {}
        self.controls: dict[str, QWidget] = {}
        self.forms: dict[str, Form] = {}

    def subject(self, state: State) -> object:
        """Return what the lab is about.

        The window is named after it, and drops work on any other.
        """
        return state.source

    def sync(self) -> None:
        """Make the controls show the session's state."""
        for group, form in self.forms.items():
            form.display(getattr(self.session.state.settings, group))

    def frames(self, state: State) -> Job:
        """Return the job that yields the frames of a state. Each frame has an attribute `state`."""
        raise NotImplementedError

    def display(self, frame: Any) -> None:
        """Hand a frame to the views."""
        raise NotImplementedError

    def reset(self) -> None:
        """Return to the default settings."""
        raise NotImplementedError

    def script(self, state: State) -> Job:
        """Return the job that yields Python which gives the result of a state."""
        raise NotImplementedError

    def command(self, state: State) -> str:
        """Return a command line that gives the result of a state."""
        raise NotImplementedError

    def menus(self) -> LabMenus:
        return LabMenus()

    def analyse(self) -> None:
        """Start the slower work, now that the controls rest."""

    def begin(self) -> None:
        """Start whatever moves, since the lab has been opened from the gallery."""

    def pause(self) -> None:
        """Stop whatever moves, since the gallery now hides the lab."""

    def array_used(self, purpose: str) -> None:
        """React to the user's choice of an array for a purpose, such as "weight"."""

    def zoom(self, factor: float) -> None:
        """Scale the visible part about its centre."""

    def fit_height(self, is_short: bool) -> None:
        """Adapt the page to a window that is short of height, or is no longer so."""

    def flip(self, flipped: bool) -> None:
        """Show the pinned result in place of the current one, or stop doing so."""

    def form(self, group: str, *folded: str) -> Form:
        """Return a form for one group of the session's settings, with some more rows folded."""
        form = self.forms[group] = Form(getattr(self.session.state.settings, group), folded)
        form.edited.connect(lambda settings: self.session.adopt(**{group: settings}))
        form.refused.connect(self.refused)
        form.dragging.connect(self.session.set_dragging)
        self.controls |= {editor.declared.name: editor for editor in form.all_editors}
        return form

    def slot(self, purpose: str) -> Slot:
        """Return a row that names the array with this purpose."""
        slot = Slot(purpose)
        slot.browse.connect(self.browsing)
        slot.cleared.connect(lambda: self.session.set(self.session.state.without(purpose)))
        return slot

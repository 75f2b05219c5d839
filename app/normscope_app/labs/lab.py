"""What the two labs have in common."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from normscope.errors import DeviceError
from normscope.normalization.layouts import Layout
from normscope.preset_table import Preset
from normscope_app.controls.arrays import Slot
from normscope_app.controls.editors import Editor
from normscope_app.controls.form import Form
from normscope_app.controls.presets import PresetChooser
from normscope_app.desk import Desk
from normscope_app.filing import Filing
from normscope_app.frames.workshop import Pixels
from normscope_app.opening import with_preset
from normscope_app.state import State
from normscope_app.views.formula_card import FormulaCard
from normscope_app.views.panels import Panels
from normscope_app.widgets import Fold, restyle
from normscope_app.worker import Channel

SETTLE_MS = 150
"""How long the controls must rest before the slower analyses start."""


class Lab(QObject):
    """Turns states into requests for frames. Subclasses build `sidebar` and `page`.

    Signals:
        shown: A frame has been handed to the views.
        probed: Text about the place under the cursor.
        ran: What computed the frame, and how fast.
        measured: A function that gives a lesson's figures; it is for the worker to call.
    """

    shown = Signal(object)
    probed = Signal(str)
    ran = Signal(str)
    measured = Signal(object)

    sidebar: QWidget
    page: QWidget

    def __init__(self, desk: Desk, filing: Filing, settings: type, panel_names: list[str]) -> None:
        super().__init__(desk)
        self.desk, self.filing = desk, filing
        self.panels, self.formula = Panels(desk.theme, panel_names), FormulaCard(desk.theme)
        self.presets = PresetChooser(settings)
        self.layout: Layout | None = None
        self.forms: dict[str, Form] = {}
        self.spotlights: dict[str, QWidget] = {"preset": self.presets}
        self.settling = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self.settling.timeout.connect(self.analyse)
        self._failure: Exception | None = None
        self.presets.chosen.connect(self._adopt)
        self.panels.zoomed.connect(lambda box: desk.session.look(zoom=box))

    def frames(self, state: State, pixels: Pixels) -> Iterator[Any]:
        """The job that makes the frames of a state."""
        raise NotImplementedError

    def display(self, frame: Any) -> None:
        """Hand a frame to the views."""
        raise NotImplementedError

    def analyse(self) -> None:
        """Start the slower work, now that the controls rest."""
        raise NotImplementedError

    def sync(self) -> None:
        """Make the controls show the state."""
        for group, form in self.forms.items():
            form.display(getattr(self.desk.state.settings, group))

    def form(self, group: str) -> Form:
        """A form that edits one group of the session's settings."""
        session = self.desk.session
        form = self.forms[group] = Form(getattr(session.state.settings, group))
        form.edited.connect(lambda new: session.set(session.state.with_settings(**{group: new})))
        form.refused.connect(self.desk.notice.fail)
        form.dragging.connect(session.set_dragging)
        self.spotlights |= {
            each.declared.name: each
            for each in (*form.findChildren(Editor), *form.editors.values())
        }
        return form

    def slot(self, purpose: str) -> Slot:
        slot = Slot(purpose)
        slot.browse.connect(self.filing.browse)
        slot.cleared.connect(self.filing.drop)
        return slot

    def highlight(self, name: str | None) -> QWidget | None:
        """Mark the control that a lesson points to, and unfold whatever hides it."""
        for own, widget in self.spotlights.items():
            restyle(widget, "highlighted", own == name)
        chosen = self.spotlights.get(name or "")
        for fold in self.sidebar.findChildren(Fold):
            if name:
                fold.heading.setChecked(chosen is not None and fold.isAncestorOf(chosen))
        return chosen

    def request(self) -> None:
        self.settling.stop()
        steps = self.frames(self.desk.state, self.panels.pixels)
        self.desk.run(Channel.FRAME, steps, self._succeed, self._fail)

    @property
    def has_failed(self) -> bool:
        """Whether the message on display is about this lab's latest frame."""
        return self._failure is not None

    def _succeed(self, frame: Any) -> None:
        if self._failure is not None and self.desk.notice.error is self._failure:
            self.desk.notice.dismiss()
        self._failure = None
        view = self.desk.state.view
        self.panels.display(frame.pictures, view.compare, move=frame.state.view.zoom == view.zoom)
        self.display(frame)
        if frame.state == self.desk.state:
            self.settling.start()
        self.shown.emit(frame)

    def _fail(self, error: Exception) -> None:
        if isinstance(error, DeviceError) and self.desk.state.backend == "auto":
            self.desk.session.set(replace(self.desk.state, backend="cpu"))
            self.desk.notice.tell(f"Now on the CPU, because {str(error).removeprefix('backend: ')}")
            return
        self._failure = error
        self.desk.notice.fail(error)
        self.filing.offer_to_locate()

    def _adopt(self, preset: Preset) -> None:
        if self.layout:
            self.desk.session.set(with_preset(self.desk.state, preset, self.layout))
            self.sync()

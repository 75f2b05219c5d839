"""The current state, with the states that undo and redo lead to."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from normscope_app.state.state import State

_MOST_STEPS = 200


class Session(QObject):
    """Holds the state and its undo history.

    Changes of the view are no undo steps. States are immutable, so two lists of them do what
    `QUndoStack` would need commands for.

    Attributes:
        file: Where this work was opened from or saved to, and where saving again writes it.

    Signals:
        changed: The state that was replaced.
        replacing: A stored state is about to take the place of the whole current one.
        saved: A state has been marked as saved.
    """

    changed = Signal(object)
    replacing = Signal()
    saved = Signal()

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.file: Path | None = None
        self._saved: State | None = state
        self._past: list[State] = []
        self._future: list[State] = []
        self._steps_before_load = 0
        self._dragging = self._drag_has_step = False

    @property
    def can_undo(self) -> bool:
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        return bool(self._future)

    @property
    def has_unsaved_work(self) -> bool:
        """Whether the user has changed more than the view since the last opening or saving."""
        return self._saved is None or work_in(self.state) != work_in(self._saved)

    def mark_saved(self, state: State) -> None:
        """Note a state as one that the user can get back."""
        self._saved = state
        self.saved.emit()

    def load(self, state: State, is_saved: bool = True) -> None:
        """Set a whole state that was stored, such as a session."""
        self.replacing.emit()
        self.file = None
        self._saved = state if is_saved else None
        self.set(state)
        self._steps_before_load = len(self._past)

    def amend(self, state: State) -> None:
        """Correct the current state. That is no step to undo, and by itself no work to save."""
        self._saved = self._saved if self.has_unsaved_work else state
        self._replace(state)

    def open(self, state: State) -> None:
        """Set a state that comes from opening a file, which by itself is no work to save."""
        self._saved = self._saved if self.has_unsaved_work else state
        self.set(state)

    def set(self, state: State) -> None:
        if work_in(state) != work_in(self.state):
            if not self._drag_has_step:
                self._past = [*self._past[-_MOST_STEPS:], self.state]
            self._future = []
            self._drag_has_step = self._dragging
        self._replace(state)

    def look(self, **view: Any) -> None:
        """Change fields of the view."""
        self.set(self.state.viewed(**view))

    def change(self, **fields: Any) -> None:
        """Change fields of the state."""
        self.set(replace(self.state, **fields))

    def adopt(self, **groups: Any) -> None:
        """Replace whole groups of settings."""
        self.set(self.state.with_settings(**groups))

    def toggle_pin(self) -> None:
        self.change(pinned=None if self.state.pinned else self.state.settings)

    def forget_past(self) -> None:
        self._past = []
        self._future = []
        self._steps_before_load = 0

    def set_dragging(self, dragging: bool) -> None:
        """Note that a drag starts or ends. All changes of one drag make one undo step."""
        self._dragging = dragging
        self._drag_has_step = False

    def undo(self) -> None:
        if 0 < len(self._past) <= self._steps_before_load:  # This leads back to other work.
            self.file = None
        self._travel(self._past, self._future)

    def redo(self) -> None:
        self._travel(self._future, self._past)

    def _travel(self, towards: list[State], away: list[State]) -> None:
        if towards:
            away.append(self.state)
            state = towards.pop()
            same_input = state.source == self.state.source
            self._replace(replace(state, view=self.state.view) if same_input else state)

    def _replace(self, state: State) -> None:
        before = self.state
        self.state = state
        if state.lesson and not before.lesson:  # Saving a lesson must not replace the session.
            self.file = None
        if state != before:
            self.changed.emit(before)


def work_in(state: State) -> State:
    """Return the state without its view and without the choice of the lab."""
    return replace(state.unviewed, lab=State.lab)

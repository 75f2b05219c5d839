"""Lines of text with buttons: messages, and the pinned settings."""

from collections.abc import Callable

from PySide6.QtCore import Qt

from normscope import InputError, SettingsError
from normscope.diagnosis.wording import value_text
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import (
    Card,
    Choice,
    Line,
    button,
    icon_button,
    label,
    named,
    restyle,
    row,
)
from normscope_app.model.state import State


class Notice(Card):
    """A message that does not block the window, perhaps with a way out."""

    def __init__(self) -> None:
        super().__init__()
        self.text = named(label(wrap=True), "notice", "Message")
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.text.setMinimumWidth(1)
        self.error: Exception | None = None
        self._action: Callable[[], object] = self.dismiss
        self._button = button("", "notice_action", lambda: self._action())
        close = icon_button("✕", "close_notice", "Dismiss", self.dismiss)
        self.text.setContentsMargins(4, 0, 0, 0)
        self.setLayout(row((self.text, 1), self._button, close, margin=5))
        self.hide()

    def tell(self, text: str) -> None:
        """Say something that needs no answer; nothing, if the text is empty."""
        if text:
            self._show(text, None)

    def fail(self, error: Exception) -> None:
        if isinstance(error, InputError | SettingsError):
            self._show(str(error), error)
        elif isinstance(error, MemoryError):
            self._show("There is not enough memory for this.", error)
        else:
            self._show(f"This is a fault in normscope: {type(error).__name__}: {error}", error)

    def offer(self, text: str, action: Callable[[], object]) -> None:
        """Add a button to the current message."""
        self._action = action
        self._button.setText(text)
        self._button.show()

    def dismiss(self) -> None:
        self.error = None
        self.hide()

    def _show(self, text: str, error: Exception | None) -> None:
        self.error = error
        self.text.setText(text)
        self._button.hide()
        restyle(self, "tone", "bad" if error else "info")
        self.show()


class PinBar(Card):
    """How the settings differ from the pinned ones, and the way to compare the two results."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._text = named(Line(), "pin_differences", "Differences from the pinned settings")
        modes = {"flip": "Hold B to flip", "wipe": "Wipe", "difference": "Difference"}
        self._mode = named(
            Choice(modes, lambda mode: session.look(compare=mode)), "compare", "Compare by"
        )
        self.setLayout(
            row((self._text, 1), self._mode, button("Unpin", "unpin", session.toggle_pin), margin=5)
        )
        self.hide()

    def display(self, state: State, applies: bool) -> None:
        self.setVisible(applies and state.pinned is not None)
        if state.pinned:
            differences = state.pinned.differences(state.settings).items()
            parts = [
                f"{name} {value_text(was)} → {value_text(now)}" for name, (was, now) in differences
            ]
            self._text.setText(
                f"Against the pinned result: {'; '.join(parts) or 'nothing differs yet'}"
            )
            self._mode.display(state.view.compare)

"""Cards of text with buttons: messages, and the pinned settings."""

from collections.abc import Callable

from PySide6.QtCore import Qt, Signal

from normscope import InputError, SettingsError
from normscope.normalization.setting_words import value_of
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import (
    Card,
    Choice,
    button,
    column,
    icon_button,
    label,
    named,
    restyle,
    row,
    tooltip,
)
from normscope_app.state.state import State


class Notice(Card):
    """A message that does not block the window, perhaps with a way out."""

    def __init__(self, name: str = "notice") -> None:
        super().__init__()
        self.text = named(label(wrap=True), name, "Message")
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.text.setMinimumWidth(1)
        self.error: Exception | None = None
        self._action: Callable[[], object] = self.dismiss
        self._button = button("", f"{name}_action", lambda: self._action())
        close = icon_button("x", f"close_{name}", "Dismiss", self.dismiss)
        self.text.setContentsMargins(4, 0, 0, 0)
        self._button.setProperty("role", "primary")
        top = row((self.text, 1), column(close, None))
        self.setLayout(column(top, row(None, self._button), margin=9, spacing=4))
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

    flipped = Signal(bool)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._text = named(
            label(wrap=True), "pin_differences", "Differences from the pinned settings"
        )
        self._text.setMinimumWidth(1)
        self._text.setMaximumHeight(4 * self.fontMetrics().height())
        modes = {"flip": "One at a time", "wipe": "Wipe", "difference": "Difference"}
        self._hold = button("Hold to see the pinned one (B)", "flip", lambda: None)
        self._hold.pressed.connect(lambda: self.flipped.emit(True))
        self._hold.released.connect(lambda: self.flipped.emit(False))
        self._mode = named(
            Choice(modes, lambda mode: session.look(compare=mode)), "compare", "Compare by"
        )
        unpin = icon_button("x", "unpin", "Unpin", session.toggle_pin)
        top = row(label("Comparing", "title"), (self._mode.shrinkable(), 1), unpin)
        self.setLayout(column(top, self._text, self._hold, margin=8))
        self.hide()

    def display(self, state: State, applies: bool) -> None:
        self.setVisible(applies and state.pinned is not None)
        if state.pinned:
            parts = [
                f"{each.label} is {value_of(each, now)}, and was pinned at {value_of(each, was)}."
                for each, was, now in state.pinned.differences(state.settings)
            ]
            self._text.setText(
                " ".join(parts) or "This result is pinned. Change a setting to compare."
            )
            self._text.setToolTip(tooltip(self._text.text()))
            self._hold.setVisible(state.view.compare == "flip")
            self._mode.display(state.view.compare)

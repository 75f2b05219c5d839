"""The button that opens and closes a lab's details."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QToolButton

from normscope_app.gui.icons import icon
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import named


def details_button(session: Session, field: str, opens: bool, text: str = "") -> QToolButton:
    """Return the button "More", which opens the details, or the button "Less".

    `field` is that of the view which says whether the details are open.
    """
    name, usual, symbol = ("details", "More", "up") if opens else ("no_details", "Less", "down")
    button = named(QToolButton(), name, "Show the details" if opens else "Hide the details")
    button.setText(text or usual)
    button.setIcon(icon(f"caret-{symbol}-bold"))
    button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    button.setProperty("role", "more")
    button.clicked.connect(lambda: session.look(**{field: opens}, enlarged="none"))
    return button

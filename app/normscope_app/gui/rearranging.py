"""Moving widgets, or leaving them out, for the time of a slide or an exported figure."""

from collections.abc import Iterable
from typing import cast

from PySide6.QtWidgets import QLayout, QWidget

from normscope_app.gui.widgets import W

_ON_SCREEN_ONLY = "on_screen_only"


def on_screen_only(widget: W) -> W:
    """Mark a control that lies among the pictures, so that figures and slides leave it out."""
    widget.setProperty(_ON_SCREEN_ONLY, True)
    return widget


def controls_among_pictures(page: QWidget) -> list[QWidget]:
    """Return the widgets of a page that `on_screen_only` has marked."""
    return [each for each in page.findChildren(QWidget) if each.property(_ON_SCREEN_ONLY)]


class CollapsedWidgets:
    """Widgets that have no size for a while.

    Hiding would not do, since a lab shows its widgets anew and a hidden menu bar has no shortcuts.
    """

    def __init__(self, widgets: Iterable[QWidget]) -> None:
        self._limits = {each: (each.minimumSize(), each.maximumSize()) for each in widgets}
        for widget in self._limits:
            widget.setFixedSize(0, 0)

    def restore(self) -> None:
        for widget, (least, most) in self._limits.items():
            widget.setMaximumSize(most)
            widget.setMinimumSize(least)
        self._limits = {}


class MovedWidget:
    """A widget that stands in another's layout for a while, and whose own place is kept."""

    def __init__(self, widget: QWidget, holder: QWidget) -> None:
        self._widget = widget
        self._holder = holder
        self._place = QWidget()
        _swap(widget, self._place)
        self._place.hide()
        cast(QLayout, holder.layout()).addWidget(widget)
        holder.show()

    def put_back(self) -> None:
        _swap(self._place, self._widget)
        self._place.setParent(None)
        self._holder.hide()


def _swap(old: QWidget, new: QWidget) -> None:
    cast(QLayout, cast(QWidget, old.parentWidget()).layout()).replaceWidget(old, new)

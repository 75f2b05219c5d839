"""Presenting: large type on the whole screen, and each step of a lesson as a slide."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QObject, QSize, Qt, Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget

from normscope_app.gui.lessons.player import LessonPlayer
from normscope_app.gui.presenter import Presenter
from normscope_app.gui.rearranging import CollapsedWidgets, MovedWidget, controls_among_pictures
from normscope_app.gui.sidebar import Sidebar
from normscope_app.gui.theme import Theme

_SMALLEST_SLIDE = QSize(1024, 680)
_PIXELS = 13
"""The size of a picture's labels on the smallest slide. They grow with the screen."""


class LectureMode(QObject):
    """Points at the control of a lesson's step. While presenting, it hides all the others.

    Attributes:
        is_on: Whether the window is presenting.

    Signals:
        switched: Whether the window is now presenting.
    """

    switched = Signal(bool)

    def __init__(
        self,
        presenter: Presenter,
        theme: Theme,
        player: LessonPlayer,
        sidebar: Sidebar,
        bars: Sequence[QWidget],
    ) -> None:
        """`bars` are what a slide has no use for besides the sidebar, such as the menu bar."""
        super().__init__()
        self.is_on = False
        self._window = sidebar.window()
        self._presenter = presenter
        self._theme = theme
        self._player = player
        self._sidebar = sidebar
        self._bars = bars
        self._highlighted: str | None = None
        self._moved: MovedWidget | None = None
        self._collapsed = CollapsedWidgets([])
        onward = partial(player.turn, 1)
        back = partial(player.turn, -1)
        self._escape = self._keys(["Esc"], partial(self.switch, False))
        self._turning = self._keys(["Right", "Down"], onward), self._keys(["Left", "Up"], back)
        player.stepped.connect(self._point_at)
        presenter.refreshing.connect(self._follow_lab)
        self._lab = presenter.lab

    def switch(self, is_on: bool, full_screen: bool = True) -> None:
        self.is_on = is_on
        window = self._window
        self._player.is_presented = is_on
        self._escape.setEnabled(is_on)
        self.switched.emit(is_on)
        self.fit()
        self._point_at(self._highlighted)
        if full_screen and is_on != window.isFullScreen():
            window.setWindowState(window.windowState() ^ Qt.WindowState.WindowFullScreen)

    def fit(self) -> None:
        """Size the type for the window, which is the screen while presenting."""
        size = self._window.size()
        times = min(
            size.width() / _SMALLEST_SLIDE.width(), size.height() / _SMALLEST_SLIDE.height()
        )
        self._theme.set_type_size(round(_PIXELS * max(times, 1)) if self.is_on else None)
        self._player.card.set_slide(self._is_slide)

    @property
    def _is_slide(self) -> bool:
        return self.is_on and self._highlighted is not None

    def _keys(self, keys: list[str], action: Callable[[], object]) -> QShortcut:
        shortcut = QShortcut(self._window)
        shortcut.setKeys([QKeySequence(key) for key in keys])
        shortcut.activated.connect(action)
        shortcut.setEnabled(False)
        return shortcut

    def _follow_lab(self) -> None:
        """Lay the slide out anew for another lab, as when a click has opened a model's layer."""
        if self._lab is not self._presenter.lab:
            self._lab = self._presenter.lab
            self._lay_out()

    def _point_at(self, name: str | None) -> None:
        """Mark the control that a step is about. None ends the lesson."""
        self._highlighted = name
        self._put_back()
        self._sidebar.highlight(name)
        self._lay_out()

    def _put_back(self) -> None:
        if self._moved:
            self._moved.put_back()
        self._moved = None
        self._collapsed.restore()

    def _lay_out(self) -> None:
        self._put_back()
        self._sidebar.setHidden(self._is_slide)
        self._player.card.set_slide(self._is_slide)
        for keys in self._turning:
            keys.setEnabled(self._is_slide)
        if not self._is_slide:
            return
        lab = self._presenter.lab
        control = lab.controls.get(self._highlighted or "")
        others = controls_among_pictures(lab.page)
        if control and self._sidebar.isAncestorOf(control):
            self._moved = MovedWidget(control, self._player.card.stand)
        elif control:
            others = [
                each for each in others if not (each is control or each.isAncestorOf(control))
            ]
        self._collapsed = CollapsedWidgets([*self._bars, *others])

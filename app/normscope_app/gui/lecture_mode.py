"""Pointing at the control of a lesson's step, and leaving only that one on show in a lecture."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from normscope_app.gui.lesson_card import LessonCard
from normscope_app.gui.presenter import Presenter
from normscope_app.gui.sidebar import Sidebar
from normscope_app.gui.theme import Theme
from normscope_app.gui.widgets import MovedWidget


class LectureMode:
    """While a lesson is presented, only the step's control, the formula and the result are shown.

    Attributes:
        is_on: Whether the window is in this mode.
    """

    def __init__(
        self,
        presenter: Presenter,
        theme: Theme,
        toolbar: QWidget,
        sidebar: Sidebar,
        lessons: LessonCard,
    ) -> None:
        self.is_on = False
        self._presenter = presenter
        self._theme = theme
        self._toolbar = toolbar
        self._sidebar = sidebar
        self._lessons = lessons
        self._highlighted: str | None = None
        self._moved: MovedWidget | None = None
        lessons.stepped.connect(self._point_at)

    def switch(self, is_on: bool, full_screen: bool = True) -> None:
        """Switch to the large type and the few controls of a lecture hall, or back."""
        self.is_on, window = is_on, self._sidebar.window()
        self._theme.set_large_type(is_on)
        self._point_at(self._highlighted)
        if full_screen and is_on != window.isFullScreen():
            window.setWindowState(window.windowState() ^ Qt.WindowState.WindowFullScreen)

    def put_control_back(self) -> None:
        if self._moved:
            self._moved.put_back()
        self._moved = None
        self._sidebar.show_controls(True)
        self._sidebar.show()
        self._toolbar.show()

    def _point_at(self, name: str | None) -> None:
        """Mark the control that a step is about; None ends the lesson."""
        self.put_control_back()
        self._sidebar.highlight(name)
        self._highlighted, lab = name, self._presenter.lab
        if not self.is_on or name is None:
            return
        self._toolbar.hide()
        self._sidebar.show_controls(False)
        self._sidebar.setVisible(lab.has_formula)
        if (control := lab.controls.get(name)) and self._sidebar.isAncestorOf(control):
            stand = self._sidebar.stand if lab.has_formula else self._lessons.stand
            self._lessons.stand.setFixedWidth(self._sidebar.width())
            self._moved = MovedWidget(control, stand)

"""The main window: it builds the parts, lays them out and connects them."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QSettings, Qt
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
    QIcon,
    QKeyEvent,
    QResizeEvent,
    QShowEvent,
)
from PySide6.QtWidgets import QComboBox, QLineEdit, QMainWindow, QStackedLayout

from normscope import files
from normscope.loading.inputs import Inputs
from normscope_app.gui import menus
from normscope_app.gui.exporter import Exporter
from normscope_app.gui.file_opener import FileOpener
from normscope_app.gui.labs import lab_class
from normscope_app.gui.labs.lab import Lab, MenuItem
from normscope_app.gui.lesson_card import LessonCard
from normscope_app.gui.presenter import Presenter
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.sidebar import Sidebar
from normscope_app.gui.theme import Theme, color_maps
from normscope_app.gui.unsaved_work import UnsavedWork
from normscope_app.gui.views.bars import Notice, PinBar
from normscope_app.gui.views.status import Status
from normscope_app.gui.widgets import (
    MovedWidget,
    ShrinkablePage,
    column,
    holding,
    label,
    named,
    row,
    scrolling,
)
from normscope_app.jobs.context import PREPARING, JobContext, Progress
from normscope_app.model.labs import LAB_NAMES
from normscope_app.model.lessons import built_in_lessons
from normscope_app.model.start import Start
from normscope_app.model.state import State
from normscope_resources import ICON

SIZE, _LEAST_SIZE = (1280, 720), (860, 460)
_SHORT = 42
"""A window of fewer lines of text than this leaves out what is least needed."""
_WELCOME = (
    "Left is a photograph, and right is the same after normalization. Choose a narrow precision "
    "such as fp16, and a third picture shows what rounding does to it."
)
_UNSAVED = "Your unsaved work could not be kept. Close the window again to discard it."


class Window(QMainWindow):
    """The main window. Nothing is computed until `start` is called or the session is first set.

    While a lesson is presented, only the step's control, the formula and the result are shown.
    """

    def __init__(
        self,
        theme: str = "system",
        max_values: int = files.MAX_VALUES,
        preferences: QSettings | None = None,
        work_folder: Path | None = None,
    ) -> None:
        """Build the window. By default it reads and leaves nothing in the user's folders.

        Args:
            theme: "system", "light" or "dark".
            max_values: Larger arrays are refused.
            preferences: Where recent files are remembered.
            work_folder: Where unsaved work is kept.
        """
        super().__init__()
        self.setWindowTitle("normscope")
        self.setAcceptDrops(True)
        self.setMinimumSize(*_LEAST_SIZE)
        self.setWindowIcon(QIcon(str(ICON)))
        self.session = session = Session(State())
        self.runner = runner = JobRunner(
            session, JobContext(Inputs(max_values), color_maps(), session.state)
        )
        self.theme = Theme(self, theme)
        self.notice = Notice()
        self.opener = FileOpener(self, session, runner, self.notice, preferences)
        self.unsaved = (
            UnsavedWork(work_folder, session, runner, self.opener) if work_folder else None
        )
        self.exporter = Exporter(self, session, runner, self.notice)
        self.lessons = LessonCard(session, runner, self.theme)
        self.labs = {name: lab_class(name)(session, runner, self.theme) for name in LAB_NAMES}
        self.presenter = Presenter(self.labs, session, runner, self.notice)
        self._is_presenting = self._is_closed = False
        self._may_ask = True
        self._highlighted: str | None = None
        self._moved: MovedWidget | None = None
        self._lay_out()
        self._add_menus()
        self._connect()
        self.theme.apply()
        self.resize(*SIZE)

    @property
    def lab(self) -> Lab:
        return self.presenter.lab

    def start(self, start: Start) -> None:
        """Open what the command line asks for."""
        if start.lesson:
            self.lessons.start(start.lesson)
        elif self.unsaved:
            self.unsaved.start(start)
        else:
            self.opener.start(start)

    def set_presenting(self, is_presenting: bool, full_screen: bool = True) -> None:
        """Switch to the large type and the few controls of a lecture hall, or back."""
        self._is_presenting = is_presenting
        self.theme.set_large_type(is_presenting)
        self._point_at(self._highlighted)
        if full_screen and is_presenting != self.isFullScreen():
            self.setWindowState(self.windowState() ^ Qt.WindowState.WindowFullScreen)

    def welcome(self) -> None:
        """Tell a newcomer what the first sample shows, and offer the first lesson."""
        first = next(iter(built_in_lessons().values()))
        self._welcome.tell(_WELCOME)
        self._welcome.offer("Start the first lesson", partial(self.lessons.start, first))
        self.lessons.stepped.connect(self._welcome.dismiss)

    def _lay_out(self) -> None:
        self._welcome = Notice("welcome")
        self.status = Status(self.session)
        self.setStatusBar(self.status)
        self._sidebar = Sidebar(self.labs, self.session, self.opener)
        self._pin_bar = PinBar(self.session)
        self.splash = named(label("Starting…", "muted"), "splash", "Starting")
        self.splash.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.splash.setAutoFillBackground(True)
        pages = QStackedLayout()
        pages.setStackingMode(QStackedLayout.StackingMode.StackAll)  # No keyword: 6.8 ignores it.
        pages.addWidget(self.splash)
        pages.addWidget(
            scrolling(ShrinkablePage(column(*(lab.page for lab in self.labs.values()))))
        )
        bars = self._welcome, self.notice, self.opener.raw_bar, self.lessons, self._pin_bar
        right = column(*bars, (holding(pages), 1))
        if self.unsaved:
            right.insertWidget(0, self.unsaved.bar)
        self.setCentralWidget(holding(row(self._sidebar, (right, 1), margin=8, spacing=8)))

    def _add_menus(self) -> None:
        add = self.menuBar().addMenu
        menus.fill_file(
            add("&File"), self.presenter, self.opener, self.exporter, self.unsaved, self.close
        )
        menus.fill_edit(add("&Edit"), self.presenter, self.opener, self.exporter, self.session)
        present = MenuItem(
            "Present",
            lambda: self.set_presenting(not self._is_presenting),
            "F11",
            checked=lambda: self._is_presenting,
        )
        menus.fill_view(add("&View"), self.presenter, self.session, self.theme, present)
        menus.fill_lessons(add("&Lessons"), self.lessons, self.opener)
        menus.fill_help(add("&Help"), self.menuBar())

    def _connect(self) -> None:
        self.runner.progressed.connect(self._show_progress)
        self.runner.failed.connect(self.notice.fail)
        self.theme.changed.connect(self._fit)
        self.theme.changed.connect(self._sync)
        self.opener.reloaded.connect(self.lessons.reload)
        self.presenter.refreshing.connect(self._sync)
        self.presenter.shown.connect(self.splash.hide)
        self.presenter.failed.connect(self.status.ran.clear)
        self.presenter.failed.connect(self.opener.offer_to_locate)
        self._pin_bar.flipped.connect(lambda is_held: self.lab.flip(is_held))
        self.session.changed.connect(self._follow)
        self.opener.reloaded.connect(self.presenter.refresh)
        self.opener.lesson_opened.connect(self.lessons.start)
        self.lessons.stepped.connect(self._point_at)
        self.lessons.faulted.connect(self.notice.fail)
        self.lessons.stepped.connect(self.presenter.refresh)
        for lab in self.labs.values():
            lab.probed.connect(self.status.probe.setText)
            lab.ran.connect(self.status.ran.setText)
            lab.measured.connect(self.lessons.measure)
            lab.refused.connect(self.notice.fail)
            lab.told.connect(self.notice.tell)
            lab.browsing.connect(self.opener.browse)
            lab.exporting.connect(self.exporter.export)
            lab.changed.connect(self.opener.adopt)
            lab.copied.connect(self.exporter.copy)
            self.opener.used.connect(lab.array_used)

    def _sync(self) -> None:
        state = self.session.state
        self._sidebar.sync()
        for lab in self.labs.values():
            lab.page.setVisible(lab is self.lab)
        self.lab.sync()
        self._pin_bar.display(state, self.lab.can_pin)
        self.status.backend.display(state.backend)
        self.setWindowTitle(f"{self.lab.subject(state)} - normscope".replace("[*]", "[*][*]"))

    def _point_at(self, name: str | None) -> None:
        """Mark the control that a step is about; None ends the lesson."""
        self._put_control_back()
        self._sidebar.highlight(name)
        self._highlighted, control = name, self.lab.controls.get(name or "")
        if not self._is_presenting or name is None:
            return
        self._sidebar.show_controls(False)
        self._sidebar.setVisible(self.lab.has_formula)
        if control and self._sidebar.isAncestorOf(control):
            stand = self._sidebar.stand if self.lab.has_formula else self.lessons.stand
            self.lessons.stand.setFixedWidth(self._sidebar.width())
            self._moved = MovedWidget(control, stand)

    def _follow(self, before: State) -> None:
        state = self.session.state
        if (before.lab, before.source) != (state.lab, state.source):
            self._welcome.dismiss()
        if before.lab != state.lab:
            self._put_control_back()

    def _put_control_back(self) -> None:
        if self._moved:
            self._moved.put_back()
        self._moved = None
        self._sidebar.show_controls(True)
        self._sidebar.show()

    def _show_progress(self, progress: Progress | None) -> None:
        self.status.show_progress(progress)
        if progress == PREPARING:
            self.splash.setText(PREPARING.text)

    def eventFilter(self, _watched: QObject, event: QEvent) -> bool:
        """Let B flip to the pinned result wherever the focus is, unless text is being typed."""
        if not isinstance(event, QKeyEvent) or event.key() != Qt.Key.Key_B or event.modifiers():
            return False
        focus = self.focusWidget()
        is_typing = isinstance(focus, QLineEdit) or (
            isinstance(focus, QComboBox) and focus.isEditable()
        )
        if is_typing or not self.session.state.pinned:
            return False
        if not event.isAutoRepeat():
            self.lab.flip(event.type() != QEvent.Type.KeyRelease)
        return True

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        is_short = self.height() < _SHORT * self.fontMetrics().height()
        self._sidebar.fit(is_short and not self._is_presenting)
        for lab in self.labs.values():
            lab.fit_height(is_short)

    def showEvent(self, _event: QShowEvent) -> None:
        self.windowHandle().installEventFilter(self)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if (data := event.mimeData()).hasUrls() or data.hasImage() or data.hasText():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.opener.take(event.mimeData())

    def close_without_asking(self) -> None:
        self._may_ask = False
        self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        """Keep the unsaved work, and ask only if that fails. Closing again is then a yes."""
        is_asked = self.notice.isVisible() and self.notice.text.text() == _UNSAVED
        is_safe = self._is_closed or not self.unsaved or self.unsaved.flush()
        if not is_safe and self._may_ask and not is_asked:
            self.notice.tell(_UNSAVED)
            self.notice.offer("Save and close…", partial(self.exporter.save_session, self.close))
            event.ignore()
            return
        self._is_closed = True
        self.hide()
        if self.unsaved:
            self.unsaved.close()
        self.presenter.close()
        self.theme.set_large_type(False)
        event.accept()

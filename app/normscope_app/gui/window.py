"""The main window: it builds the parts, lays them out and connects them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QSettings, Qt
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
    QIcon,
    QKeyEvent,
    QKeySequence,
    QResizeEvent,
    QShowEvent,
)
from PySide6.QtWidgets import QComboBox, QLineEdit, QMainWindow, QStackedLayout, QStackedWidget

from normscope import files
from normscope.loading.inputs import Inputs
from normscope.loading.sources import Source
from normscope_app.gui import menus
from normscope_app.gui.exporter import Exporter
from normscope_app.gui.file_opener import FileOpener
from normscope_app.gui.gallery import Gallery
from normscope_app.gui.labs import lab_class
from normscope_app.gui.labs.lab import Lab, MenuItem
from normscope_app.gui.last_session import LastSession
from normscope_app.gui.lesson_card import LessonCard
from normscope_app.gui.manual import Manual
from normscope_app.gui.preferences import Preferences
from normscope_app.gui.presenter import Presenter
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.sidebar import Sidebar
from normscope_app.gui.theme import Theme, color_maps
from normscope_app.gui.toolbar import Toolbar
from normscope_app.gui.unsaved_work import UnsavedWork
from normscope_app.gui.views.bars import Notice, PinBar
from normscope_app.gui.views.corner import Corner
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
from normscope_app.model.gallery import FIRST, GalleryCard
from normscope_app.model.labs import LAB_NAMES, LabName, help_on
from normscope_app.model.start import Start
from normscope_app.model.state import PICTURES_FIRST, State
from normscope_resources import ICON

SIZE, _LEAST_SIZE = (1280, 720), (860, 460)
_SHORT = 42
"""A window of fewer lines of text than this leaves out what is least needed."""
_UNSAVED = "Your unsaved work could not be kept. Close the window again to discard it."


class Window(QMainWindow):
    """The main window. Nothing is computed until `start` is called or the session is first set.

    While a lesson is presented, only the step's control, the formula and the result are shown.
    """

    def __init__(
        self,
        theme: str | None = None,
        max_values: int = files.MAX_VALUES,
        preferences: QSettings | None = None,
        work_folder: Path | None = None,
    ) -> None:
        """Build the window. By default it reads and leaves nothing in the user's folders.

        Args:
            theme: "system", "light" or "dark". By default, the one that the user chose last.
            max_values: Larger arrays are refused.
            preferences: Where the window remembers its files, folds, theme and last session.
            work_folder: Where unsaved work is kept.
        """
        super().__init__()
        self.setWindowTitle("normscope")
        self.setAcceptDrops(True)
        self.setMinimumSize(*_LEAST_SIZE)
        self.setWindowIcon(QIcon(str(ICON)))
        self.preferences = Preferences(self, preferences)
        view = replace(PICTURES_FIRST, details=self.preferences.get("details", False))
        self.session = session = Session(State(view=view))
        self.runner = runner = JobRunner(
            session, JobContext(Inputs(max_values), color_maps(), session.state)
        )
        self.theme = Theme(self, theme or self.preferences.get("theme", "system"))
        self.notice = Notice()
        self.opener = FileOpener(self, session, runner, self.notice)
        self.last_session = LastSession(self, session, runner, self.opener)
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
        self._gallery: Gallery | None = None
        self._lay_out()
        self._add_menus()
        self._connect()
        self.theme.apply()
        self.resize(*SIZE)
        self._pages.setFocus()

    @property
    def lab(self) -> Lab:
        return self.presenter.lab

    @property
    def shows_gallery(self) -> bool:
        return self._pages.currentWidget() is self._gallery

    def start(self, start: Start, resumes: bool = False) -> None:
        """Open what the command line asks for. With `resumes`, open where the user left off."""

        def open_it(then: Callable[[], object] = lambda: None) -> None:
            if not resumes:
                self.opener.start(start, then)
            elif not self.last_session.resume(then):
                self.opener.open_card(FIRST, self._welcome_newcomer)

        if start.lesson:
            self.lessons.start(start.lesson)
        elif self.unsaved:
            self.unsaved.start(start, open_it)
        else:
            open_it()

    def show_gallery(self) -> None:
        if self._gallery is None:  # The window opens sooner without it.
            self._gallery = Gallery(self.theme)
            self._gallery.card_chosen.connect(self.open_card)
            self._gallery.file_chosen.connect(lambda path: self.opener.open(Source(path)))
            self._gallery.lesson_chosen.connect(self.lessons.start)
            self._gallery.browsing.connect(self.opener.browse)
            self._pages.addWidget(self._gallery)
        self._gallery.display(self.opener.recent)
        self._pages.setCurrentWidget(self._gallery)
        self._welcome.dismiss()
        self.lab.pause()
        self._sync()

    def show_lab(self, name: LabName | None = None) -> None:
        """Leave the gallery for a lab, or for the one that was on show."""
        state, was_in_gallery = self.session.state, self.shows_gallery
        self._pages.setCurrentIndex(0)
        self.session.change(lab=name or state.lab)
        if name and self.lab.needs_photograph and state.source.is_sample and not state.lesson:
            self.opener.open_photograph()
        if was_in_gallery:
            self._sync()

    def open_card(self, card: GalleryCard) -> None:
        def begin() -> None:
            self.show_lab()
            self._welcome.tell(card.hint)
            self.lab.begin()

        self.opener.open_card(card, begin)

    def show_manual(self) -> None:
        manual = self.findChild(Manual) or Manual(self, self.theme.colors)
        manual.show()
        manual.raise_()
        manual.turn_to("window.md" if self.shows_gallery else help_on(self.session.state.lab))

    def set_presenting(self, is_presenting: bool, full_screen: bool = True) -> None:
        """Switch to the large type and the few controls of a lecture hall, or back."""
        self._is_presenting = is_presenting
        self.theme.set_large_type(is_presenting)
        self._point_at(self._highlighted)
        if full_screen and is_presenting != self.isFullScreen():
            self.setWindowState(self.windowState() ^ Qt.WindowState.WindowFullScreen)

    def _welcome_newcomer(self) -> None:
        def try_fp16() -> None:
            self.session.set(self.session.state.tuned("normalization", precision="fp16"))

        self.session.forget_past()
        self._welcome.tell(FIRST.hint)
        self._welcome.offer("Try fp16", try_fp16)

    def _lay_out(self) -> None:
        self._welcome = Notice("welcome")
        self.status = Status(self.session)
        self.setStatusBar(self.status)
        self._toolbar = Toolbar(self.labs, self.session)
        self._pin_bar = PinBar(self.session)
        self._sidebar = Sidebar(self.labs, self.session, self.opener.arrays, self._pin_bar)
        self.splash = named(label("Starting…", "muted"), "splash", "Starting")
        self.splash.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.splash.setAutoFillBackground(True)
        results = QStackedLayout()
        results.setStackingMode(QStackedLayout.StackingMode.StackAll)  # 6.8 ignores the keyword.
        results.addWidget(self.splash)
        results.addWidget(
            scrolling(ShrinkablePage(column(*(lab.page for lab in self.labs.values()))))
        )
        right = column(self.lessons, (holding(results), 1))
        right.setContentsMargins(12, 8, 12, 8)
        self._result = holding(right)
        self._pages = QStackedWidget()
        self._pages.addWidget(holding(row(self._sidebar, (self._result, 1), spacing=0)))
        whole = holding(column(self._toolbar, (self._pages, 1), spacing=0))
        self.setCentralWidget(whole)
        notices = [self.notice, self.opener.raw_bar]
        notices += [self.unsaved.bar] if self.unsaved else []
        Corner(whole, self._sidebar, *notices)
        Corner(whole, self._sidebar, self._welcome, at_top=True)

    def _add_menus(self) -> None:
        add, presenter = self.menuBar().addMenu, self.presenter
        menus.fill_file(
            add("&File"), presenter, self.opener, self.exporter, self.unsaved, self.close
        )
        menus.fill_edit(add("&Edit"), presenter, self.opener, self.exporter, self.session)
        menus.fill_view(add("&View"), presenter, self.session, self.theme, self._page_items())
        menus.fill_lessons(add("&Lessons"), self.lessons, self.opener)
        menus.fill_help(add("&Help"), self.menuBar(), self.show_manual)
        menus.fill_toolbar(self._toolbar, presenter, self.opener, self.exporter, self.lessons)

    def _page_items(self) -> Iterator[MenuItem]:
        def is_lab(name: LabName) -> bool:
            return self.session.state.lab == name and not self.shows_gallery

        def toggle_presenting() -> None:
            self.set_presenting(not self._is_presenting)

        yield MenuItem("Gallery", self.show_gallery, "Ctrl+G", checked=lambda: self.shows_gallery)
        for key, name in enumerate(self.labs, 1):
            show = partial(self.show_lab, name)
            yield MenuItem(name.title(), show, f"Ctrl+{key}", checked=partial(is_lab, name))
        keys = QKeySequence.StandardKey.FullScreen
        yield MenuItem("Present", toggle_presenting, keys, checked=lambda: self._is_presenting)

    def _connect(self) -> None:
        self._toolbar.gallery_chosen.connect(self.show_gallery)
        self._toolbar.lab_chosen.connect(self.show_lab)
        self._toolbar.browsing.connect(self.opener.browse)
        self.opener.opened.connect(self.show_lab)
        self.theme.chosen.connect(partial(self.preferences.set, "theme"))
        self.presenter.shown.connect(self._sidebar.count_changes)
        self.presenter.shown.connect(self._sync_toolbar)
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
        self._sync_toolbar()
        self.setWindowTitle(f"{self.lab.subject(state)} - normscope".replace("[*]", "[*][*]"))

    def _sync_toolbar(self) -> None:
        self._toolbar.display(self.lab, self.shows_gallery)

    def _point_at(self, name: str | None) -> None:
        """Mark the control that a step is about; None ends the lesson."""
        if name is not None:
            self.show_lab()
        self._put_control_back()
        self._sidebar.highlight(name)
        self._highlighted, control = name, self.lab.controls.get(name or "")
        self._toolbar.setHidden(self._is_presenting and name is not None)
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
        if before.unviewed != state.unviewed:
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
        if not self._is_closed and self.splash.isHidden():  # Or nothing has been shown yet.
            self.last_session.remember()
        self._is_closed = True
        self.hide()
        if self.unsaved:
            self.unsaved.close()
        self.presenter.close()
        self.theme.set_large_type(False)
        event.accept()

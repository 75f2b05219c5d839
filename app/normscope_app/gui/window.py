"""The main window: it builds the parts, lays them out and connects them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QSettings, Qt, QTimer
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
    QIcon,
    QKeyEvent,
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
from normscope_app.gui.labs.built import BuiltLabs
from normscope_app.gui.labs.lab import Lab, MenuItem
from normscope_app.gui.last_session import LastSession
from normscope_app.gui.lessons import menu as lessons_menu
from normscope_app.gui.lessons.files import LessonFiles
from normscope_app.gui.lessons.lecture_mode import LectureMode
from normscope_app.gui.lessons.player import LessonPlayer
from normscope_app.gui.lessons.progress import CourseProgress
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
    ShrinkablePage,
    column,
    holding,
    label,
    named,
    row,
    scrolling,
)
from normscope_app.jobs.context import PREPARING, JobContext, Progress
from normscope_app.jobs.job import Channel
from normscope_app.state.gallery import FIRST, GalleryCard
from normscope_app.state.labs import LAB_NAMES, LabName, help_on
from normscope_app.state.start import Start
from normscope_app.state.state import DETAILS, PICTURES_FIRST, State
from normscope_resources import ICON

SIZE = 1280, 720
_LEAST_SIZE = 860, 460
_SHORT = 42
"""A window of fewer lines of text than this leaves out what is least needed."""
_MENUS = "File", "Edit", "View", "Lessons", "Help"
_FINISH_MS = 600
"""The other labs and the menus are built once the first result is shown, or after so long."""
_UNSAVED = "Your unsaved work could not be kept. Close the window again to discard it."
_WAITING = "The window closes once your last stroke is kept. Close it again to discard that stroke."


class Window(QMainWindow):
    """The main window. Nothing is computed until `start` is called or the session is first set."""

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
        view = replace(
            PICTURES_FIRST, **{name: self.preferences.get(name, False) for name in DETAILS}
        )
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
        self.lessons = LessonPlayer(session, runner, self.theme, CourseProgress(self.preferences))
        self.labs = BuiltLabs(self._build_lab, self._install)
        self.presenter = Presenter(self.labs, session, runner, self.notice)
        self._is_closed = False
        self._may_ask = True
        self._waits_for_strokes = False
        self._gallery: Gallery | None = None
        self._lay_out()
        bars = self.menuBar(), self._toolbar, self.status
        self._lecture = LectureMode(self.presenter, self.theme, self.lessons, self._sidebar, bars)
        self._menus = {title: self.menuBar().addMenu(f"&{title}") for title in _MENUS}
        self._connect()
        self._sync()
        self._finishing = QTimer(self, singleShot=True)
        self._finishing.timeout.connect(self._finish)
        self._finishing.start(_FINISH_MS)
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
            self._gallery = Gallery(self.theme, self.lessons.progress)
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
        state = self.session.state
        was_in_gallery = self.shows_gallery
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
        self._lecture.switch(is_presenting, full_screen)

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
        self._toolbar = Toolbar(LAB_NAMES, self.session)
        self._pin_bar = PinBar(self.session)
        self._sidebar = Sidebar(self.labs, self.session, self.opener.arrays, self._pin_bar)
        self.splash = named(label("Starting…", "muted"), "splash", "Starting")
        self.splash.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.splash.setAutoFillBackground(True)
        results = QStackedLayout()
        results.setStackingMode(QStackedLayout.StackingMode.StackAll)  # 6.8 ignores the keyword.
        results.addWidget(self.splash)
        self._lab_pages = column()
        results.addWidget(scrolling(ShrinkablePage(self._lab_pages)))
        self._results = holding(results)
        self._right = column(self.lessons.card, (self.lessons.prediction, 1), (self._results, 1))
        self._pages = QStackedWidget()
        self._pages.addWidget(holding(row(self._sidebar, (holding(self._right), 1), spacing=0)))
        whole = holding(column(self._toolbar, (self._pages, 1), spacing=0))
        self.setCentralWidget(whole)
        notices = [self.notice, self.opener.raw_bar]
        notices += [self.unsaved.bar] if self.unsaved else []
        Corner(whole, self._sidebar, *notices)
        Corner(whole, self._sidebar, self._welcome, at_top=True)

    def _build_lab(self, name: LabName) -> Lab:
        return lab_class(name)(self.session, self.runner, self.theme)

    def _install(self, lab: Lab) -> None:
        """Put a new lab into the window, and connect it."""
        for part in lab.page, lab.sidebar, lab.footer:
            part.hide()
        self._lab_pages.addWidget(lab.page)
        self._sidebar.add(lab)
        self.last_session.restore_folds(lab.sidebar)
        self.presenter.listen_to(lab)
        lab.probed.connect(partial(self._show_probe, lab))
        lab.ran.connect(self.status.ran.setText)
        lab.measured.connect(self.lessons.measure)
        lab.refused.connect(self.notice.fail)
        lab.told.connect(self.notice.tell)
        lab.offered.connect(self.notice.offer)
        lab.browsing.connect(self.opener.browse)
        lab.exporting.connect(self.exporter.export)
        lab.changed.connect(self.opener.adopt)
        lab.copied.connect(self.exporter.copy)
        self.opener.used.connect(lab.array_used)
        self.theme.changed.emit()  # The lab's views take their colours and type from this.

    def _finish_soon(self) -> None:
        if self._finishing.isActive():
            self.repaint()
            self._finishing.start(0)

    def _finish(self) -> None:
        """Build the other labs, and fill the menus."""
        self.labs.build_all(LAB_NAMES)
        own = self._menus
        presenter = self.presenter
        menus.fill_file(
            own["File"], presenter, self.opener, self.exporter, self.unsaved, self.close
        )
        menus.fill_edit(own["Edit"], presenter, self.opener, self.exporter, self.session)
        menus.fill_view(
            own["View"], presenter, self.session, self.theme, self._page_items(), self._lecture
        )
        player = self.lessons
        commands = LessonFiles(self, player, self.exporter, self.notice, self.theme)
        for menu in own["Lessons"], self._toolbar.lessons:
            lessons_menu.fill_course(menu, player, commands, self.theme)
        lessons_menu.fill_rest(own["Lessons"], player, commands, self.opener.browse)
        menus.fill_help(own["Help"], self.menuBar(), self.show_manual)
        menus.fill_toolbar(self._toolbar, presenter, self.opener, self.exporter)

    def _page_items(self) -> Iterator[MenuItem]:
        def is_lab(name: LabName) -> bool:
            return self.session.state.lab == name and not self.shows_gallery

        yield MenuItem("Gallery", self.show_gallery, "Ctrl+G", checked=lambda: self.shows_gallery)
        for key, name in enumerate(LAB_NAMES, 1):
            show = partial(self.show_lab, name)
            yield MenuItem(name.title(), show, f"Ctrl+{key}", checked=partial(is_lab, name))

    def _connect(self) -> None:
        self._toolbar.gallery_chosen.connect(self.show_gallery)
        self._toolbar.lab_chosen.connect(self.show_lab)
        self._toolbar.browsing.connect(self.opener.browse)
        self.opener.opened.connect(self.show_lab)
        self.theme.chosen.connect(partial(self.preferences.set, "theme"))
        self.presenter.rested.connect(self._sidebar.count_changes)
        self.presenter.rested.connect(self._sync_toolbar)
        self.runner.progressed.connect(self._show_progress)
        self.runner.failed.connect(self.notice.fail)
        self.runner.finished.connect(self._close_after_strokes)
        self.theme.changed.connect(self._fit)
        self._lecture.switched.connect(self._fit)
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
        self.lessons.stepped.connect(self._enter_step)
        self.lessons.asking.connect(self._results.setHidden)
        self.lessons.faulted.connect(self.notice.fail)
        self.lessons.stepped.connect(self.presenter.refresh)
        for done in self.presenter.shown, self.presenter.failed:
            done.connect(self._finish_soon)

    def _sync(self) -> None:
        state = self.session.state
        shown = self.lab
        self._sidebar.sync()
        for lab in self.labs.values():
            lab.page.setVisible(lab is shown)
        self.lab.sync()
        self._pin_bar.display(state, self.lab.can_pin)
        self._sync_toolbar()
        self.setWindowTitle(f"{self.lab.subject(state)} - normscope".replace("[*]", "[*][*]"))

    def _sync_toolbar(self) -> None:
        self._toolbar.display(self.lab, self.shows_gallery)

    def _enter_step(self, highlighted: str | None) -> None:
        if highlighted is not None:
            self.show_lab()

    def _follow(self, before: State) -> None:
        state = self.session.state
        if before.unviewed != state.unviewed:
            self._welcome.dismiss()
        if before.lab != state.lab:
            self.status.probe.clear()

    def _show_probe(self, lab: Lab, text: str) -> None:
        if lab is self.lab:  # A picture that is being hidden repeats the last move of the mouse.
            self.status.probe.setText(text)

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
        self._lecture.fit()
        self._fit()

    def _fit(self) -> None:
        line = self.fontMetrics().height()
        is_short = self.height() < _SHORT * line
        side, top = (2 * line, line) if self._lecture.is_on else (12, 8)
        self._right.setContentsMargins(side, top, side, top)
        self._sidebar.fit(is_short and not self._lecture.is_on)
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

    def _close_after_strokes(self, finished: Channel) -> None:
        if finished is Channel.STROKES and self._waits_for_strokes:
            self._waits_for_strokes = False
            self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        """Keep the unsaved work, and ask only if that fails. Closing again is then a yes."""
        if self.runner.is_making_strokes and self._may_ask and not self._waits_for_strokes:
            self._waits_for_strokes = True
            self.notice.tell(_WAITING)
            event.ignore()
            return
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
        self._finishing.stop()
        self.hide()
        if self.unsaved:
            self.unsaved.close()
        self.presenter.close()
        self.theme.set_type_size(None)
        event.accept()

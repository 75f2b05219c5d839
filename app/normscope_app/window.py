"""The main window: it lays the parts out, and passes each new state to the lab on show."""

import html
from dataclasses import replace

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QKeyEvent, QShowEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QLineEdit,
    QMainWindow,
    QPushButton,
    QScrollArea,
    QStackedLayout,
    QTextBrowser,
    QToolButton,
)

from normscope import Normalization, Superpixels, files
from normscope_app.desk import Desk
from normscope_app.exporting import Exporting
from normscope_app.filing import Filing
from normscope_app.frames.normalization import NormalizationFrames
from normscope_app.frames.segmentations import Segmentations
from normscope_app.frames.superpixels import SuperpixelFrames
from normscope_app.frames.workshop import PREPARING, Progress
from normscope_app.labs.lab import Lab
from normscope_app.labs.lessons import LessonCard
from normscope_app.labs.normalization import NormalizationLab
from normscope_app.labs.superpixels import SuperpixelLab
from normscope_app.menus import add_menus, samples_menu
from normscope_app.state import LABS, Feed, State
from normscope_app.state import Lab as LabName
from normscope_app.views.bars import PinBar
from normscope_app.views.status import Status
from normscope_app.widgets import Line, button, column, holding, label, named, row
from normscope_app.worker import Channel
from normscope_resources import ICON

SIZE, _LEAST_SIZE = (1280, 720), (1000, 600)
_SIDEBAR_WIDTH = 284
_ANALYSES = Channel.TRACE, Channel.REPORT, Channel.LESSON, Channel.EXPLAIN, Channel.GRID


class Window(QMainWindow):
    """It computes nothing until `begin` is called or the session is first set."""

    def __init__(self, theme: str = "system", max_values: int = files.MAX_VALUES) -> None:
        super().__init__()
        self.setWindowTitle("normscope")
        self.setAcceptDrops(True)
        self.setMinimumSize(*_LEAST_SIZE)
        self.setWindowIcon(QIcon(str(ICON)))
        self.desk = desk = Desk(self, theme, max_values)
        self.filing, self.lessons = Filing(desk), LessonCard(desk)
        segmentations = Segmentations(desk.workshop)
        frames = NormalizationFrames(desk.workshop, segmentations)
        self.exporting = Exporting(desk, frames, segmentations)
        self.normalization = NormalizationLab(desk, self.filing, frames)
        self.superpixels = SuperpixelLab(
            desk, self.filing, SuperpixelFrames(desk.workshop, segmentations)
        )
        self._labs = dict(zip(LABS, (self.normalization, self.superpixels), strict=True))
        self._has_begun = self._is_stopped = False
        self._lay_out()
        add_menus(self)
        self._connect()
        desk.theme.apply()
        self.resize(*SIZE)

    @property
    def lab(self) -> Lab:
        return self._labs[self.desk.state.lab]

    @property
    def is_settled(self) -> bool:
        """Whether all is shown that will be, until the user does something."""
        return self._has_begun and self.desk.worker.is_idle and not self.lab.settling.isActive()

    def begin(self) -> None:
        """Compute the session's state, even if it is the one that it started with."""
        self._has_begun, self._is_stopped = True, False
        self._sync()
        self.lab.request()

    def switch_to(self, lab: LabName) -> None:
        state = replace(self.desk.state, lab=lab)
        self.desk.session.set(state)
        self._sync()

    def reset_settings(self) -> None:
        state, layout = self.desk.state, self.normalization.layout
        if state.lab == "superpixels":
            self.desk.session.set(state.with_settings(superpixels=Superpixels()))
        elif layout:
            plain = Normalization(axes=layout.usual_axes)
            self.desk.session.set(state.with_settings(normalization=plain, feed=Feed()))

    def toggle_pin(self) -> None:
        state = self.desk.state
        self.desk.session.set(replace(state, pinned=None if state.pinned else state.settings))

    def toggle_levels(self) -> None:
        frame, locked = self.normalization.frame, self.desk.state.view.levels
        self.desk.session.look(levels=None if locked or not frame else frame.levels)

    def stop(self) -> None:
        """Give up the work in hand. What is on screen stays."""
        if not self.desk.worker.is_idle:
            self._is_stopped = True
            self.lab.settling.stop()
            self.desk.worker.cancel(Channel.FRAME, *_ANALYSES)
            self.desk.notice.tell("Stopped. What is shown may be older than the settings.")

    def show_page(self, title: str, text: str) -> None:
        page = named(QTextBrowser(self), "help_page", title)
        page.setWindowTitle(title)
        page.setWindowFlag(Qt.WindowType.Window)
        page.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        page.setHtml(text)
        page.resize(480, 520)
        page.show()

    def _lay_out(self) -> None:
        self.status, self._pin_bar = (
            Status(self.desk.session),
            PinBar(self.desk.session, self.toggle_pin),
        )
        self.setStatusBar(self.status)
        self._switches = {name: self._switch(name) for name in LABS}
        labs = self._labs.values()
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setFrameShape(QFrame.Shape.NoFrame)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll.setWidget(holding(column(*(lab.sidebar for lab in labs))))
        switches = row(*((switch, 1) for switch in self._switches.values()), spacing=4)
        sidebar = holding(
            column(
                switches,
                self._input_row(),
                self.filing.arrays,
                (self._scroll, 1),
                *(lab.formula for lab in labs),
            )
        )
        sidebar.setFixedWidth(round(_SIDEBAR_WIDTH * max(1, self.fontMetrics().height() / 15)))
        self.curtain = named(label("Starting…", "muted"), "curtain", "Starting")
        self.curtain.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.curtain.setAutoFillBackground(True)
        pages = QStackedLayout(stackingMode=QStackedLayout.StackingMode.StackAll)
        pages.addWidget(self.curtain)
        pages.addWidget(holding(column(*(lab.page for lab in labs))))
        bars = self.desk.notice, self.filing.raw_bar, self.lessons, self._pin_bar
        self.setCentralWidget(
            holding(row(sidebar, (column(*bars, (holding(pages), 1)), 1), margin=8, spacing=8))
        )

    def _input_row(self) -> QBoxLayout:
        self._input_name = named(Line("title"), "input_name", "Input")
        open_file = button("Open…", "open", self.filing.browse, "Or drop a file on the window.")
        samples = named(QPushButton("Samples"), "samples", "Samples")
        samples.setMenu(samples_menu(samples, self.filing))
        return row((self._input_name, 1), open_file, samples, margin=2, spacing=4)

    def _switch(self, name: LabName) -> QToolButton:
        switch = named(QToolButton(), f"{name}_lab", f"{name.title()} lab")
        switch.setText(name.title())
        switch.setCheckable(True)
        switch.setProperty("role", "chip")
        switch.setMinimumSize(switch.sizeHint().width(), 28)
        switch.setSizePolicy(self.sizePolicy())
        switch.clicked.connect(lambda: self.switch_to(name))
        return switch

    def _connect(self) -> None:
        desk = self.desk
        desk.session.changed.connect(self._follow)
        desk.progressed.connect(self._show_progress)
        desk.worker.idle.connect(self.status.show_progress)
        desk.theme.changed.connect(self._sync)
        self.filing.reloaded.connect(self.begin)
        self.filing.lesson_opened.connect(self.lessons.start)
        self.lessons.stepped.connect(self._highlight)
        for lab in self._labs.values():
            lab.probed.connect(self.status.probe.setText)
            lab.ran.connect(self.status.ran.setText)
            lab.measured.connect(self.lessons.measure)
            lab.shown.connect(self.curtain.hide)
            lab.panels.resized.connect(self._refit)

    def _follow(self, before: State) -> None:
        state, worker = self.desk.state, self.desk.worker
        if (state.source, state.lab) != (before.source, before.lab):
            worker.cancel(Channel.FRAME)
        if state.unviewed != before.unviewed:
            worker.cancel(*_ANALYSES)
            if not self.lab.has_failed:
                self.desk.notice.dismiss()
        self.begin()

    def _sync(self) -> None:
        state = self.desk.state
        for name, lab in self._labs.items():
            self._switches[name].setChecked(name == state.lab)
            for widget in lab.sidebar, lab.page, lab.formula:
                widget.setVisible(name == state.lab)
        self.lab.sync()
        self._pin_bar.display(state)
        self._input_name.setText(str(state.source))
        self._input_name.setToolTip(f"<p>{html.escape(str(state.source))}</p>")
        self.status.backend.display(state.backend)
        self.setWindowTitle(f"{state.source} - normscope".replace("[*]", "[*][*]"))

    def _refit(self) -> None:
        if self._has_begun and not (self._is_stopped or self.lab.has_failed):
            self.lab.request()

    def _show_progress(self, progress: Progress | None) -> None:
        self.status.show_progress(progress)
        if progress == PREPARING:
            self.curtain.setText(PREPARING.text)

    def _highlight(self, name: str | None) -> None:
        for lab in self._labs.values():
            if (
                control := lab.highlight(name if lab is self.lab else None)
            ) and lab.sidebar.isAncestorOf(control):
                QTimer.singleShot(
                    20, self, lambda control=control: self._scroll.ensureWidgetVisible(control)
                )
        self.begin()

    def eventFilter(self, _watched: QObject, event: QEvent) -> bool:
        """B flips to the pinned result wherever the focus is, unless text is being typed."""
        if not isinstance(event, QKeyEvent) or event.key() != Qt.Key.Key_B or event.modifiers():
            return False
        if not self.desk.state.pinned or isinstance(self.focusWidget(), QLineEdit):
            return False
        if not event.isAutoRepeat():
            self.lab.panels.flip(event.type() != QEvent.Type.KeyRelease)
        return True

    def showEvent(self, _event: QShowEvent) -> None:
        self.windowHandle().installEventFilter(self)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasImage():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.filing.take(event.mimeData())

    def closeEvent(self, event: QCloseEvent) -> None:
        self.hide()
        self.desk.close()
        event.accept()

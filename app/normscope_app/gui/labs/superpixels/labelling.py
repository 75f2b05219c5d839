"""Labelling by hand: its part of the sidebar, its keys, and the masks that it loads."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget

from normscope_app.gui.dialogs import ask_for_folder, ask_to_open
from normscope_app.gui.labs.lab import MenuItem
from normscope_app.gui.labs.superpixels.class_list import ClassList
from normscope_app.gui.labs.superpixels.folder_bar import FolderBar
from normscope_app.gui.labs.superpixels.tools import TOOLS, Tools
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.widgets import button, column, row
from normscope_app.jobs.superpixels import class_files
from normscope_app.state import labelling

_SECONDS_BETWEEN_DIGITS = 0.7
_MASKS = "Masks (*.png *.tif *.tiff *.npy *.nii *.nii.gz)"


class Labelling(QWidget):
    """The classes and what can be done with the labels. The tools and the folder stand apart.

    Signals:
        exporting: The user wants the labels as files.
        tuning: The user wants the priors scored and tuned on the labels.
    """

    exporting = Signal()
    tuning = Signal()
    refused = Signal(object)
    told = Signal(str)

    def __init__(self, session: Session, runner: JobRunner, theme: Theme, learn: QWidget) -> None:
        super().__init__()
        self._session = session
        self._runner = runner
        self._typed = 0
        self._typed_at = 0.0
        self.tools = Tools(session)
        self.folder = FolderBar(session, runner, theme)
        self._classes = ClassList(session)
        self._classes.refused.connect(self.refused)
        for part in self._classes, self.folder:
            part.told.connect(self.told)
        load = button("Load…", "load_masks", self.ask_for_masks, "Load masks, to correct them.")
        tip = "Write the labels as masks, COCO and GeoJSON."
        export = button("Export…", "export_labels", self.exporting.emit, tip)
        tip = "Score the priors on the images that you have labelled, and search for better ones."
        self._tune = button("Tune", "tune_by_hand", self.tuning.emit, tip)
        actions = column(row(load, export), row(self._tune, learn), margin=4, spacing=4)
        self.setLayout(column(self._classes, actions, spacing=0))

    def sync(self) -> None:
        state = self._session.state
        self.tools.sync()
        self.folder.sync()
        self.setVisible(labelling.is_labelling(state))
        if labelling.is_labelling(state):
            self._classes.sync()
            self._tune.setVisible(state.data_set is not None)

    def take_digits_on(self, page: QWidget) -> None:
        """Let the number keys choose a class while this page is on show."""
        for digit in range(10):
            QShortcut(QKeySequence(str(digit)), page, partial(self._type, digit))

    def menu_items(self, is_on_show: Callable[[], bool]) -> list[MenuItem]:
        def has_folder() -> bool:
            return is_on_show() and self._session.state.data_set is not None

        tools = (
            MenuItem(name.title(), partial(self.tools.choose, name), look.key, is_on_show)
            for name, look in TOOLS.items()
        )
        return [
            *tools,
            MenuItem("Finer superpixels", partial(self._resize, 2), "F", is_on_show),
            MenuItem("Coarser superpixels", partial(self._resize, 0.5), "C", is_on_show),
            MenuItem("Hide or show the classes", self._classes.toggle, "H", is_on_show),
            MenuItem("Mark the image as done", self.folder.toggle_done, "D", has_folder),
            MenuItem("Next image to do", self.folder.finish, "N", has_folder),
            MenuItem("Load masks to correct…", self.ask_for_masks),
        ]

    def ask_for_masks(self) -> None:
        """Ask for a folder of masks if a folder of images is open, and otherwise for one mask."""

        def chosen(path: Path) -> None:
            load = class_files.load_masks if has_folder else class_files.load_mask
            self._runner.start(load(self._session.state, path), self._take_masks)

        folders = self._session.state.data_set
        if has_folder := bool(folders and not folders.left_at):
            ask_for_folder(self.window(), "Open the folder of masks", chosen)
        else:
            ask_to_open(self.window(), "Open a mask", _MASKS, chosen)

    def _take_masks(self, loaded: class_files.LoadedMasks) -> None:
        state = loaded.added_to(self._session.state).viewed(hides_classes=False)
        self._session.set(labelling.with_tool(state, "paint"))
        self.told.emit(loaded.note)

    def _resize(self, times: float) -> None:
        settings = self._session.state.settings.superpixels
        self._session.adopt(superpixels=labelling.resized_superpixels(settings, times))

    def _type(self, digit: int) -> None:
        """Paint with the class of this number. Digits that follow quickly make one number."""
        classes = labelling.classes_of(self._session.state)
        now = time.monotonic()
        longer = 10 * self._typed + digit
        goes_on = any(str(each).startswith(str(longer)) for each in classes)
        is_quick = now - self._typed_at < _SECONDS_BETWEEN_DIGITS
        self._typed = longer if goes_on and is_quick else digit
        self._typed_at = now
        if self._typed in classes:
            self._session.look(brush=self._typed)

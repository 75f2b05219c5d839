"""File dialogs that do not block the event loop."""

import re
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

from normscope_app.gui.preferences import Preferences

OnChosen = Callable[[Path], object]


def ask_to_open(parent: QWidget, title: str, kinds: str, chosen: OnChosen) -> None:
    dialog = _dialog(parent, title, [kinds, "All files (*)"], chosen)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.open()


def ask_for_folder(parent: QWidget, title: str, chosen: OnChosen) -> None:
    dialog = _dialog(parent, title, [], chosen)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.open()


def ask_to_save(parent: QWidget, title: str, kinds: list[str], chosen: OnChosen) -> None:
    """Ask for the path of a new file.

    A name without a suffix gets that of the chosen kind, such as "NumPy (*.npy)".
    """
    dialog = _dialog(parent, title, kinds, chosen)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)

    def use_suffix_of(kind: str) -> None:
        dialog.setDefaultSuffix(next(iter(re.findall(r"\*\.([\w.]+)", kind)), ""))

    use_suffix_of(kinds[0])
    dialog.filterSelected.connect(use_suffix_of)
    dialog.open()


def _dialog(parent: QWidget, title: str, kinds: list[str], chosen: OnChosen) -> QFileDialog:
    preferences = Preferences.of(parent)
    dialog = QFileDialog(parent, title, preferences.folder_of(title))
    dialog.fileSelected.connect(lambda name: preferences.set_folder_of(title, Path(name).parent))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setNameFilters(kinds)
    dialog.fileSelected.connect(lambda name: chosen(Path(name)))
    return dialog

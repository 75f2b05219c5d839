"""The folders in which the window keeps files for the user."""

from pathlib import Path

from PySide6.QtCore import QStandardPaths


def data_folder() -> Path:
    """Where arrays that have no file of their own are kept, so that sessions can refer to them."""
    base = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(base, "normscope")

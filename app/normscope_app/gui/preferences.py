"""What the window remembers from one start to the next."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QSettings
from PySide6.QtWidgets import QWidget

_MOST_RECENT = 10


class Preferences(QObject):
    """Small values by name. Without a `QSettings`, they last only as long as the window."""

    def __init__(self, window: QWidget, stored: QSettings | None) -> None:
        super().__init__(window)
        self._stored = stored
        self._held: dict[str, Any] = {}

    @staticmethod
    def of(widget: QWidget) -> "Preferences":
        """Return the preferences of the window that a widget is in."""
        return widget.window().findChild(Preferences) or Preferences(widget.window(), None)

    @property
    def recent(self) -> list[str]:
        """The paths of the files that were opened last, the newest first."""
        return list(map(str, self.get("recent", [])))

    def add_recent(self, path: str) -> None:
        self.set("recent", list(dict.fromkeys([path, *self.recent]))[:_MOST_RECENT])

    def folder_of(self, dialog: str) -> str:
        """Return the folder in which the dialog with this title was last used, if it is there."""
        folder = self.get(f"folders/{dialog}", "")
        return folder if folder and Path(folder).is_dir() else ""

    def set_folder_of(self, dialog: str, folder: Path) -> None:
        self.set(f"folders/{dialog}", str(folder))

    def get(self, name: str, default: Any) -> Any:
        """Return a value in the type of its default."""
        if self._stored is None:
            return self._held.get(name, default)
        return self._stored.value(name, default, type(default))

    def set(self, name: str, value: Any) -> None:
        if self._stored is None:
            self._held[name] = value
        else:
            self._stored.setValue(name, value)

    def remove(self, name: str) -> None:
        if self._stored is None:
            self._held.pop(name, None)
        else:
            self._stored.remove(name)

    def names_in(self, group: str) -> list[str]:
        """Return the names that start with a group's name and a slash."""
        self.flush()
        names = self._held if self._stored is None else self._stored.allKeys()
        return [name for name in names if name.startswith(f"{group}/")]

    def flush(self) -> None:
        """Write changes to disk now, and take in those of other windows."""
        if self._stored is not None:
            self._stored.sync()

"""Noticing that a file of the session has changed."""

import os
from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QObject, QTimer, Signal

from normscope_app.gui.session import Session

_REST_MS = 300
"""A file that is being written changes many times; it is reported once it has rested this long."""


class FileWatcher(QObject):
    changed = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._watcher = QFileSystemWatcher(self)
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._watcher.fileChanged.connect(lambda _: self._rest.start())
        self._watcher.directoryChanged.connect(self._look_for_returns)
        self._rest.timeout.connect(self.changed)
        session.changed.connect(self.renew)

    def renew(self) -> None:
        """Watch the session's files; for one that is gone, the nearest folder that is not.

        A file that is replaced drops out until this is called.
        """
        wanted = {_nearest_existing(Path(path)) for path in self._session.state.files_in_use}
        watched = {*self._watcher.files(), *self._watcher.directories()}
        for path in watched - wanted:
            self._watcher.removePath(path)
        for path in wanted - watched:
            self._watcher.addPath(path)

    def _look_for_returns(self) -> None:
        before = set(self._watcher.files())
        self.renew()
        if set(self._watcher.files()) - before:
            self._rest.start()


def _nearest_existing(path: Path) -> str:
    return str(next((each for each in (path, *path.parents) if os.path.exists(each)), path))  # noqa: PTH110 (it never raises)

"""Noticing that a file of the session has changed."""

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
        self._rest.timeout.connect(self.changed)
        session.changed.connect(self.renew)

    def renew(self) -> None:
        """Watch the session's files. One that is replaced drops out until this is called."""
        wanted, watched = set(self._session.state.files), set(self._watcher.files())
        for path in watched - wanted:
            self._watcher.removePath(path)
        for path in wanted - watched:
            self._watcher.addPath(path)

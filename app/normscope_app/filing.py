"""Getting things into the session: opening, dropping, pasting and reloading."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import (
    QFileSystemWatcher,
    QMimeData,
    QObject,
    QSettings,
    QStandardPaths,
    QTimer,
    Signal,
)
from PySide6.QtGui import QImage

from normscope import InputError, SettingsError, files
from normscope.files.writers import replacing
from normscope.normalization.layers import OnnxLayer
from normscope_app import documents
from normscope_app.commands.flags import whole_numbers
from normscope_app.controls.arrays import PURPOSES, ArrayList, RawBar
from normscope_app.desk import Desk
from normscope_app.dialogs import ask_to_open
from normscope_app.frames import reading
from normscope_app.lessons import load_lesson
from normscope_app.opening import Change
from normscope_app.state import SAMPLE, Settings, Source, State
from normscope_app.worker import Channel

_KINDS = f"Images, tensors, sessions and lessons (*{' *'.join(files.SUFFIXES)} *.json *.toml)"
_MOST_RECENT = 10
_RELOAD_MS = 300
"""A file that is being written changes many times; it is read once it has rested this long."""


class Filing(QObject):
    """A file that cannot be used gives a message, and leaves the session as it was.

    Signals:
        used: An array has been put to this purpose.
        reloaded: The files have been read again, so the same state may give another result.
        lesson_opened: A lesson file has been read.
    """

    used = Signal(str)
    reloaded = Signal()
    lesson_opened = Signal(object)

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._desk, self._inputs = desk, desk.workshop.inputs
        self.arrays, self.raw_bar = ArrayList(), RawBar()
        self.arrays.picked.connect(self._pick)
        self.raw_bar.described.connect(self._open_raw)
        self._preferences = QSettings("normscope", "normscope")
        self._watcher, self._rest = (
            QFileSystemWatcher(self),
            QTimer(self, singleShot=True, interval=_RELOAD_MS),
        )
        self._watcher.fileChanged.connect(lambda _: self._rest.start())
        self._rest.timeout.connect(self.reload)
        desk.session.changed.connect(self._watch)

    @property
    def recent(self) -> list[str]:
        stored: Any = self._preferences.value("recent", [], list)
        return list(map(str, stored))

    def browse(self, purpose: str = "input") -> None:
        title = "Open" if purpose == "input" else f"Open: {PURPOSES[purpose].lower()}"
        ask_to_open(
            self._desk.window, title, _KINDS, lambda path: self.open(Source.at(path), purpose)
        )

    def open(self, source: Source, purpose: str = "input") -> None:
        """Open an array, a session, a settings file or a lesson."""
        path, suffix = Path(source.path), Path(source.path).suffix.lower()
        if suffix == ".json":
            self._desk.call(
                Channel.FILES, partial(documents.load, path), partial(self._restore, source)
            )
        elif suffix == ".toml":
            self._desk.call(Channel.FILES, partial(load_lesson, path), self.lesson_opened.emit)
        else:
            steps = reading.open_file(purpose, source, self._current, self._inputs)
            self._desk.run(
                Channel.FILES,
                steps,
                partial(self.receive, purpose, source),
                partial(self.refuse, purpose, source),
            )

    def take(self, data: QMimeData) -> None:
        """Open what was dropped or pasted: a file, or an image itself."""
        if paths := [url.toLocalFile() for url in data.urls() if url.isLocalFile()]:
            self.open(Source.at(paths[0]))
        elif data.hasImage():
            self._desk.call(Channel.FILES, partial(_kept, QImage(data.imageData())), self.open)
        else:
            self._desk.notice.fail(InputError("That is neither a file nor an image."))

    def drop(self, purpose: str) -> None:
        """Stop using an array."""
        state = self._desk.state
        nothing: dict[str, Any] = {purpose: () if purpose == "joined" else None}
        if hasattr(state.parameters, purpose):
            nothing = {"parameters": replace(state.parameters, **nothing)}
        self._desk.session.set(replace(state, **nothing))

    def reload(self) -> None:
        def finish(change: Change) -> None:
            self._desk.notice.dismiss()
            self._adopt(change)
            self.reloaded.emit()

        self._watch()
        self._desk.call(Channel.FILES, partial(reading.reload, self._current, self._inputs), finish)

    def offer_to_locate(self) -> None:
        """If one of the state's files has gone, let the user say where it is now."""
        paths = (each.path for each in self._desk.state.sources if not each.path.startswith(SAMPLE))
        if gone := next((path for path in paths if not Path(path).exists()), None):
            self._desk.notice.fail(InputError(f"{gone} is no longer there. The settings are kept."))
            self._desk.notice.offer("Locate…", partial(self._locate, gone))

    def receive(self, purpose: str, source: Source, result: reading.Listing | Change) -> None:
        """Act on a step of a job that opens a file."""
        self.raw_bar.hide()
        self._remember(source)
        if isinstance(result, reading.Listing):
            self.arrays.display(result, purpose)
            return
        listed = self.arrays.listing
        if purpose == "input" and listed and listed.file.path != source.path:
            self.arrays.setVisible(self.arrays.isVisible() and listed.has_layers)
        self._desk.notice.dismiss()
        self._adopt(result)
        self.used.emit(purpose)
        self.reloaded.emit()

    def refuse(self, purpose: str, source: Source, error: Exception) -> None:
        """Act on the failure of such a job."""
        if isinstance(error, files.UnknownKindError) and purpose in ("input", "device_output"):
            self.raw_bar.ask(purpose, source)
        else:
            self._desk.notice.fail(error)

    def _current(self) -> State:
        return self._desk.state

    def _adopt(self, change: Change) -> None:
        self._desk.session.set(change.state)
        self._desk.notice.tell(change.note)

    def _pick(self, purpose: str, item: Source | OnnxLayer) -> None:
        assert self.arrays.listing is not None
        file = self.arrays.listing.file
        job: Callable[[], Change]
        if isinstance(item, OnnxLayer):
            job, purpose = (
                partial(reading.use_layer, file, item, self._current, self._inputs, _data_folder()),
                "layer",
            )
        else:
            job = partial(reading.use, purpose, item, self._current, self._inputs)
        self._desk.call(Channel.FILES, job, partial(self.receive, purpose, file))

    def _open_raw(self, purpose: str, source: Source, shape: str) -> None:
        try:
            self.open(replace(source, shape=whole_numbers(shape) or (-1,)), purpose)
        except SettingsError as error:
            self._desk.notice.fail(error)

    def _restore(self, source: Source, document: State | Settings) -> None:
        self._remember(source)
        is_session = isinstance(document, State)
        self.arrays.setVisible(self.arrays.isVisible() and not is_session)
        self._adopt(
            Change(
                document
                if isinstance(document, State)
                else replace(self._desk.state, settings=document)
            )
        )

    def _locate(self, gone: str) -> None:
        def found(path: Path) -> None:
            self._desk.notice.dismiss()
            self._desk.session.set(self._desk.state.with_paths({gone: str(path)}))

        ask_to_open(self._desk.window, f"Where is {Path(gone).name}?", _KINDS, found)

    def _remember(self, source: Source) -> None:
        if not source.path.startswith(SAMPLE):
            paths = dict.fromkeys([source.path, *self.recent])
            self._preferences.setValue("recent", list(paths)[:_MOST_RECENT])

    def _watch(self) -> None:
        """A file that is replaced drops out of the watcher, so this also runs at each reload."""
        wanted = {
            each.path for each in self._desk.state.sources if not each.path.startswith(SAMPLE)
        }
        watched = set(self._watcher.files())
        for path in watched - wanted:
            self._watcher.removePath(path)
        for path in wanted - watched:
            self._watcher.addPath(path)


def _data_folder() -> Path:
    """Where inputs that have no file of their own are kept, so that sessions can refer to them."""
    base = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    folder = Path(base, "normscope")
    with files.errors_naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _kept(image: QImage) -> Source:
    path = _data_folder() / f"pasted-{time.strftime('%Y%m%d-%H%M%S')}-{image.cacheKey() >> 32}.png"
    with replacing(path) as temporary:
        if not image.save(str(temporary), "PNG"):  # type: ignore[call-overload]
            raise InputError(f"cannot write {path}")
    return Source.at(path)

"""Getting things into the session: opening, dropping, pasting and reloading."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QObject, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QWidget

from normscope import InputError, SettingsError, files
from normscope.errors import UnknownKindError
from normscope.loading.layers import OnnxLayer
from normscope.loading.sources import Source
from normscope.settings import whole_numbers
from normscope_app.gui.controls.arrays import FILE_PURPOSES, ArrayList, RawBar
from normscope_app.gui.dialogs import ask_to_open
from normscope_app.gui.file_watcher import FileWatcher
from normscope_app.gui.images import as_array
from normscope_app.gui.preferences import Preferences
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.views.bars import Notice
from normscope_app.jobs import opening
from normscope_app.jobs.lessons import open_lesson
from normscope_app.state.choices import Change
from normscope_app.state.documents import is_session
from normscope_app.state.gallery import GalleryCard
from normscope_app.state.labelling import with_labels_of
from normscope_app.state.start import Start
from normscope_app.state.state import Settings, State

_KINDS = (
    f"Images, tensors, models, sessions and lessons (*{' *'.join(files.SUFFIXES)} *.json *.toml)"
)


class FileOpener(QObject):
    """Opens files into the session. An unusable file gives a message, and changes nothing.

    Attributes:
        start_error: Why the file on the command line could not be opened, if so.

    Signals:
        opened: A file of any kind has been opened.
        used: An array has been put to this purpose.
        reloaded: The files have been read again, so the same state may give another result.
        lesson_opened: A lesson file has been read.
    """

    opened = Signal()
    used = Signal(str)
    reloaded = Signal()
    lesson_opened = Signal(object)

    def __init__(
        self, window: QWidget, session: Session, runner: JobRunner, notice: Notice
    ) -> None:
        super().__init__(window)
        self._window = window
        self._session = session
        self._runner = runner
        self._notice = notice
        self._preferences = Preferences.of(window)
        self._watcher = FileWatcher(session, self)
        self._watcher.changed.connect(self.reload)
        self.start_error: Exception | None = None
        self.arrays = ArrayList()
        self.arrays.picked.connect(self._pick)
        self.raw_bar = RawBar()
        self.raw_bar.described.connect(self._open_raw)

    @property
    def recent(self) -> list[str]:
        return self._preferences.recent

    def start(self, start: Start, then: Callable[[], object] = lambda: None) -> None:
        """Open what the command line names, and call `then` once it is the state."""

        def deliver(result: opening.Listing | Change) -> None:
            self._receive("input", start.source, result)
            self._session.forget_past()
            if isinstance(result, Change):
                self._session.file = start.source.file if is_session(start.source) else None
                then()

        job = opening.open_at_start(start)
        self._runner.start(job, deliver, partial(self.start_on_sample, start))

    def start_on_sample(self, start: Start, error: Exception) -> None:
        """Say over the sample why the window could not start as it was asked to."""

        def deliver(state: State) -> None:
            self._session.open(replace(state, lab=start.lab or state.lab))
            self.reloaded.emit()
            self._refuse("input", start.source, error)
            self.start_error = error

        self._runner.start(opening.open_sample(), deliver)

    def open_card(self, card: GalleryCard, then: Callable[[], object]) -> None:
        """Show the state of a card. Any unsaved work is set aside."""

        def deliver(state: State) -> None:
            self.arrays.hide()
            self._session.load(state)
            self.reloaded.emit()
            then()

        self._runner.start(opening.open_card(card), deliver)

    def open_photograph(self) -> None:
        """Put the usual photograph in the place of a sample that is no picture."""
        file = self._session.state.source.file
        if files.suffix_of(file) not in files.IMAGE_SUFFIXES + files.SCAN_SUFFIXES:
            self.open(State.source)

    def browse(self, purpose: str = "input") -> None:
        title = "Open" if purpose == "input" else f"Open: {FILE_PURPOSES[purpose].lower()}"
        ask_to_open(self._window, title, _KINDS, lambda path: self.open(Source.at(path), purpose))

    def open(self, source: Source, purpose: str = "input") -> None:
        """Open an array, a session, a settings file or a lesson."""
        if source.is_document:
            self._runner.start(opening.open_document(source.file), partial(self._restore, source))
        elif source.suffix == ".toml":
            self._runner.start(open_lesson(source.file), self.lesson_opened.emit)
        else:
            self._runner.start(
                opening.open_file(purpose, source),
                partial(self._receive, purpose, source),
                partial(self._refuse, purpose, source),
            )

    def take(self, data: QMimeData | None) -> None:
        """Open what was dropped or pasted: a file, an image, or numbers as text."""
        data = data or QMimeData()  # What an empty clipboard gives.
        if paths := [url.toLocalFile() for url in data.urls() if url.isLocalFile()]:
            self.open(Source.at(paths[0]))
        elif data.hasImage():
            self._runner.start(opening.keep_image(as_array(QImage(data.imageData()))), self.open)
        elif any(map(str.isdigit, data.text())):
            self._runner.start(opening.keep_text(data.text()), self.open)
        else:
            self._notice.fail(InputError("There is no file, image or table of numbers to paste."))

    def reload(self) -> None:
        def deliver(change: Change) -> None:
            self._notice.dismiss()
            self.adopt(change)
            self.reloaded.emit()

        self._watcher.renew()
        self._runner.start(opening.reload_files(), deliver)

    def adopt(self, change: Change) -> None:
        """Set the state that a job has come up with. Only pasting makes that work to save."""
        state = change.state
        now = self._session.state
        if now.strokes or now.classes or now.done:  # The user may have painted on meanwhile.
            state = with_labels_of(state, now)
        if self._runner.pasted_in(state) - self._runner.pasted_in(now):
            self._session.set(state)
        else:
            self._session.open(state)
        self._notice.tell(change.note)

    def offer_to_locate(self) -> None:
        """If one of the state's files has gone, let the user say where it is now."""
        if gone := next((p for p in self._session.state.files if not Path(p).exists()), None):
            self._notice.fail(InputError(f"{gone} is no longer there. The settings are kept."))
            self._notice.offer("Locate…", partial(self._locate, gone))

    def _receive(self, purpose: str, source: Source, result: opening.Listing | Change) -> None:
        self.raw_bar.hide()
        self._remember(source)
        if isinstance(result, opening.Listing):
            self.arrays.display(result, purpose)
            return
        listed = self.arrays.listing
        if purpose == "input" and listed and listed.file.path != source.path:
            self.arrays.setHidden(self.arrays.isHidden() or not listed.has_layers)
        self._notice.dismiss()
        self.adopt(result)
        self.used.emit(purpose)
        self.reloaded.emit()

    def _refuse(self, purpose: str, source: Source, error: Exception) -> None:
        if isinstance(error, UnknownKindError) and purpose in ("input", "device_output"):
            self.raw_bar.ask(purpose, source)
        else:
            self._notice.fail(error)

    def _pick(self, purpose: str, item: Source | OnnxLayer) -> None:
        assert self.arrays.listing is not None
        file = self.arrays.listing.file
        if isinstance(item, OnnxLayer):
            job = opening.use_layer(file, item)
            self._runner.start(job, partial(self._receive, "layer", file))
        else:
            job = opening.use_array(purpose, item)
            self._runner.start(job, partial(self._receive, purpose, file))

    def _open_raw(self, purpose: str, source: Source, shape: str) -> None:
        try:
            flat = None if source.suffix in files.SUFFIXES else (-1,)
            self.open(replace(source, shape=whole_numbers(shape) or flat), purpose)
        except SettingsError as error:
            self._notice.fail(error)

    def _restore(self, source: Source, document: State | Settings) -> None:
        self._remember(source)
        if isinstance(document, State):
            self.arrays.hide()
            self._session.load(document)
            self._session.file = source.file
            self.reloaded.emit()
        else:
            self._session.change(settings=document)

    def _locate(self, gone: str) -> None:
        def found(path: Path) -> None:
            self._notice.dismiss()
            self._session.set(self._session.state.with_paths({gone: str(path)}))

        ask_to_open(self._window, f"Where is {Path(gone).name}?", _KINDS, found)

    def _remember(self, source: Source) -> None:
        self.opened.emit()
        if not (source.is_sample or self._runner.is_scratch(source.path)):
            self._preferences.add_recent(source.path)

"""The store of unsaved work on disk.

Each piece of work is a folder with a session, a short summary, and copies of the session's
temporary files.
"""

import contextlib
import json
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from normscope import InputError
from normscope.files import errors_naming
from normscope.files.overwriting import protecting
from normscope.files.writers import write_bytes, write_text
from normscope.formats.numerals import plural
from normscope.loading.spec import Parameters
from normscope_app.jobs.context import JobContext
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.scratch import is_pasted
from normscope_app.state.labs import lab_using, shows_input
from normscope_app.state.start import Start
from normscope_app.state.state import State
from normscope_app.state.strokes import StrokeIndex

_SESSION = "session.json"
_SUMMARY = "summary.json"
_COPIES = "files"
_LARGEST_DERIVED_FILE = 1 << 25
"""A larger layer of a model is not kept, since another click on the layer gives it again."""
_MOST_OF_SETTINGS = 5
_MOST_PASTED = 20
_MOST_PASTED_BYTES = 1 << 28


@dataclass(frozen=True)
class KeptWork:
    """What is known of a piece of work without reading its session.

    Attributes:
        time: When it was last written, in seconds since 1970.
        subject: The name of the input, or of the lab.
        shown: The paths of the input, the model and the data set that were open.
        labelled: The paths of the images that have strokes.
    """

    folder: Path
    time: float
    subject: str
    shown: tuple[str, ...]
    labelled: tuple[str, ...]
    strokes: int
    has_pasted: bool

    @property
    def is_by_hand(self) -> bool:
        """Whether the work has labels or pasted data, and not only settings."""
        return bool(self.strokes) or self.has_pasted

    def __str__(self) -> str:
        if self.strokes:
            first, *others = self.labelled
            images = plural(len(self.labelled), "image") if others else Path(first).name
            return f"{plural(self.strokes, 'stroke')} on {images.removeprefix('sample:')}"
        return "pasted data" if self.has_pasted else f"settings for {self.subject}"


def kept_in(store: Path) -> list[KeptWork]:
    """List the work in a store, the newest first."""
    found = []
    for summary in store.glob(f"*/{_SUMMARY}"):
        # Another window may be deleting it.
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            fields = json.loads(summary.read_bytes())
            paths = {name: tuple(fields[name]) for name in ("shown", "labelled")}
            found.append(KeptWork(summary.parent, summary.stat().st_mtime, **fields | paths))
    return sorted(found, key=lambda work: work.time, reverse=True)


def surplus_of(kept: list[KeptWork]) -> list[KeptWork]:
    """Return the oldest work beyond the store's limits. Work with strokes is never among it."""
    of_settings = [work for work in kept if not work.is_by_hand]
    pasted = [work for work in kept if work.has_pasted and not work.strokes]
    surplus = of_settings[_MOST_OF_SETTINGS:]
    size = 0
    for place, work in enumerate(pasted):
        size += sum(file.stat().st_size for file in _copies_in(work.folder))
        if place >= _MOST_PASTED or (place and size > _MOST_PASTED_BYTES):
            surplus.append(work)
    return surplus


def write_work(folder: Path, state: State, temporary: Collection[str]) -> None:
    """Write a state into a folder, with copies of those of its files that are `temporary`."""
    from normscope_app.state import documents  # cattrs is slow to import.

    try:
        state = _without_large_layer(state, temporary)
        with protecting(map(Path, temporary)):
            copies = {
                path: _copied(Path(path), folder) for path in state.files if path in temporary
            }
            folder.mkdir(exist_ok=True)
            documents.save_session(folder / _SESSION, state.with_paths(copies))
            write_text(folder / _SUMMARY, json.dumps(_summary(state, temporary)))
        for unused in set(_copies_in(folder)).difference(map(Path, copies.values())):
            unused.unlink()
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from error


def remove_work(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


@job(Channel.FILES)
def read_work(context: JobContext, work: KeptWork, start: Start) -> Iterator[State]:
    """Yield the state of some work, under whatever the command line overrules.

    Its copies become temporary files again, so that the work's folder may go at any time.
    """
    from normscope_app.state import documents  # cattrs is slow to import.

    state = documents.load(work.folder / _SESSION)
    if not isinstance(state, State):
        raise InputError(f"{work.folder} holds no session")
    restored = {}
    for copy in _copies_in(work.folder):
        with errors_naming(copy):
            restored[str(copy)] = context.scratch.keep(copy.name, copy.read_bytes()).path
    yield start.applied_to(state.with_paths(restored), context.inputs)


def _copies_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob(f"{_COPIES}/*/*") if not path.name.startswith(".")]


def _copied(file: Path, folder: Path) -> str:
    """Copy a temporary file once. The name of its own folder is a digest of its contents."""
    copy = folder / _COPIES / file.parent.name / file.name
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(copy, file.read_bytes())
    return str(copy)


def _without_large_layer(state: State, temporary: Collection[str]) -> State:
    path = state.source.path
    if (
        path not in temporary
        or is_pasted(path)
        or Path(path).stat().st_size <= _LARGEST_DERIVED_FILE
    ):
        return state
    state = replace(
        state, source=State.source, parameters=Parameters(), device_output=None, edits=()
    )
    return replace(state, lab=lab_using("model"), view=state.view.for_another_shape())


def _summary(state: State, temporary: Collection[str]) -> dict[str, object]:
    shown = state.source, state.model.source, state.data_set and state.data_set.images
    return {
        "subject": str(state.source) if shows_input(state.lab) else f"the {state.lab} lab",
        "shown": [each.path for each in shown if each and each.path not in temporary],
        "labelled": list(dict.fromkeys(each.path for each in StrokeIndex.of(state.strokes).images)),
        "strokes": len(state.strokes),
        "has_pasted": any(is_pasted(path) for path in state.files if path in temporary),
    }

"""All the inputs of a scan: one batch, a list, any iterable, a folder, or a file of texts."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from normscope import files
from normscope.errors import InputError
from normscope.files.entry import read_text
from normscope.files.overwriting import note_inputs
from normscope.models.facts.lazy_lists import on_disk
from normscope.models.facts.recording import FEW_BATCHES, InputSummary
from normscope.models.failures import failing_as
from normscope.models.inputs.batches import (
    Given,
    ImageInput,
    Text,
    given_batch,
    holds_numbers,
    names_a_file,
    read_picture,
    summary_of,
)
from normscope.models.inputs.sounds import SOUND_SUFFIXES, Sound, read_sound

_MOST_INPUTS = 100_000
_MOST_TEXT_BYTES = 100_000_000
_SUFFIXES = {"image": files.IMAGE_SUFFIXES, "sound": SOUND_SUFFIXES, "text": (".txt",)}
_ARRAY_SUFFIXES = ".npy", ".npz", ".safetensors"
_OF_ONE_ARGUMENT = "__array__", "keys", "to"
"""An object with one of these is an argument, like a tensor, although it can be iterated."""

Prepared = TypeVar("Prepared")


class MediaFile(NamedTuple):
    """A file of a known kind, whatever its name is, or a folder of such files."""

    path: Path
    kind: Literal["image", "sound", "text"]


class _Placed(NamedTuple):
    """One input as it was given, and where it was found if that is in a file or a folder."""

    value: Any
    place: str = ""


class ScanInputs:
    """The inputs of a scan, which are read once.

    Attributes:
        names: Words by which the user finds each input that has been read; empty for arrays.
    """

    def __init__(self, inputs: Any, max_values: int = files.MAX_VALUES) -> None:
        """Refuse at once what can be seen to be wrong, since a model may take long to load."""
        self._max_values = max_values
        self._items = inputs if _is_several(inputs) else [inputs]
        self._first = InputSummary("arrays")
        self.names: list[str] = []
        _check_count(operator.length_hint(self._items, 1))
        if isinstance(self._items, list):
            for item in self._items:
                if path := _path_of(item):
                    with files.errors_naming(path):
                        path.stat()

    @property
    def summary(self) -> InputSummary:
        count = len(self.names)
        return self._first if count == 1 else InputSummary("batches", batches=count)

    def prepared(
        self, takes: frozenset[str], prepare: Callable[[Given], Prepared]
    ) -> Sequence[Prepared]:
        """Return each input as `prepare` makes it. All but a few given ones wait on disk.

        `takes` has the kinds of input that the model takes beside arrays.
        """
        batches = (self._prepared(each, prepare) for each in self._all_inputs(takes))
        is_few = isinstance(self._items, list) and len(self._items) <= FEW_BATCHES
        with failing_as("cannot read the inputs"):
            in_memory = is_few and not any(map(_path_of, self._items))
            found = list(batches) if in_memory else on_disk(batches)
        _check_count(len(found))
        return found

    def _prepared(self, placed: _Placed, prepare: Callable[[Given], Prepared]) -> Prepared:
        number = len(self.names) + 1
        _check_count(number)
        given = given_batch(placed.value, self._max_values)
        self._first = summary_of(given) if number == 1 else self._first
        self.names.append(_name_of(given, placed.place, number))
        try:
            return prepare(given)
        except InputError as error:
            if number == 1 and not placed.place:
                raise
            raise InputError(f"{placed.place or f'input {number:,}'}: {error}") from error

    def _all_inputs(self, takes: frozenset[str]) -> Iterator[_Placed]:
        is_list = isinstance(self._items, list)
        for item in _iterated(self._items):
            path = _path_of(item)
            kind = item.kind if isinstance(item, MediaFile) else None
            if path and path.is_dir():
                yield from self._in_folder(path, frozenset([kind]) if kind else takes)
            elif path and (kind == "text" or (not kind and _holds_texts(path, takes))):
                yield from self._lines_of(path)
            elif path and kind:
                read = read_picture if kind == "image" else read_sound
                yield _Placed(read(path, self._max_values))
            elif isinstance(item, list) and not is_list and not holds_numbers(item):
                # A DataLoader gives a list where its data set has a tuple, or has texts.
                are_texts = all(isinstance(each, str) for each in item)
                yield from map(_Placed, item if are_texts else [tuple(item)])
            else:
                yield _Placed(item)

    def _in_folder(self, folder: Path, takes: frozenset[str]) -> Iterator[_Placed]:
        suffixes = [suffix for kind in sorted(takes) for suffix in _SUFFIXES[kind]]
        paths = _files_in(folder, suffixes) or _files_in(folder, _ARRAY_SUFFIXES)
        if not paths:
            wanted = ", ".join([*suffixes[:3], *_ARRAY_SUFFIXES])
            raise InputError(f"{folder} holds no file that the model takes, such as {wanted}")
        _check_count(len(paths))
        for path in paths:
            name = path.relative_to(folder).as_posix()
            if _holds_texts(path, takes):
                yield from self._lines_of(path, f" of {name}")
            else:
                yield _Placed(path, name)

    def _lines_of(self, path: Path, of_file: str = "") -> Iterator[_Placed]:
        note_inputs([path])
        with files.errors_naming(path):
            if path.stat().st_size > _MOST_TEXT_BYTES:
                raise InputError(f"it is larger than the limit of {_MOST_TEXT_BYTES:,} bytes")
            lines = [line.strip() for line in read_text(path).split("\n")]
            if not any(lines):
                raise InputError("it holds no text")
        _check_count(sum(map(bool, lines)))
        for number, line in enumerate(lines, 1):
            if line:
                yield _Placed(Text(line), f"line {number:,}{of_file}")


def _is_several(inputs: Any) -> bool:
    if isinstance(inputs, list):
        return not holds_numbers(inputs)
    is_one = isinstance(inputs, str | bytes | tuple | os.PathLike)
    if is_one or any(hasattr(inputs, name) for name in _OF_ONE_ARGUMENT):
        return False
    is_indexed = hasattr(inputs, "__getitem__") and hasattr(inputs, "__len__")
    return isinstance(inputs, Iterable) or is_indexed


def _iterated(items: Any) -> Iterable[Any]:
    return items if isinstance(items, Iterable) else (items[i] for i in range(len(items)))


def _path_of(item: Any) -> Path | None:
    """Return the file or folder that an input names. A plain word is a text, folder or not."""
    if isinstance(item, MediaFile):
        return item.path
    if isinstance(item, os.PathLike):
        return Path(item)
    if type(item) is not str:
        return None
    is_folder = ("/" in item or os.sep in item) and os.path.isdir(item)  # noqa: PTH112 (it never raises)
    return Path(item) if is_folder or names_a_file(item) else None


def _holds_texts(path: Path, takes: frozenset[str]) -> bool:
    return "text" in takes and path.suffix.lower() in _SUFFIXES["text"]


def _files_in(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return the files of some kinds in a folder and its subfolders, without hidden ones."""
    with files.errors_naming(folder):
        found = (path for path in folder.rglob("*") if path.suffix.lower() in suffixes)
        paths = sorted(path for path in found if path.is_file())
    return [path for path in paths if "/." not in f"/{path.relative_to(folder).as_posix()}"]


def _name_of(given: Given, place: str, number: int) -> str:
    if isinstance(given, Text):
        return f'{place or f"input {number:,}"} ("{summary_of(given).excerpt}")'
    return place or (given.name if isinstance(given, ImageInput | Sound) else "")


def _check_count(count: int) -> None:
    if count == 0:
        raise InputError("the list of inputs is empty")
    if count > _MOST_INPUTS:
        raise InputError(f"a scan takes at most {_MOST_INPUTS:,} inputs; give it a sample of them")

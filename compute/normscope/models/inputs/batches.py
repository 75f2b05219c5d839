"""One batch of a model's inputs, however it is given."""

import os
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from normscope import files
from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.files.entry import ONLY
from normscope.models.facts.recording import InputSummary
from normscope.models.inputs.sounds import SOUND_SUFFIXES, Sound, read_sound

_EXCERPT = 60


class Batch(NamedTuple):
    """The arguments of one run. Each is an array, or anything else that the model takes."""

    positional: tuple[Any, ...]
    named: dict[str, Any]


class Text(str):
    """A text for a model's own processor, even if a file has that name."""


class ImageInput(NamedTuple):
    """An image for a model's own processor."""

    image: Any
    name: str


Given = Batch | Text | ImageInput | Sound


def summary_of(given: Given) -> InputSummary:
    """Return what is worth keeping about one input."""
    match given:
        case Text():
            printable = "".join(each if each.isprintable() else " " for each in given)
            words = " ".join(printable.rstrip(". ").split())
            start = textwrap.shorten(words, _EXCERPT, placeholder="…")
            # A script without spaces is one long word.
            return InputSummary("text", f"{words[: _EXCERPT // 2]}…" if start == "…" else start)
        case ImageInput():
            return InputSummary("image", given.name)
        case Sound():
            return InputSummary("sound", given.name)
        case _:
            return InputSummary("arrays", shapes=shapes_of(given))


def shapes_of(batch: Batch) -> str:
    """Return the shapes of a batch's arrays, each after its name if it has one."""
    arguments = [*(("", each) for each in batch.positional), *batch.named.items()]
    return ", ".join(
        f"{name} {describe_shape(tuple(value.shape))}".strip()
        for name, value in arguments
        if hasattr(value, "shape")
    )


def read_picture(path: Path, max_values: int) -> ImageInput:
    return ImageInput(files.read(path, files.entry_in(path), max_values), path.name)


def read_batch(path: Path, max_values: int) -> Batch | ImageInput | Sound:
    """Read an image, a sound, one array, or the arrays of a file by their names."""
    if path.suffix.lower() in SOUND_SUFFIXES:
        return read_sound(path, max_values)
    if path.suffix.lower() in files.IMAGE_SUFFIXES:
        return read_picture(path, max_values)
    if not (entries := files.contents(path)):
        raise InputError(f"{path.name} holds no arrays")
    arrays = {name: files.read(path, entry, max_values) for name, entry in entries.items()}
    if list(arrays) in ([ONLY], [f"arr_{number}" for number in range(len(arrays))]):
        return Batch(tuple(arrays.values()), {})
    return Batch((), arrays)


def given_batch(one: Any, max_values: int) -> Given:
    """Return one input as a batch. A file that it names is read."""
    if isinstance(one, Given):
        return one
    if isinstance(one, os.PathLike) or (isinstance(one, str) and names_a_file(one)):
        return read_batch(Path(one), max_values)
    if isinstance(one, str):
        return Text(one)
    if type(one).__module__.startswith("PIL."):
        return ImageInput(np.asarray(one.convert("RGB")), "")
    if isinstance(one, Mapping):
        return Batch((), {str(name): _argument(value) for name, value in one.items()})
    return Batch(tuple(map(_argument, one if isinstance(one, tuple) else [one])), {})


def names_a_file(text: str) -> bool:
    """Return whether a text is meant as a file's name, even a mistyped one."""
    is_one_word = len(text.split()) == 1
    has_suffix = text.lower().endswith(files.SUFFIXES + SOUND_SUFFIXES)
    return has_suffix and (is_one_word or os.path.isfile(text))  # noqa: PTH113 (it never raises)


def _argument(value: Any) -> Any:
    if not (isinstance(value, list) and holds_numbers(value)):
        return value
    try:
        return np.array(value)
    except ValueError:
        raise InputError("the rows of an input differ in length; pad them") from None


def holds_numbers(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(holds_numbers, value))
    return isinstance(value, int | float | np.number)

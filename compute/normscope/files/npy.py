"""NumPy's .npy."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

from numpy.lib import format as npy

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, Entry
from normscope.formats import Array


def contents(path: Path) -> Contents:
    return {ONLY: entry_of(lambda: path.open("rb"))}


def entry_of(opened: Callable[[], AbstractContextManager[IO[bytes]]]) -> Entry:
    """The array in a stream that can be opened again and again."""
    with opened() as file:
        first_version = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = header(file)

    def read() -> Array:
        if dtype.hasobject:
            raise InputError("it holds pickled Python objects, which are never loaded")
        with opened() as file:
            return npy.read_array(file)

    return Entry(shape, dtype.name, read)

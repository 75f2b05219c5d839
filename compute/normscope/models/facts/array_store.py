"""Arrays that wait on disk, so that memory holds one layer at a time."""

import contextlib
import math
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO

import numpy as np

from normscope.errors import InputError
from normscope.files.entry import Entry
from normscope.formats import Array


class ArrayStore:
    """A file without a name, which goes with the last of its entries or with the process."""

    def __init__(self) -> None:
        self._seeking = threading.Lock()  # All threads share the file's one position.
        with _explaining_a_full_folder():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)

    def keep(self, array: Array) -> Entry:
        """Write an array, and return the way to read it again."""
        shape = array.shape
        dtype = array.dtype
        with self._seeking, _explaining_a_full_folder():
            offset = self._file.seek(0, 2)
            self._file.write(array.ravel().view(np.uint8).data)
            self._file.flush()

        def read() -> Array:
            data = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
            with self._seeking:
                self._file.seek(offset)
                self._file.readinto(data.data)
            return data.view(dtype).reshape(shape)

        return Entry(shape, dtype.name, read)


def _discard(file: IO[bytes]) -> None:
    """Close a file, and ignore its last attempt to write what a full disk has refused."""
    with contextlib.suppress(OSError):
        file.close()


@contextlib.contextmanager
def _explaining_a_full_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot keep the layers' inputs in {tempfile.tempdir or 'a temporary folder'}: "
            f"{error.strerror}; set TMPDIR, or use fewer inputs"
        ) from error

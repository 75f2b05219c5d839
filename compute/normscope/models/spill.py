"""Arrays that wait on disk, so that memory holds one layer at a time."""

import math
import tempfile
import weakref

import numpy as np

from normscope.errors import InputError
from normscope.files.entry import Entry
from normscope.formats import Array


class Spill:
    """A file without a name, which goes with the last of its entries or with the process."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keep(self, array: Array) -> Entry:
        """Write an array, and return the way to read it again."""
        shape, dtype = array.shape, array.dtype
        try:
            offset = self._file.seek(0, 2)
            self._file.write(array.ravel().view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"cannot keep the layers' inputs in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR, or use fewer inputs"
            ) from error

        def read() -> Array:
            data = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
            self._file.seek(offset)
            self._file.readinto(data.data)
            return data.view(dtype).reshape(shape)

        return Entry(shape, dtype.name, read)

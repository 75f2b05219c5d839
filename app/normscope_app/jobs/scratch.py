"""Temporary files for arrays that have none, such as a clicked layer or a pasted image."""

import hashlib
import re
import shutil
import tempfile
from pathlib import Path

from normscope import InputError
from normscope.files.overwriting import protecting
from normscope.files.writers import encoded, write_bytes
from normscope.formats import Array
from normscope.loading.sources import Source

PASTED = "pasted"
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
"""Windows takes a file of such a name for a device, whatever its suffix."""


def is_pasted(path: str) -> bool:
    """Return whether a temporary file holds what the user pasted, which nothing can make again."""
    return Path(path).stem == PASTED


class ScratchFiles:
    """A private temporary folder, which is made on first use and goes when the window closes."""

    def __init__(self) -> None:
        self._folder: Path | None = None

    def __contains__(self, path: str) -> bool:
        return self._folder is not None and Path(path).is_relative_to(self._folder)

    def keep(self, name: str, data: bytes) -> Source:
        """Store bytes under a file name. Equal contents get the same file."""
        name = re.sub(r"[^\w.-]+", ".", name)[-100:].strip(".")
        if _DEVICE.match(name):
            name = f"_{name}"
        try:
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="normscope-"))
            path = self._folder / hashlib.sha256(data).hexdigest()[:12] / name
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make a temporary file: {error.strerror}") from error
        if not path.exists():
            with protecting([]):
                write_bytes(path, data)
        return Source.at(path)

    def keep_array(self, name: str, array: Array) -> Source:
        """Store an array in the format that the name's suffix stands for."""
        return self.keep(name, encoded(Path(name), array))

    def remove(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

"""NumPy's .npz: a zip of .npy files."""

import contextlib
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from normscope.files.entry import Contents
from normscope.files.npy import entry_of


def contents(path: Path) -> Contents:
    with zipfile.ZipFile(path) as archive:
        return {
            member.filename.removesuffix(".npy"): entry_of(
                partial(_opened, path, archive, member.filename), member.file_size
            )
            for member in archive.infolist()
            if member.filename.endswith(".npy") and not member.filename.startswith("__MACOSX/")
        }


@contextlib.contextmanager
def _opened(path: Path, listing: zipfile.ZipFile, member: str) -> Iterator[IO[bytes]]:
    """Open a member of an archive.

    Opening the archive reads its whole directory, so the listing is used while it is open.
    """
    opened = contextlib.nullcontext(listing) if listing.fp else zipfile.ZipFile(path)
    with opened as archive, archive.open(member) as file:
        yield file

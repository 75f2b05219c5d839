"""The small files beside an image in which map software keeps its place and its mask.

Finding them needs no GDAL, so that a plain image opens without it.
"""

import os
import re
from pathlib import Path

from normscope.errors import InputError

_ABOUT_THE_MAP = re.compile(rb"<(SRS|GeoTransform|GCPList|NoDataValue)\b|domain=.RPC")
_TIFF_STARTS = b"II*\0", b"II+\0", b"MM\0*", b"MM\0+"


def sidecars_of(image: Path) -> tuple[Path, ...]:
    """Return the files that make a map of an image. Notes with only statistics do not count."""
    suffix = image.suffix.lower()
    world_files = f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"
    found = _existing(image.with_suffix(""), *world_files, ".rpb", "_rpc.txt")
    found += _existing(image, ".msk")
    found += [each for each in _notes_of(image) if _ABOUT_THE_MAP.search(each.read_bytes())]
    return tuple(found)


def check_sidecars(image: Path) -> None:
    """Refuse a sidecar that could lead GDAL on to any other file or address, as a VRT can."""
    for sidecar in _existing(image, ".msk", ".ovr", ".msk.ovr"):
        with sidecar.open("rb") as file:
            if file.read(4) not in _TIFF_STARTS:
                raise InputError(f"{sidecar.name} lies beside it and is no TIFF; move that away")
    for sidecar in _notes_of(image):
        if b"OVERVIEW_FILE" in sidecar.read_bytes().upper():
            raise InputError(f"{sidecar.name} lies beside it and names another file; move it away")


def _notes_of(image: Path) -> list[Path]:
    return _existing(image, ".aux.xml")


def _existing(start: Path, *endings: str) -> list[Path]:
    """Return the files whose names add one of these endings, in lower or upper case."""
    found = []
    for ending in endings:
        spellings = (start.with_name(start.name + each) for each in (ending, ending.upper()))
        found += [path for path in spellings if os.path.isfile(path)][:1]  # noqa: PTH113 (it never raises)
    return found

"""Labels as files, which keep the place in space of the image that they belong to."""

from pathlib import Path

from normscope.files.geometry import Geometry
from normscope.files.writers import encoded_on_grid
from normscope.formats import Array


def first_label(labels: Array, start_label: int, path: Path) -> int:
    """Return what the labels start at in a file: 1 if asked, or if a PNG would get -1."""
    return int(bool(start_label) or (path.suffix.lower() == ".png" and labels.min() < 0))


def label_file(path: Path, labels: Array, start_label: int, geometry: Geometry) -> bytes:
    """Return labels in the format that a path names. The number before the first means no data."""
    first = first_label(labels, start_label, path)
    return encoded_on_grid(path, labels + first if first else labels, geometry, no_data=first - 1)

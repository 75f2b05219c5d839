"""Classes that a person gives to pixels, a stroke at a time. They outlast any superpixels."""

import base64
import zlib
from collections.abc import Iterable

import numpy as np

from normscope.errors import InputError
from normscope.formats import Array

NO_CLASS = 0


def pixels_text(chosen: Array) -> str:
    """Return some pixels as a short text: the lengths of the gaps and the runs, compressed."""
    edges = np.flatnonzero(np.diff(chosen.ravel(), prepend=False, append=False))
    lengths = np.diff(edges, prepend=0).astype("<u4")
    return base64.b64encode(zlib.compress(lengths.tobytes())).decode()


def paint(classes: Array, strokes: Iterable[tuple[int, str]]) -> None:
    """Give each stroke's class to the pixels of its text, in place and in order."""
    flat = classes.reshape(-1)
    for number, text in strokes:
        for start, end in _runs(text, flat.size):
            flat[start:end] = number


def _runs(text: str, size: int) -> list[list[int]]:
    try:
        reader = zlib.decompressobj()
        lengths = np.frombuffer(reader.decompress(base64.b64decode(text), 4 * (size + 2)), "<u4")
        runs = lengths.cumsum(dtype=np.int64).reshape(-1, 2)
    except (ValueError, zlib.error):
        runs = None
    if runs is None or not reader.eof or runs.max(initial=0) > size:
        raise InputError("the classes in the session are damaged")
    return runs.tolist()

"""Classes that a person gives to pixels, a stroke at a time. They outlast any superpixels."""

import base64
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.formats import Array

NO_CLASS = 0
MOST_CLASSES = 255


@dataclass(frozen=True)
class HandLabels:
    """The labels of one image of this shape. Each stroke is a class and a `pixels_text`."""

    shape: tuple[int, ...]
    strokes: tuple[tuple[int, str], ...]

    def classes(self, shape: tuple[int, ...]) -> Array:
        """Return each pixel's class, if the image still has the shape that was labelled."""
        if shape != self.shape:
            raise InputError(
                f"it was labelled as {describe_shape(self.shape)}, "
                f"but is now read as {describe_shape(shape)}"
            )
        classes = np.zeros(shape, np.uint8)
        paint(classes, self.strokes)
        return classes


def as_truths(classes: Array) -> Array:
    """Return classes as a stack of one ground truth, in which pixels without a class are void."""
    return classes[None].astype(np.int16) - 1


def run_lengths(chosen: Array) -> Array:
    """Return the lengths of the gaps and the runs in turn, in row-major order, from a gap on."""
    edges = np.flatnonzero(np.diff(chosen.ravel(), prepend=False, append=False))
    return np.diff(edges, prepend=0)


def pixels_text(chosen: Array) -> str:
    """Return some pixels as a short text: their run lengths, compressed."""
    return base64.b64encode(zlib.compress(run_lengths(chosen).astype("<u4").tobytes())).decode()


def strokes_that_give(classes: Array) -> Iterator[tuple[int, str]]:
    """Yield a stroke for each class in a mask."""
    for number in classes_in(classes):
        yield number, pixels_text(classes == number)


def classes_in(classes: Array) -> list[int]:
    """Return the numbers of the classes that some pixel of a mask has."""
    return (np.flatnonzero(np.bincount(classes.ravel())[1:]) + 1).tolist()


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

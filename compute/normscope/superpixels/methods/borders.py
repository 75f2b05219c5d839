"""Where superpixels meet."""

from collections.abc import Iterator

import numpy as np

from normscope.formats import Array


def borders(labels: Array) -> Array:
    """Return the pixels that have a direct neighbour with a lower label: a line one pixel thick."""
    marks = np.zeros(labels.shape, bool)
    pairs = zip(neighbours(labels), neighbours(marks), strict=True)
    for (own, following), (own_marks, marks_following) in pairs:
        np.logical_or(own_marks, following < own, out=own_marks)
        np.logical_or(marks_following, own < following, out=marks_following)
    return marks


def neighbours(array: Array) -> Iterator[tuple[Array, Array]]:
    """Yield two views for each axis: every pixel that has a next one along it, and that one."""
    for axis in range(array.ndim):
        before = (slice(None),) * axis
        yield array[*before, :-1], array[*before, 1:]

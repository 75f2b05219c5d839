"""Where superpixels meet."""

import numpy as np

from normscope.formats import Array


def borders(labels: Array) -> Array:
    """Return the pixels that have a 4-neighbour with a lower label: a line one pixel thick."""
    marks = np.zeros(labels.shape, bool)
    for marked, own in (marks, labels), (marks.T, labels.T):
        marked[1:] |= own[:-1] < own[1:]
        marked[:-1] |= own[1:] < own[:-1]
    return marks

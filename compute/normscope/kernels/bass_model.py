"""The constants of BASS's model, shared by every back end and the NumPy twin."""

import math

import numpy as np

from normscope.formats import Array

PRIOR_WEIGHT = 50
"""How many times the prior count outweighs a superpixel's own pixels in its covariance."""
EVIDENCE_SHAPE = 10000.0
"""a0 of the normal-inverse-gamma colour model; b0 is this times `color_std`."""
LEAST_LOG_RATIO = -2.0
"""A split or merge is accepted above this log Hastings ratio."""
SWEEPS = 4

LN2 = 0.6931471805599453
ROOT_HALF = math.sqrt(0.5)
LOG_TERMS = 11
"""Terms of the series for the logarithm; the next one would be below 1e-17."""

RING = ((0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1))
"""The eight neighbours as (x, y), clockwise from north. Neighbour i is bit i of a pattern."""


def _is_simple(pattern: int) -> bool:
    """Return whether the marked neighbours are one arc with some, but not all, four sides."""
    marks = [pattern >> place & 1 for place in range(8)]
    arcs = sum(marks[place] and not marks[place - 1] for place in range(8))
    return arcs == 1 and 0 < sum(marks[::2]) < 4


SIMPLE = tuple(map(_is_simple, range(256)))
"""For each pattern: whether the pixel can join or leave that label and leave it in one piece."""


def cost_unit(color_std: float) -> float:
    """Return how many integer units make one unit of cost."""
    deviation = 1600 * color_std
    return deviation * deviation


def mismatch_price(color_std: float, beta: float) -> int:
    """Return what a pixel pays, in integer cost units, for each neighbour with another label."""
    return math.floor(cost_unit(color_std) * beta + 0.5)


def starting_prior_counts(labels: Array, count: int) -> Array:
    """Return the size that each superpixel expects: an equal share of the pixels inside."""
    return np.full(count, float(np.count_nonzero(labels >= 0) // count))

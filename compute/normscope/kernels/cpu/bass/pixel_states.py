"""What its ring of neighbours allows a pixel to do, kept in a byte until one of them changes.

Most pixels that may move lie between just two superpixels. For such a two-way choice, the
state also holds the side on which the rival label lies, and by how many neighbours its own leads.
"""

import numpy as np

from normscope.formats import Array
from normscope.kernels.bass_model import RING, SIMPLE

STUCK, MOVABLE, STALE = 0, 1, 2
"""A state that is only MOVABLE has no single rival. Two threads may safely both store STALE."""

SIDES = 0b01010101
MISMATCHES = np.array([8 - i.bit_count() if SIMPLE[i] else -1 for i in range(256)], np.int8)
"""For each pattern of neighbours, how many have another label; -1 if it is not simple."""

RIVAL_SIDE = np.array([next((s for s in range(4) if not i >> 2 * s & 1), 0) for i in range(256)])
"""For each pattern of the pixel's own label, a side that has another, clockwise from north."""

_SIDE_SHIFT = 2
_LEAD_SHIFT = 4
_NO_LEAD = 8


def _states() -> Array:
    own, rival = np.ogrid[:256, :256]
    lead = MISMATCHES[rival].astype(int) - MISMATCHES[own]
    two_way = MOVABLE | RIVAL_SIDE[own] << _SIDE_SHIFT | (lead + _NO_LEAD) << _LEAD_SHIFT
    is_candidate = own & SIDES != 0
    is_stuck = (is_candidate & (MISMATCHES[own] < 0)) | (MISMATCHES[rival] < 0)
    is_two_way = is_candidate & ((own | rival) & SIDES == SIDES)
    return np.select([is_stuck, is_two_way], [STUCK, two_way], MOVABLE).astype(np.uint8).reshape(-1)


STATES = _states()
"""Indexed by 256 times the pattern of the pixel's own label, plus that of the rival's."""


def side_offsets(stride: int) -> Array:
    """Return how far the neighbour on each side is in a flat array."""
    return np.array([y * stride + x for x, y in RING[::2]])


def rivals_and_leads(stride: int) -> tuple[Array, Array]:
    """Return each state's rival offset and lead; both 0 if it is no two-way choice."""
    states = np.arange(256)
    is_two_way = states >> _LEAD_SHIFT != 0
    offsets = side_offsets(stride)[states >> _SIDE_SHIFT & 3]
    return offsets * is_two_way, ((states >> _LEAD_SHIFT) - _NO_LEAD) * is_two_way

"""How a guide steers the method `merge`, shared by its kernels and their twin."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.kernels.merge_model import CENTRE, FEATURE_UNIT

EMBEDDING, LOGITS, CHANCES, MAPS = 0, 4, 6, 8
"""The columns of a pixel's int16 maps: an embedding of four numbers; the logits of a true border
to its right and below it; and the probabilities that those logits stand for.
"""
EMBEDDING_UNIT = FEATURE_UNIT * 700**0.5
"""At this scale, a gap between embeddings counts in a sweep as one between features does."""
LOGIT_UNIT = 16
CHANCE_UNIT = 256
LARGEST_LOGIT = 16

EMBEDDING_SUMS = CENTRE + 2
EMBEDDING_SQUARED, CHANCE_SUM, GUIDED_SUMS = range(EMBEDDING_SUMS + 4, EMBEDDING_SUMS + 7)
"""The columns that a guided region's sums have after the usual ones."""

BOND = -100.0
"""What a pixel earns for each side that has its label."""
BOND_PER_LOGIT = -56.0
"""What such a side earns beyond that, for each unit of the logit between the two pixels."""
CORNER_BOND = 17.0
"""What a pixel earns for each corner that has its label."""
TEXTURE_WEIGHT = 1.3
"""Under a guide, the prior for texture is multiplied by this."""
UNLIKENESS = 8000.0
"""The weight of the border net's answer in the cost of a join."""
COLOR_WEIGHT = 0.3
"""The weight of the squared gap in colour in the cost of a join."""
DISTANCE_WEIGHT = 0.006
"""The weight of the squared gap in position in the cost of a join."""
SMALLNESS = 1e5
"""The weight of one over a region's size in the cost of a join."""
JOINS_PER_PASS = 5
"""A pass joins at most one pair for so many regions."""

LOGIT, EMBEDDING_GAP, CHANCE, BORDER_INPUTS = 0, 4, 7, 16
"""Some of the rows that describe borders, and their number. All rows but the first are logarithms:
the squared gaps in lightness, chroma, texture, embedding and position; the border's length and its
mean probability; and then for the smaller and the larger region its size, its mean probability and
its variances of lightness and embedding.
"""
FLOORS = 0.1, 0.1, 0.1, 1e-3, 1.0, 0.0, 1e-3, *(0.0, 1e-3, 0.1, 1e-3) * 2
"""What is added to each of those values before its logarithm is taken."""


class Guidance(NamedTuple):
    """What a guide makes of one image.

    Attributes:
        maps: H x W x `MAPS`, from the pixel net.
        judge: The border net. For `BORDER_INPUTS` rows, it says from 0 to 1 how unlike the true
            labels on the two sides of each border are.
    """

    maps: Array
    judge: Callable[[Array], Array]

    def thinned(self, stride: int) -> "Guidance":
        """Return the guidance for every n-th pixel. The likeliest border between two counts."""
        maps = self.maps[::stride, ::stride].copy()
        for skipped in range(1, stride):
            between = self.maps[::stride, skipped::stride], self.maps[skipped::stride, ::stride]
            for axis, other in enumerate(between):
                columns = slice(LOGITS + axis, MAPS, 2)
                own = maps[: other.shape[0], : other.shape[1], columns]
                np.maximum(own, other[..., columns], out=own)
        return self._replace(maps=maps)

"""The ways to cut a tensor into sets, and the samples of sets on which the search works."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normscope.diagnosis.explain.observation import Index, Observation, picked
from normscope.formats import Array
from normscope.normalization.problem import axis_sets
from normscope.normalization.settings import Normalization

_MOST_SETS = 256
_MOST_VALUES = 1 << 17
_MOST_RANKED = 1 << 16
"""So many sets are ranked by their spread."""
_MOST_READ = 1 << 20
"""So many values are read to rank the sets."""
_CHUNK = 1 << 18


class Structure(NamedTuple):
    """A way to cut a tensor into sets."""

    axes: tuple[int, ...]
    groups: int = 1

    def applied_to(self, settings: Normalization) -> Normalization:
        return replace(settings, axes=self.axes, groups=self.groups)

    def sizes(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """Return the number of sets, and of the values in each."""
        n = axis_sets(shape, *self).n
        return math.prod(shape) // n, n

    def places(self, shape: tuple[int, ...], numbers: Array, terms: Array | None = None) -> Index:
        """Return where these sets lie, as rows: all their values, or just some terms of each."""
        sets = axis_sets(shape, *self)
        cut = self.axes[0]
        of_sets = np.unravel_index(numbers, sets.shape)
        one_set = tuple(np.floor_divide(sets.split_shape, sets.shape))
        if terms is None:
            within = tuple(np.indices(one_set).reshape(len(one_set), -1))
        else:
            within = np.unravel_index(terms, one_set)
        index = [
            within[axis][None, :] if axis in sets.axes else of_sets[axis][:, None]
            for axis in range(len(sets.shape))
        ]
        group = index.pop(cut)
        if self.groups > 1:
            index[cut] = index[cut] + group * sets.split_shape[cut + 1]
        return Index(tuple(index), (numbers.size, within[0].size))

    def chunks(self, shape: tuple[int, ...]) -> list[Array]:
        """Return the numbers of all sets, in parts that take little memory."""
        count, n = self.sizes(shape)
        return np.array_split(np.arange(count), min(count, math.ceil(count * n / _CHUNK)))


def structures(shape: tuple[int, ...]) -> Iterator[Structure]:
    """Return every different way to cut a shape into sets, the plain ones first."""
    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    counts = range(1, len(long_axes) + 1)
    choices = [axes for count in counts for axes in itertools.combinations(long_axes, count)]
    yield from map(Structure, reversed(choices))
    for axes in choices:
        for cut in axes:
            groups = np.arange(2, shape[cut] // 2 + 1)
            listed = (cut, *(axis for axis in axes if axis != cut))
            yield from (Structure(listed, int(g)) for g in groups[shape[cut] % groups == 0])


def few_sets(seen: Observation, structure: Structure, most: int = 16) -> Observation:
    """Return a few whole sets, picked at random."""
    count, n = structure.sizes(seen.x.shape)
    numbers = np.random.default_rng(0).choice(count, min(count, most, 1 + _MOST_VALUES // n), False)
    return seen.rows(structure.places(seen.x.shape, numbers))


def few_values(seen: Observation, structure: Structure) -> Observation:
    """Return a few values from each of a few sets: enough to see whether they lie on lines."""
    count, n = structure.sizes(seen.x.shape)
    rng = np.random.default_rng(0)
    numbers = rng.choice(count, min(count, 24), False)
    terms = rng.choice(n, min(n, 256), False)
    return seen.rows(structure.places(seen.x.shape, numbers, terms))


def sampled_numbers(seen: Observation, structure: Structure, most: int = _MOST_SETS) -> Array:
    """Return the numbers of some sets, from the flattest, where epsilon shows, to the widest."""
    total, n = structure.sizes(seen.x.shape)
    count = min(most, max(3, _MOST_VALUES // n))
    if total <= count:
        return np.arange(total)
    numbers = np.sort(np.random.default_rng(0).choice(total, min(total, _MOST_RANKED), False))
    terms = np.arange(0, n, 1 + n // min(256, _MOST_READ // numbers.size))
    spreads = picked(seen.x, structure.places(seen.x.shape, numbers, terms)).var(axis=1)
    ranks = np.unique(np.linspace(0, 1, count) ** 2 * (numbers.size - 1) // 1).astype(np.int64)
    return numbers[np.argsort(spreads)[ranks]]


def sample(seen: Observation, structure: Structure, most: int = _MOST_SETS) -> Observation:
    """Return the whole sets that `sampled_numbers` picks."""
    return seen.rows(structure.places(seen.x.shape, sampled_numbers(seen, structure, most)))

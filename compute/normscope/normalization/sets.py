"""Which values of a tensor share a mean and a variance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from normscope.errors import SettingsError
from normscope.formats import Array


@dataclass(frozen=True)
class SetBatch:
    """Sets of one size: those of `values` along `axes`, and their place among all the sets."""

    values: Array
    axes: tuple[int, ...]
    place: slice | Array

    @property
    def n(self) -> int:
        return math.prod(self.values.shape[axis] for axis in self.axes)


class AxisSets:
    """The sets that lie along some axes, the first of which may be cut into groups.

    Work happens in the *split* shape, where the cut axis is two: group, and place in the group.
    Per-set arrays then broadcast against the tensor like any other.
    """

    lookup = None

    def __init__(self, shape: tuple[int, ...], axes: tuple[int, ...], groups: int) -> None:
        axes = _positive_axes(axes, shape)
        self._cut = axes[0]
        self._groups = groups
        if shape[self._cut] % groups:
            raise SettingsError(
                f"groups: {groups} does not divide axis {self._cut}, "
                f"whose length is {shape[self._cut]}"
            )
        self.tensor_shape = shape
        self.split_shape = self._split(shape)
        self.axes = tuple(sorted(axis + (axis >= self._cut) for axis in axes))
        self.shape = _collapsed(self.split_shape, self.axes)
        self.result_shape = tuple(
            groups if axis == self._cut else length
            for axis, length in enumerate(_collapsed(shape, axes))
        )
        self.n = math.prod(shape) // math.prod(self.shape)
        self.sizes = np.full(1, float(self.n))

    def split(self, array: Array) -> Array:
        """Reshape an array that broadcasts against the tensor to do so in the split shape."""
        padding = (1,) * (len(self.tensor_shape) - array.ndim)
        return array.reshape(self._split(padding + array.shape))

    def spread(self, per_set: Array) -> Array:
        """Give each value the entry of its set, in an array that broadcasts in the split shape."""
        return per_set

    def in_tensor(self, per_set: Array) -> Array:
        """Give each value the entry of its set, in an array that broadcasts against the tensor."""
        entries = per_set.reshape(self.result_shape)
        repeats = self.split_shape[self._cut + 1]
        return entries.repeat(repeats, self._cut) if self._groups > 1 else entries

    def split_index(self, index: tuple[Array, ...]) -> tuple[Array, ...]:
        """Return the index, in the split shape, of the values at an index of the tensor."""
        cut = self._cut
        return (*index[:cut], *np.divmod(index[cut], self.split_shape[cut + 1]), *index[cut + 1 :])

    def number_at(self, position: int) -> int:
        """Return the set of the value at a flat position. Sets are numbered in row-major order."""
        index = np.unravel_index(position, self.split_shape)
        return int(np.ravel_multi_index(index, self.shape, mode="clip"))

    def members(self, number: int) -> tuple[Any, ...]:
        """Return an index, in the split shape, that picks the values of one set."""
        index = np.unravel_index(number, self.shape)
        return tuple(slice(None) if axis in self.axes else i for axis, i in enumerate(index))

    def gather(self, array: Array, numbers: int | Array) -> Array:
        """Return a copy of one set's values as a vector, or of those of several as rows."""
        sets_first = np.moveaxis(array, self.axes, range(-len(self.axes), 0))
        index = np.unravel_index(numbers, sets_first.shape[: -len(self.axes)])
        return np.array(sets_first[index], order="C").reshape(*np.shape(numbers), self.n)

    def position(self, number: int, term: int) -> int:
        """Return the flat position of one value of a set."""
        within = np.unravel_index(term, np.floor_divide(self.split_shape, self.shape))
        index = np.add(np.unravel_index(number, self.shape), within)
        return int(np.ravel_multi_index(tuple(index), self.split_shape))

    def tails(self, lanes: int) -> Array:
        """Return which values come after their set's last whole row of lanes."""
        terms = np.arange(self.n).reshape(np.floor_divide(self.split_shape, self.shape))
        return terms >= self.n - self.n % lanes

    def batches(self, values: Array) -> Iterator[SetBatch]:
        """Yield all sets as one batch, since they have one size."""
        yield SetBatch(values, self.axes, slice(None))

    def _split(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        length = shape[self._cut]
        groups = min(self._groups, length)
        return (*shape[: self._cut], groups, length // groups, *shape[self._cut + 1 :])


class LabelSets:
    """One set for each label and channel of an image."""

    def __init__(self, shape: tuple[int, ...], labels: Array) -> None:
        distinct, self._counts = np.unique(labels, return_counts=True)
        self._ranks = np.searchsorted(distinct, labels)
        self.tensor_shape = self.split_shape = shape
        self.shape = self.result_shape = (self._counts.size, *shape[2:])
        self.sizes = self._counts.astype(np.float64).reshape(-1, *(1 for _ in shape[2:]))
        self._channels = math.prod(shape[2:])

    @cached_property
    def lookup(self) -> Array:
        """For each value of the tensor, the flat index of its set."""
        first = self._ranks.reshape(-1, 1) * self._channels
        return (first + np.arange(self._channels)).reshape(self.tensor_shape)

    def split(self, array: Array) -> Array:
        """Give an array that broadcasts against the tensor the same number of axes."""
        return array.reshape((1,) * (len(self.tensor_shape) - array.ndim) + array.shape)

    def spread(self, per_set: Array) -> Array:
        """Give each value the entry of its set."""
        return np.broadcast_to(per_set, self.shape).ravel()[self.lookup]

    in_tensor = spread

    def number_at(self, position: int) -> int:
        """Return the set of the value at a flat position.

        Sets are numbered by label, then channel.
        """
        return int(self.lookup.flat[position])

    def members(self, number: int) -> tuple[Any, ...]:
        """Return an index that picks the values of one set."""
        label, *channel = np.unravel_index(number, self.shape)
        return (*np.nonzero(self._ranks == label), *channel)

    def gather(self, array: Array, numbers: int | Array) -> Array:
        """Return a copy of one set's values. These sets differ in size, so several make no rows."""
        return array[self.members(int(numbers))]

    def position(self, number: int, term: int) -> int:
        """Return the flat position of one value of a set."""
        return int(np.ravel_multi_index(self.members(number), self.tensor_shape)[term])

    def tails(self, lanes: int) -> Array:
        """Return which pixels come after their label's last whole row of lanes."""
        is_in_tail = np.zeros(self._ranks.shape, bool)
        for _, positions in self._by_size:
            is_in_tail.flat[positions[:, positions.shape[1] // lanes * lanes :]] = True
        return is_in_tail.reshape(is_in_tail.shape + (1,) * (len(self.tensor_shape) - 2))

    def batches(self, values: Array) -> Iterator[SetBatch]:
        """Gather the labels of each size into one array of label, pixel and channel."""
        pixels = values.reshape(-1, self._channels)
        for labels, positions in self._by_size:
            yield SetBatch(pixels.take(positions, axis=0), (1,), labels)

    @cached_property
    def _by_size(self) -> list[tuple[Array, Array]]:
        order = np.argsort(self._ranks, axis=None, kind="stable")
        starts = np.cumsum(self._counts) - self._counts
        sizes = {n: np.flatnonzero(self._counts == n) for n in np.unique(self._counts)}
        return [(labels, order[starts[labels, None] + np.arange(n)]) for n, labels in sizes.items()]


Sets = AxisSets | LabelSets


def _positive_axes(axes: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    for axis in axes:
        if not -len(shape) <= axis < len(shape):
            raise SettingsError(f"axes: axis {axis} is out of range for the shape {shape}")
    positive = tuple(axis % len(shape) for axis in axes)
    if len(set(positive)) < len(positive):
        raise SettingsError(f"axes: an axis is repeated in {axes} for the shape {shape}")
    return positive


def _collapsed(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))

"""Label images as graphs: their pieces, and the borders between them. Negative is outside."""

from typing import NamedTuple

import numpy as np
from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel

_NONE = -1
LOWER, HIGHER, LENGTH, _NEXT = range(4)
"""The columns of a table of borders."""


class _Borders(NamedTuple):
    """A table of borders.

    Each higher label's are a linked list, which starts at its entry in `first`.
    """

    rows: Array
    first: Array


@inline
def root_of(parents: Array, node: int) -> int:
    while parents[uintp(node)] != node:
        parents[uintp(node)] = parents[uintp(parents[uintp(node)])]
        node = parents[uintp(node)]
    return node


@kernel
def number_roots(parents: Array) -> int:
    """Replace each parent, which is never after its child, by the number of its tree."""
    count = 0
    for node in range(len(parents)):
        parent = parents[node]
        if parent == node:
            parents[node] = count
            count += 1
        elif parent >= 0:
            parents[node] = parents[uintp(parent)]
    return count


@kernel
def _join_equal_neighbours(labels: Array, width: int, parents: Array) -> None:
    for start in range(0, len(labels), width):
        for pixel in range(start, start + width):
            label = labels[uintp(pixel)]
            follows = pixel > start and labels[uintp(pixel - 1)] == label
            parents[uintp(pixel)] = (
                _NONE if label < 0 else parents[uintp(pixel - 1)] if follows else pixel
            )
            if label >= 0 and start and labels[uintp(pixel - width)] == label:
                own, above = root_of(parents, pixel), root_of(parents, pixel - width)
                parents[uintp(max(own, above))] = min(own, above)


def pieces(labels: Array) -> tuple[Array, int]:
    """Implement `HostBackend.pieces`."""
    parents = np.empty(labels.size, np.int32)
    _join_equal_neighbours(np.array(labels, np.int32).ravel(), labels.shape[1], parents)
    return parents.reshape(labels.shape), number_roots(parents)


@inline
def _note(borders: _Borders, used: int, one: int, other: int, length: int) -> int:
    """Lengthen the border between two labels, and return how many rows are then in use."""
    lower, higher = min(one, other), max(one, other)
    row = borders.first[uintp(higher)]
    while row != _NONE and borders.rows[uintp(row), LOWER] != lower:
        row = borders.rows[uintp(row), _NEXT]
    if row != _NONE:
        borders.rows[uintp(row), LENGTH] += length
        return used
    new = borders.rows[uintp(used)]
    new[LOWER], new[HIGHER], new[LENGTH] = lower, higher, length
    new[_NEXT], borders.first[uintp(higher)] = borders.first[uintp(higher)], used
    return used + 1


@inline
def _changes(own: Array, other: Array, places: Array) -> int:
    """List where two rows hold different labels, without a branch, and count them."""
    count = 0
    for x in range(len(other)):
        places[uintp(count)] = x
        count += (own[x] != other[x]) & ((own[x] | other[x]) >= 0)
    return count


@kernel
def _find_borders(labels: Array, borders: _Borders, places: Array) -> int:
    used = 0
    for y in range(len(labels)):
        own = labels[y]
        for other in own[1:], labels[min(y + 1, len(labels) - 1)]:
            for x in places[: _changes(own, other, places)]:
                used = _note(borders, used, own[uintp(x)], other[uintp(x)], 1)
    return used


@kernel
def _rename_borders(old: Array, names: Array, borders: _Borders) -> int:
    used = 0
    for row in old:
        one, other = names[uintp(row[LOWER])], names[uintp(row[HIGHER])]
        if one != other:
            used = _note(borders, used, one, other, row[LENGTH])
    return used


def _room_for(count: int) -> _Borders:
    """Return an empty table of borders.

    Regions in one piece make a planar graph, which has fewer than three edges for each.
    """
    return _Borders(np.empty((3 * count, 4), np.int32), np.full(count, _NONE, np.int32))


def borders_of(labels: Array, count: int) -> Array:
    """Return a row for each pair of touching labels, in the order in which they are first met."""
    borders = _room_for(count)
    return borders.rows[: _find_borders(labels, borders, np.empty(labels.shape[1], np.int32))]


def renamed(rows: Array, names: Array, count: int) -> Array:
    """Return the borders that are left once each label has a new one of `count`."""
    borders = _room_for(count)
    return borders.rows[: _rename_borders(rows, names, borders)]

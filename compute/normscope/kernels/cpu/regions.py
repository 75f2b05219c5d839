"""Label images and volumes as graphs: their pieces and their borders. Negative is outside."""

from typing import Any, NamedTuple

import numpy as np
from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.guide_model import CHANCES, LOGITS
from normscope.kernels.threads import run_chunks, run_each, threads_worth

_NONE = -1
LOWER, HIGHER, _NEXT, LENGTH = range(4)
"""The columns of a table of borders. Under a guide, the sums of its logits and chances follow."""
_USUAL_BORDERS = {2: 3, 3: 8}
"""The borders for each region, by dimension. In a plane there are never more; in space, rarely."""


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


@inline
def _unite(parents: Array, one: int, other: int) -> None:
    one, other = root_of(parents, one), root_of(parents, other)
    parents[uintp(max(one, other))] = min(one, other)


@kernel
def _join_equal_neighbours(labels: Array, width: int, plane: int, parents: Array) -> None:
    for start in range(0, len(labels), width):
        has_row_above = start % plane > 0
        has_plane_before = start >= plane
        for pixel in range(start, start + width):
            label = labels[uintp(pixel)]
            follows = pixel > start and labels[uintp(pixel - 1)] == label
            parents[uintp(pixel)] = (
                _NONE if label < 0 else parents[uintp(pixel - 1)] if follows else pixel
            )
            if label >= 0 and has_row_above and labels[uintp(pixel - width)] == label:
                _unite(parents, pixel, pixel - width)
            if label >= 0 and has_plane_before and labels[uintp(pixel - plane)] == label:
                _unite(parents, pixel, pixel - plane)


def pieces(labels: Array) -> tuple[Array, int]:
    """Implement `HostBackend.pieces`."""
    parents = np.empty(labels.size, np.int32)
    height, width = labels.shape[-2:]
    _join_equal_neighbours(np.array(labels, np.int32).ravel(), width, height * width, parents)
    return parents.reshape(labels.shape), number_roots(parents)


@kernel
def _look_up(labels: Array, table: Array) -> None:
    for pixel in range(len(labels)):
        labels[pixel] = table[uintp(labels[pixel] + 1)]


def rename(labels: Array, names: Array) -> None:
    """Replace each label by its entry in `names`, in place. -1 stays."""
    flat = labels.reshape(-1)
    table = np.insert(names, 0, -1)
    run_chunks(lambda first, last: _look_up(flat[first:last], table), flat.size)


def close_gaps(labels: Array, used: Array) -> None:
    """Implement `HostBackend.close_gaps`."""
    if not used.all():
        rename(labels, np.cumsum(used, dtype=np.int32) - 1)


@inline
def _note(borders: _Borders, used: int, one: int, other: int, amounts: tuple[Any, ...]) -> int:
    """Add to a border's length and any other sums, and return how many rows are then in use."""
    lower = min(one, other)
    higher = max(one, other)
    row = borders.first[uintp(higher)]
    while row != _NONE and borders.rows[uintp(row), LOWER] != lower:
        row = borders.rows[uintp(row), _NEXT]
    if row != _NONE:
        for place in range(len(amounts)):
            borders.rows[uintp(row), LENGTH + place] += amounts[place]
        return used
    new = borders.rows[uintp(used)]
    new[LOWER] = lower
    new[HIGHER] = higher
    for place in range(len(amounts)):
        new[LENGTH + place] = amounts[place]
    new[_NEXT] = borders.first[uintp(higher)]
    borders.first[uintp(higher)] = used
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
def _find_borders(
    rows: Array,
    gaps: Array,
    faces: Array,
    maps: Array | None,
    first: int,
    last: int,
    borders: _Borders,
    places: Array,
) -> int:
    """Return how many borders some rows have, or -1 if the table is too short for them.

    Along each axis, a row's neighbour is `gaps` rows on. Along x that is the row itself, shifted.
    """
    used = 0
    for y in range(first, last):
        own = rows[y]
        for axis in range(len(gaps)):
            other = rows[min(y + gaps[axis], len(rows) - 1)][int(axis == 0) :]
            changes = places[: _changes(own, other, places)]
            if used + len(changes) > len(borders.rows):
                return -1
            for x in changes:
                labels = own[uintp(x)], other[uintp(x)]
                if maps is None:
                    used = _note(borders, used, *labels, (faces[axis],))
                else:
                    pixel = maps[uintp(y * len(own) + x)]
                    amounts = np.int16(1), pixel[LOGITS + axis], pixel[CHANCES + axis]
                    used = _note(borders, used, *labels, amounts)
    return used


@kernel
def _add_renamed(old: Array, names: Array, borders: _Borders, used: int) -> int:
    """Add rows to a table under new labels, and return how many rows it then has in use."""
    for row in old:
        one = names[uintp(row[LOWER])]
        other = names[uintp(row[HIGHER])]
        if one != other and len(row) == LENGTH + 1:
            used = _note(borders, used, one, other, (row[LENGTH],))
        elif one != other:
            used = _note(borders, used, one, other, (row[LENGTH], row[LENGTH + 1], row[LENGTH + 2]))
    return used


def _empty_table(length: int, columns: int, count: int) -> _Borders:
    return _Borders(np.empty((length, columns), np.int32), np.full(count, _NONE, np.int32))


def borders_of(
    labels: Array, count: int, faces: tuple[int, ...], maps: Array | None = None
) -> Array:
    """Return a row for each pair of touching labels, in the order in which they are first met.

    The labels must have a negative margin. `faces` is what a pair of neighbours adds to a border's
    length, along x, y and any z. With a row of a guide's `maps` for each pixel, it adds 1.
    """
    height, width = labels.shape[-2:]
    rows = labels.reshape(-1, width)
    gaps = np.array([0, 1, height][: labels.ndim])
    parts = max(threads_worth(labels.size), 1)
    columns = LENGTH + (1 if maps is None else 3)
    found: list[Any] = [None] * parts

    def find(part: int) -> None:
        first = len(rows) * part // parts
        last = len(rows) * (part + 1) // parts
        arguments = rows, gaps, np.array(faces), maps, first, last
        length = _USUAL_BORDERS[labels.ndim] * count + width
        used = -1
        while used < 0:
            borders = _empty_table(length, columns, count)
            length = 2 * length
            used = _find_borders(*arguments, borders, np.empty(width, np.int32))
        found[part] = borders, used

    run_each(find, parts)
    whole, used = found[0]
    for part, more in found[1:]:
        if used + more > len(whole.rows):
            whole = whole._replace(rows=np.resize(whole.rows, (used + more, columns)))
        used = _add_renamed(part.rows[:more], np.arange(count, dtype=np.int32), whole, used)
    return whole.rows[:used]


def renamed(rows: Array, names: Array, count: int) -> Array:
    """Return the borders that are left once each label has a new one of `count`."""
    borders = _empty_table(len(rows), rows.shape[1], count)
    return borders.rows[: _add_renamed(rows, names, borders, 0)]

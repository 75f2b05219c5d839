"""The two-dimensional cut through a tensor that is on screen."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from normscope.formats import Array
from normscope.normalization.layouts import Layout


@dataclass(frozen=True)
class Plane:
    """Two axes of a tensor, perhaps with a third as colour; the others stay at `index`.

    A vector has no `rows`. With `patches`, each row is folded into a small rectangle and these are
    laid out in a grid.
    """

    tensor_shape: tuple[int, ...]
    rows: int | None
    columns: int
    color: int | None
    index: tuple[int, ...]
    patches: bool = False

    @classmethod
    def through(
        cls,
        layout: Layout,
        axes: tuple[int, int] | None = None,
        index: tuple[int, ...] = (),
        *,
        color: bool = True,
        patches: bool = False,
    ) -> "Plane":
        """Return the plane that is asked for, as far as it fits, or else the usual one."""
        shape = layout.shape
        rank = len(layout.shape)
        if len(index) != rank:
            index = (0,) * rank
        index = tuple(min(max(i, 0), length - 1) for i, length in zip(index, shape, strict=True))
        if rank == 1:
            return cls(shape, None, 0, None, index)
        if axes is None or axes[0] == axes[1] or not all(0 <= axis < rank for axis in axes):
            axes = layout.axes_of("H")[-1], layout.axes_of("W")[0]
        channel = layout.roles.find("C")
        in_color = color and layout.is_picture and channel >= 0 and channel not in axes
        if in_color and shape[channel] in (3, 4):
            return cls(shape, *axes, channel, index)
        return cls(shape, *axes, None, index, patches and not layout.is_picture)

    @property
    def shown_axes(self) -> tuple[int, ...]:
        """The axes of the rows, the columns and the colour, as far as there are any."""
        return tuple(axis for axis in (self.rows, self.columns, self.color) if axis is not None)

    @property
    def cell(self) -> tuple[int, int]:
        """The height and width that one row of the tensor takes."""
        length = self.tensor_shape[self.columns]
        return _rectangle(length) if self.patches else (1, length)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the plane."""
        return self._grid[0] * self.cell[0], self._grid[1] * self.cell[1]

    def of(self, array: Array) -> Array:
        """Return the plane of an array that broadcasts against the tensor, as H x W x channels."""
        shown = self.shown_axes
        cut = np.moveaxis(np.broadcast_to(array, self.tensor_shape), shown, range(len(shown)))
        others: tuple[Any, ...] = tuple(i for axis, i in enumerate(self.index) if axis not in shown)
        cut = cut[..., *others]
        return cut.reshape(*self._grid, *self.cell, -1).swapaxes(1, 2).reshape(*self.shape, -1)

    def index_at(self, x: int, y: int) -> tuple[int, ...]:
        """Return the tensor's index at a place in the plane."""
        down, line = divmod(y, self.cell[0])
        across, place = divmod(x, self.cell[1])
        at = {self.rows: down * self._grid[1] + across, self.columns: line * self.cell[1] + place}
        return tuple(at.get(axis, i) for axis, i in enumerate(self.index))

    def place_of(self, index: tuple[int, ...]) -> tuple[int, int]:
        """Return where an index of the tensor lies, as (x, y)."""
        down, across = divmod(0 if self.rows is None else index[self.rows], self._grid[1])
        line, place = divmod(index[self.columns], self.cell[1])
        return across * self.cell[1] + place, down * self.cell[0] + line

    def outline(
        self, index: tuple[int, ...], axes: tuple[int, ...], groups: int
    ) -> tuple[int, ...]:
        """Return the left, top, right and bottom of the set that holds an index."""
        first, last = list(index), list(index)
        for position, axis in enumerate(axes):
            length = self.tensor_shape[axis] // (1 if position else groups)
            first[axis] = index[axis] // length * length
            last[axis] = first[axis] + length - 1
        right, bottom = self.place_of(tuple(last))
        return (*self.place_of(tuple(first)), right + 1, bottom + 1)

    @property
    def _grid(self) -> tuple[int, int]:
        count = 1 if self.rows is None else self.tensor_shape[self.rows]
        return _rectangle(count) if self.patches else (count, 1)


def _rectangle(area: int) -> tuple[int, int]:
    height = next(side for side in range(math.isqrt(area), 0, -1) if area % side == 0)
    return height, area // height

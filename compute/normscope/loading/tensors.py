"""An array of the input, and what can be made of it.

Beside each array goes the Python that gives it, so that a script cannot differ from the result.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from normscope.arrays import as_floats, shifted
from normscope.errors import InputError
from normscope.files.entry import NO_TAGS, ImageTags
from normscope.formats import Array
from normscope.loading.spec import Edit
from normscope.normalization.connections import join
from normscope.normalization.layouts import Layout, along


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array, and what is known about it.

    Attributes:
        dtype: The name of the type that it was stored as.
        code: Expressions that give the array when each in turn is assigned to `x`.
        headings: The names of its columns, if it is a table that has them.
        note: What was left out of its file, if anything was.
        tags: What its file declares about it as an image.
        is_missing: Which values its file masks, if it masks any.
    """

    stored: Array
    dtype: str
    layout: Layout
    code: tuple[str, ...]
    headings: tuple[str, ...] = ()
    note: str = ""
    tags: ImageTags = NO_TAGS
    is_missing: Array | None = None

    @property
    def masked(self) -> Array:
        """The stored values, as a masked array if the file masks any."""
        return (
            self.stored
            if self.is_missing is None
            else np.ma.array(self.stored, mask=self.is_missing)
        )

    @cached_property
    def floats(self) -> Array:
        return as_floats(self.stored)


class Keyword(NamedTuple):
    """An argument of `normalize`. In a script, it is `expression` once `statement` has run."""

    array: Array | None
    expression: str
    statement: str


def with_edits(tensor: Tensor, edits: tuple[Edit, ...]) -> Tensor:
    values = np.array(tensor.stored, np.float64, order="C")
    code = [*tensor.code]
    code.append("np.array(x, np.float64)")
    for edit in edits:
        if not 0 <= edit.position < values.size:
            raise InputError(f"a cell was edited beyond the input's {values.size:,} values")
        values.flat[edit.position] = edit.value
        is_there = f"np.arange(x.size).reshape(x.shape) == {edit.position}"
        code.append(f"np.where({is_there}, {edit.value!r}, x)")
    return replace(tensor, stored=values, code=tuple(code))


def joined(group: dict[str, Tensor]) -> Tensor:
    first, *others = group.values()
    values = join({name: tensor.stored for name, tensor in group.items()})
    code = f"np.concatenate([x, {', '.join(each.code[0] for each in others)}], axis=-1)"
    layout = Layout(values.shape, "CHW", is_picture=False)
    return Tensor(values, first.dtype, layout, (*first.code, code))


def with_gain(tensor: Tensor, gain: float, offset: float) -> Tensor:
    code = [] if (gain, offset) == (1, 0) else [f"x.astype(np.float64) * {gain!r} + {offset!r}"]
    return replace(tensor, stored=shifted(tensor.stored, gain, offset), code=(*tensor.code, *code))


def laid_along(
    role: str, parameter: Tensor, axis: int, shape: tuple[int, ...], groups: int
) -> Keyword:
    stored = parameter.stored
    array = along(stored, axis, shape, groups)
    repeat = f".repeat({array.size // stored.size})" if array.size > stored.size else ""
    reshape = f".reshape{array.shape}" if array.shape != stored.shape else ""
    return Keyword(array, role, f"{role} = {parameter.code[0]}{repeat}{reshape}")

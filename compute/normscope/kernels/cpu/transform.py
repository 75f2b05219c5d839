"""From each input value to its output: centre, scale, weight, bias, store and activate."""

import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from normscope.formats import FP64, Array, Floating
from normscope.kernels.cpu.carriers import carrier
from normscope.kernels.cpu.curves import apply_curve
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.memory import (
    Floats,
    destination,
    expect,
    per_thread,
    read,
    scratch,
    source,
    write,
)
from normscope.kernels.cpu.rounding import as_record, clamped, product, rounded
from normscope.kernels.cpu.simd import WIDTH, Vector, where
from normscope.kernels.cpu.tiles import (
    ABSENT,
    TILE,
    Operand,
    Tiling,
    entries,
    spread,
    tiling_of,
)
from normscope.kernels.protocol import Folding, Transform
from normscope.kernels.rules import UNCHANGED, Rule, Rules, rules_for
from normscope.kernels.threads import run_chunks

T = TypeVar("T")
_FOLD_ALL = int(Folding.ALL)


class Operands(NamedTuple, Generic[T]):
    centre: T
    factor: T
    skip: T
    weight: T
    bias: T


class Steps(NamedTuple):
    """A `Transform`, addressed for the tiles between `edges`."""

    edges: Array
    operands: Operands[Operand]
    rules: Rules
    divides: bool
    round_before_weight: bool
    folding: int
    lower: float
    upper: float


def steps_for(steps: Transform, tiling: Tiling, carried_in: Floating = FP64) -> Steps:
    operands = Operands(
        *(tiling.operand(each, steps.lookup) for each in (steps.centre, steps.factor, steps.skip)),
        *(tiling.operand(each) for each in (steps.weight, steps.bias)),
    )
    rules = rules_for(steps.formats, carried_in)
    if rules.output == rules.scale and steps.factor is not None and steps.skip is None:
        rules = rules._replace(output=Rule(UNCHANGED))
    return Steps(
        tiling.edges,
        operands,
        as_record(rules, carried_in),
        steps.divides,
        steps.round_before_weight,
        int(steps.folding),
        steps.lower,
        steps.upper,
    )


@per_thread
def operand_buffers(dtype: type[np.generic], _number: int = 0) -> Operands[Array]:
    """Return this thread's buffers for operands. Different numbers give different buffers."""
    return Operands._make(scratch(TILE, dtype) for _ in Operands._fields)


@inline
def line_up(steps: Steps, buffers: Operands[Array], tile: int, fresh: bool) -> None:
    """Fill the buffers for a tile. Unless they are `fresh`, they are those of the tile before."""
    edges = steps.edges
    operands = steps.operands
    spread(operands.centre, edges, tile, fresh, buffers.centre)
    spread(operands.factor, edges, tile, fresh, buffers.factor)
    spread(operands.skip, edges, tile, fresh, buffers.skip)
    spread(operands.weight, edges, tile, fresh, buffers.weight)
    spread(operands.bias, edges, tile, fresh, buffers.bias)


@inline
def normalized(x: Vector, steps: Steps, rules: Rules, buffers: Operands[Array], j: int) -> Vector:
    """Return the values at place j of the tile, up to the bias."""
    operands = steps.operands
    rule = rules.scale
    z = x = rounded(x, rules.input)
    if operands.centre.kind != ABSENT:
        z = rounded(z - entries(operands.centre, buffers.centre, j), rule)
    if operands.factor.kind != ABSENT:
        factor = entries(operands.factor, buffers.factor, j)
        z = rounded(z / factor if steps.divides else product(z, factor), rule)
    if operands.skip.kind != ABSENT:
        z = where(entries(operands.skip, buffers.skip, j) > 0, x, z)
    if operands.weight.kind != ABSENT:
        if steps.round_before_weight:
            z = rounded(rounded(z, rules.output), rule)
        z = rounded(z * entries(operands.weight, buffers.weight, j), rule)
    if operands.bias.kind != ABSENT:
        z = rounded(z + entries(operands.bias, buffers.bias, j), rule)
    return z


@inline
def _folded(x: Vector, steps: Steps, buffers: Operands[Array], j: int) -> Vector:
    """Return what `normalized` does, but by multiply-adds that round once."""
    operands = steps.operands
    rule = steps.rules.scale
    has_weight = operands.weight.kind != ABSENT
    has_bias = operands.bias.kind != ABSENT
    x = rounded(x, steps.rules.input)
    centre = entries(operands.centre, buffers.centre, j)
    factor = entries(operands.factor, buffers.factor, j)
    weight = entries(operands.weight, buffers.weight, j)
    bias = entries(operands.bias, buffers.bias, j)
    if steps.folding == _FOLD_ALL:
        factor = rounded(factor * weight, rule) if has_weight else factor
        shift = rounded(centre * factor, rule)
        return rounded(x * factor - (rounded(shift - bias, rule) if has_bias else shift), rule)
    z = rounded(x * factor - rounded(centre * factor, rule), rule)
    z = z * weight if has_weight else z
    return rounded(z + bias if has_bias else z, rule)


@inline
def activated(y: Vector, steps: Steps) -> Vector:
    if steps.lower == -math.inf and steps.upper == math.inf:
        return y
    # A bound beyond the range of fp8_e4m3 rounds to NaN, which min and max pass on.
    if math.isnan(steps.lower) or math.isnan(steps.upper):
        return y * math.nan
    return clamped(y, steps.lower, steps.upper)


@kernel
def _transform_tiles(
    values: Floats, out: Floats, steps: Steps, buffers: Operands[Array], first: int, last: int
) -> None:
    for tile in range(first, last):
        line_up(steps, buffers, tile, tile == first)
        start, stop = steps.edges[tile], steps.edges[tile + 1]
        for i in range(start, stop, WIDTH):
            expect(values, i + TILE)
            expect(out, i + TILE)
            x = read(values, i, stop - i, buffers.centre)
            if steps.folding:
                z = _folded(x, steps, buffers, i - start)
            else:
                z = normalized(x, steps, steps.rules, buffers, i - start)
            write(out, i, activated(rounded(z, steps.rules.output), steps), stop - i)


def transform(values: Array, steps: Transform) -> Array:
    """Return the output of every value."""
    formats = steps.formats
    tiling = tiling_of(values.shape)
    out = np.empty(values.shape, formats.output.dtype)
    carried_in = carrier(values, formats.input, formats.scale, stored=formats.output)
    carried_in = FP64 if steps.folding or formats.scalar else carried_in
    arguments = source(values), destination(out), steps_for(steps, tiling, carried_in)

    def task(first: int, last: int) -> None:
        _transform_tiles(*arguments, operand_buffers(carried_in.dtype), first, last)

    run_chunks(task, len(tiling), tiling.size)
    if steps.curve:
        apply_curve(out, steps.curve, formats.output)
    return out

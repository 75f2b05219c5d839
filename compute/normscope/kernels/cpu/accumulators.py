"""The arithmetic of sums and of Welford's updates, on 32 accumulators at a time.

An accumulator's state is one entry in each field of a tuple of arrays. `take` and `merge` are
chosen by the type of that tuple, so the walk over the data is written once for both kinds.
"""

from typing import Any, NamedTuple

from numba.extending import overload

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline
from normscope.kernels.cpu.memory import Floats, expect, read, store_up_to
from normscope.kernels.cpu.rounding import product, rounded
from normscope.kernels.cpu.simd import WIDTH, Vector, load, store
from normscope.kernels.rules import Rules


class Totals(NamedTuple):
    total: Array


class Welford(NamedTuple):
    size: Array
    mean: Array
    squares: Array


Accumulator = Totals | Welford


class Places(NamedTuple):
    """The places of `number` vectors from `start` on, `step` apart.

    A `range` would cost a division.
    """

    start: int
    step: int
    number: int


class Arithmetic(NamedTuple):
    """How accumulators round and what they add.

    With `squared`, totals add the squared distances from a centre in place of the values.
    With `fused`, a square is not rounded before it is added. With `scalar`, each addition is first
    rounded to the scalar format, as in the tail of a set.
    """

    rules: Rules
    squared: bool
    fused: bool
    scalar: bool


@inline
def _term(terms: Floats, places: Places, turn: int, like: Vector, rules: Rules) -> Vector:
    place = places.start + turn * places.step
    expect(terms, place + places.number * places.step)
    return rounded(read(terms, place, WIDTH, like), rules.input)


@inline
def _square(a: Vector, rules: Rules) -> Vector:
    a = rounded(a, rules.square)
    return rounded(product(a, a), rules.square)


def take(
    state: Accumulator,
    at: int,
    terms: Floats,
    places: Places,
    centre: Vector,
    arithmetic: Arithmetic,
) -> None:
    """Feed the accumulators from `at` with the vectors of `terms` that start at `places`."""


def merge(state: Accumulator, left: int, right: int, count: int, arithmetic: Arithmetic) -> None:
    """Merge up to `count` accumulators from `right` into those from `left`."""


@inline
def _added(total: Vector, x: Vector, centre: Vector, arithmetic: Arithmetic) -> Vector:
    """Return a total with one more term, under any arithmetic. The usual kinds are faster."""
    rules = arithmetic.rules
    if arithmetic.squared:
        x = rounded(x - centre, rules.square)
        x = x * x if arithmetic.fused else rounded(x * x, rules.square)
    total = rounded(total + x, rules.scalar) if arithmetic.scalar else total + x
    return rounded(total, rules.variance if arithmetic.squared else rules.sum)


def _take_totals(
    state: Totals, at: int, terms: Floats, places: Places, centre: Vector, arithmetic: Arithmetic
) -> None:
    rules = arithmetic.rules
    total = load(state.total, at)
    if arithmetic.fused or arithmetic.scalar:
        for turn in range(places.number):
            total = _added(total, _term(terms, places, turn, centre, rules), centre, arithmetic)
    elif arithmetic.squared:
        for turn in range(places.number):
            x = _term(terms, places, turn, centre, rules)
            total = rounded(total + _square(x - centre, rules), rules.variance)
    else:
        for turn in range(places.number):
            total = rounded(total + _term(terms, places, turn, centre, rules), rules.sum)
    store(state.total, at, total)


def _merge_totals(state: Totals, left: int, right: int, count: int, arithmetic: Arithmetic) -> None:
    rule = arithmetic.rules.variance if arithmetic.squared else arithmetic.rules.sum
    total = rounded(load(state.total, left) + load(state.total, right), rule)
    store_up_to(state.total, left, total, count)


def _take_welford(
    state: Welford, at: int, terms: Floats, places: Places, centre: Vector, arithmetic: Arithmetic
) -> None:
    rules = arithmetic.rules
    size = load(state.size, at)
    mean = load(state.mean, at)
    squares = load(state.squares, at)
    for turn in range(places.number):
        x = _term(terms, places, turn, centre, rules)
        size = size + 1
        delta = rounded(x - mean, rules.sum)
        mean = rounded(mean + rounded(delta / size, rules.sum), rules.sum)
        both = rounded(delta, rules.square) * rounded(x - mean, rules.square)
        squares = rounded(squares + rounded(both, rules.square), rules.variance)
    store(state.size, at, size)
    store(state.mean, at, mean)
    store(state.squares, at, squares)


def _merge_welford(
    state: Welford, left: int, right: int, count: int, arithmetic: Arithmetic
) -> None:
    rules = arithmetic.rules
    left_size = load(state.size, left)
    left_mean = load(state.mean, left)
    size = left_size + load(state.size, right)
    share = load(state.size, right) / size
    delta = rounded(load(state.mean, right) - left_mean, rules.sum)
    mean = rounded(left_mean + rounded(delta * share, rules.sum), rules.sum)
    within = rounded(load(state.squares, left) + load(state.squares, right), rules.variance)
    between = rounded(_square(delta, rules) * (left_size * share), rules.variance)
    store_up_to(state.size, left, size, count)
    store_up_to(state.mean, left, mean, count)
    store_up_to(state.squares, left, rounded(within + between, rules.variance), count)


@overload(take, strict=False, jit_options={"_nrt": False})
def _take(state: Any, at: Any, terms: Any, places: Any, centre: Any, arithmetic: Any) -> Any:
    return _take_welford if state.instance_class is Welford else _take_totals


@overload(merge, strict=False, jit_options={"_nrt": False, "forceinline": True})
def _merge(state: Any, left: Any, right: Any, count: Any, arithmetic: Any) -> Any:
    return _merge_welford if state.instance_class is Welford else _merge_totals

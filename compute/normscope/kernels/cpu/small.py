"""A small layer norm, batch norm or RMS norm in one call, in any formats.

For a few thousand values, arranging the other kernels' arguments takes longer than their work. Here
all is float64, and term t of set s lies at `t * sets + s`, so every step is a loop over a stretch.
"""

import functools

import numpy as np

from normscope.formats import FP64, Array, StageFormats
from normscope.kernels.cpu.jit import inline, kernel, subroutine
from normscope.kernels.cpu.memory import store_up_to
from normscope.kernels.cpu.rounding import clamped, record_type, rounded
from normscope.kernels.cpu.simd import WIDTH, Vector, load, sqrt, store, where, widened
from normscope.kernels.protocol import SmallKernel, SmallRecipe, SmallRow
from normscope.kernels.rules import Rule, Rules, rule_for, rules_for

_VALUES, _WEIGHT, _BIAS, _TERMS, _MEAN, _VARIANCE, _FACTOR = map(int, SmallRow)
_RECIPE = np.dtype(list(SmallRecipe.__annotations__.items()), align=True)
"""Numba takes an array of records many times faster than a record or a named tuple."""


@subroutine
def _add(terms: Array, to: int, source: int, count: int, rule: Rule) -> None:
    for i in range(0, count, WIDTH):
        total = rounded(load(terms, to + i) + load(terms, source + i), rule)
        store_up_to(terms, to + i, total, count - i)


@inline
def _add_in_pairs(terms: Array, first: int, last: int, span: int, sets: int, rule: Rule) -> None:
    """Add every `span`-th term of a range in pairs, and leave the total in the first."""
    while span < last - first:
        for left in range(first, last - span, 2 * span):
            _add(terms, left * sets, (left + span) * sets, sets, rule)
        span *= 2


@subroutine
def _add_up(terms: Array, recipe: SmallRecipe, rule: Rule) -> None:
    """Leave each set's total in place of its first term."""
    sets = recipe.sets
    lanes = recipe.lanes
    for first in range(0, recipe.n, recipe.block):
        last = min(first + recipe.block, recipe.n)
        started = lanes if last - first >= lanes else 1
        for i in range(0, started * sets, WIDTH):  # Each lane starts from zero.
            term = rounded(load(terms, first * sets + i) + 0.0, rule)
            store_up_to(terms, first * sets + i, term, started * sets - i)
        tail = last - (last - first) % started
        for turn in range(first + started, tail, started):
            _add(terms, first * sets, turn * sets, started * sets, rule)
        _add_in_pairs(terms, first, first + started, 1, sets, rule)
        for term_number in range(tail, last):
            _add(terms, first * sets, term_number * sets, sets, rule)
    _add_in_pairs(terms, 0, recipe.n, recipe.block, sets, rule)


@inline
def _repeat(per_set: Array, sets: int) -> None:
    """Repeat the sets' values past their end, so that a vector can be read from any set on."""
    for i in range(WIDTH):
        per_set[sets + i] = per_set[i]


@inline
def _squared(x: Vector, rule: Rule) -> Vector:
    x = rounded(x, rule)
    return rounded(x * x, rule)


@inline
def _find_means(rows: Array, recipe: SmallRecipe, rules: Rules) -> None:
    x = rows[_VALUES]
    terms = rows[_TERMS]
    for i in range(0, recipe.n * recipe.sets, WIDTH):
        value = rounded(load(x, i), rules.input)
        value = rounded(value * recipe.gain, rules.input) if recipe.gain != 1 else value
        store(x, i, value)
        store(terms, i, value)
    if recipe.centred:
        _add_up(terms, recipe, rules.sum)
    for i in range(0, recipe.sets, WIDTH):
        if recipe.centred:
            store(rows[_MEAN], i, rounded(load(terms, i) / recipe.n, rules.sum))
        else:
            store(rows[_MEAN], i, 0.0)
    _repeat(rows[_MEAN], recipe.sets)


@inline
def _find_variances(rows: Array, recipe: SmallRecipe, rules: Rules) -> None:
    x = rows[_VALUES]
    terms = rows[_TERMS]
    mean = rows[_MEAN]
    n = recipe.n
    for i in range(0, n * recipe.sets, WIDTH):
        deviation = load(x, i) if recipe.one_pass else load(x, i) - load(mean, i % recipe.sets)
        store(terms, i, _squared(deviation, rules.square))
    _add_up(terms, recipe, rules.variance)
    for i in range(0, recipe.sets, WIDTH):
        v = rounded(load(terms, i) / (n if recipe.one_pass else n - recipe.ddof), rules.variance)
        if recipe.one_pass:
            v = rounded(v - _squared(load(mean, i), rules.square), rules.variance)
            v = rounded(v * (n / (n - recipe.ddof)), rules.variance)
        store(rows[_VARIANCE], i, where(v < 0.0, 0.0, abs(v)) if recipe.clamps else v)


@inline
def _find_factors(rows: Array, recipe: SmallRecipe, rules: Rules, of_eps: Rule) -> None:
    """Store each set's factor, which is a divisor if epsilon is outside the root."""
    factors = rows[_FACTOR]
    for i in range(0, recipe.sets, WIDTH):
        v = load(rows[_VARIANCE], i)
        v = rounded(sqrt(v), of_eps) if recipe.eps_outside else v
        guarded = rounded(v + rounded(widened(recipe.eps), of_eps), of_eps)
        factor = guarded if recipe.eps_outside else widened(1.0) / sqrt(guarded)
        store(factors, i, rounded(factor, rules.scale))
    _repeat(factors, recipe.sets)


@inline
def _write(rows: Array, recipe: SmallRecipe, rules: Rules) -> None:
    scale = rules.scale
    for i in range(0, recipe.n * recipe.sets, WIDTH):
        first = i % recipe.sets
        z = rounded(load(rows[_VALUES], i) - rounded(load(rows[_MEAN], first), scale), scale)
        factor = load(rows[_FACTOR], first)
        z = rounded(z / factor if recipe.eps_outside else z * factor, scale)
        if recipe.has_weight:
            z = rounded(rounded(z, rules.output), scale) if recipe.round_before_weight else z
            weight = rounded(load(rows[_WEIGHT], i), scale)
            weight = (
                rounded(weight + recipe.weight_offset, scale) if recipe.weight_offset else weight
            )
            z = rounded(z * weight, scale)
        if recipe.has_bias:
            z = rounded(z + rounded(load(rows[_BIAS], i), scale), scale)
        store(rows[_VALUES], i, clamped(rounded(z, rules.output), recipe.lower, recipe.upper))


@kernel
def _normalize(rows: Array, recipes: Array, both_rules: Array) -> None:
    recipe = recipes[0]
    rules = both_rules[0]
    _find_means(rows, recipe, rules)
    _find_variances(rows, recipe, rules)
    _find_factors(rows, recipe, rules, both_rules[1].variance)
    _write(rows, recipe, rules)


def small_kernel(recipe: SmallRecipe, formats: StageFormats) -> SmallKernel:
    """Implement `HostBackend.small_kernel`."""
    recipes = np.array([recipe], _RECIPE)
    rules = _rules_of(formats)
    return lambda rows: _normalize(rows, recipes, rules)


@functools.lru_cache(256)
def _rules_of(formats: StageFormats) -> Array:
    """Return the rules of the stages, and a second set whose variance is the rule of epsilon."""
    rules = rules_for(formats)
    return np.array([rules, rules._replace(variance=rule_for(formats.eps))], record_type(FP64))

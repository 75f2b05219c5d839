"""The slow twin of the kernels: the whole pipeline in NumPy, written to be read.

Sets are the rows of a matrix. The letters I, S, Q, V, E, C and O round to the formats of input,
sum, square, variance, epsilon, scale and output, as in docs/arithmetic.md.
"""

# ruff: noqa: E741, N806

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple, assert_never

import numpy as np

from normscope.formats import Array, Format, StageFormats
from normscope.kernels.protocol import Folding, Summation
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.kernel_options import folding_of, summation_of
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.reference_curves import curved
from normscope.normalization.settings import Normalization, prescaled_eps

Combine = Callable[[Array, Array], Array]


class _Reduction(NamedTuple):
    """How a state of `fields` numbers, along its first axis, takes in terms and other states."""

    fields: int
    take: Combine
    take_from_tail: Combine
    merge: Combine


@np.errstate(all="ignore")
def normalize(problem: Problem) -> Normalized:
    """Return what `normscope.normalize` must give, bit for bit."""
    settings = problem.settings
    formats = problem.formats
    sets = problem.sets
    operator = problem.operator
    x = _load(problem)
    if problem.mean is not None and problem.var is not None:
        m = formats.sum.round(problem.mean)
        v = _clamped(formats.variance.round(problem.var), settings)
        skipped = np.zeros(sets.shape, bool)
        of_each_value = m, v, _spread(problem, skipped)
    else:
        m, v, skipped = _moments_of_sets(problem, x)
        of_each_value = _spread(problem, m), _spread(problem, v), _spread(problem, skipped)
        m = m.reshape(sets.result_shape)
        v = v.reshape(sets.result_shape)
    z = _affine(problem, x, *of_each_value, formats.scale)
    if formats.scalar:
        z = np.where(_is_in_tail(problem), _affine(problem, x, *of_each_value, formats.scalar), z)
    return Normalized(
        _quantized(problem, "output", _stored(z, settings, formats)).astype(formats.output.dtype),
        m.astype(formats.of_mean.dtype) if operator.centre or operator.spread else None,
        v.astype(formats.of_variance.dtype) if operator.spread else None,
        skipped.reshape(sets.result_shape),
    )


def _affine(problem: Problem, x: Array, m: Array, v: Array, skipped: Array, steps: Format) -> Array:
    """Return the outputs before they are stored. Each step on a value is rounded to `steps`."""
    settings = problem.settings
    formats = problem.formats
    C = formats.scale.round
    R = steps.round
    weight = None if problem.weight is None else C(C(problem.weight) + settings.weight_offset)
    bias = None if problem.bias is None else C(problem.bias)
    factor, divides = _factor(v, _spread(problem, problem.sets.sizes), settings, formats)
    if folding := folding_of(settings, formats):
        return folded(x, C(m), factor, weight, bias, folding, steps)
    z = x if settings.operator == "scale" else R(x - C(m))
    z = np.where(skipped, x, R(z / factor if divides else z * factor))
    if weight is not None:
        z = R((R(formats.output.round(z)) if settings.round_before_weight else z) * weight)
    return z if bias is None else R(z + bias)


def folded(
    x: Array,
    m: Array,
    factor: Array,
    weight: Array | None,
    bias: Array | None,
    folding: Folding,
    steps: Format,
) -> Array:
    """Return values scaled by multiply-adds, each of which rounds only once."""
    R = steps.round
    if folding == Folding.ALL:
        factor = factor if weight is None else R(factor * weight)
        shift = R(m * factor)
        return R(x * factor - (shift if bias is None else R(shift - bias)))
    z = R(x * factor - R(m * factor))
    z = z if weight is None else z * weight
    return R(z if bias is None else z + bias)


def _is_in_tail(problem: Problem) -> Array:
    """Return which values come after the last whole row of lanes in their set."""
    positions = np.arange(problem.values.size).reshape(problem.sets.tensor_shape)
    is_in_tail = np.zeros(positions.shape, bool)
    for _, rows in _sets_as_rows(problem, positions):
        n = rows.shape[1]
        is_in_tail.flat[rows[:, n - n % problem.settings.lanes :]] = True
    return is_in_tail


def _load(problem: Problem) -> Array:
    I = problem.formats.input.round
    cutoff = problem.settings.cutoff
    x = I(_quantized(problem, "input", problem.values))
    if cutoff > 0:
        x = np.where(np.abs(x) < I(np.abs(x).max() * I(cutoff)), 0.0, x)
    return I(x * 2.0**-problem.prescale)


def _quantized(problem: Problem, stage: str, values: Array) -> Array:
    if scaled := getattr(problem.formats, stage).scaled:
        values = values.reshape(problem.sets.split_shape)
        values = scaled.quantized(values, problem.scales(stage, values))
    return values.reshape(problem.sets.tensor_shape)


def _spread(problem: Problem, per_set: Array) -> Array:
    """Give each value of the tensor the entry of its set."""
    sets = problem.sets
    return np.broadcast_to(sets.in_tensor(np.broadcast_to(per_set, sets.shape)), sets.tensor_shape)


def _sets_as_rows(problem: Problem, x: Array) -> Iterator[tuple[Array, Array]]:
    """Yield pairs of set numbers and the matrix of their values, in row-major order."""
    count = int(np.prod(problem.sets.shape))
    owner = _spread(problem, np.arange(count).reshape(problem.sets.shape))
    members = [x[owner == number] for number in range(count)]
    for n in {len(values) for values in members}:
        numbers = np.array([number for number in range(count) if len(members[number]) == n])
        yield numbers, np.stack([members[number] for number in numbers])


def _moments_of_sets(problem: Problem, x: Array) -> tuple[Array, Array, Array]:
    settings = problem.settings
    formats = problem.formats
    m = np.zeros(problem.sets.shape)
    v = np.zeros(problem.sets.shape)
    skipped = np.zeros(problem.sets.shape, bool)
    for numbers, rows in _sets_as_rows(problem, x):
        mean, variance = _moments(rows, settings, formats)
        variance = _kept(variance, formats.stored_variance)
        m.flat[numbers] = _kept(mean, formats.stored_mean)
        is_clamped = problem.operator.has_variance
        v.flat[numbers] = _clamped(variance, settings) if is_clamped else variance
        if problem.operator.skips_sets:
            near_zero = np.abs(total(rows, summation_of(settings, formats))) <= settings.min_sum
            skipped.flat[numbers] = near_zero | (variance <= 0)
    return m, v, skipped


def _kept(values: Array, stored_in: Format | None) -> Array:
    return stored_in.round(values) if stored_in else values


def _moments(x: Array, settings: Normalization, formats: StageFormats) -> tuple[Array, Array]:
    S = (formats.scalar or formats.sum).round
    V = (formats.scalar or formats.variance).round
    n = x.shape[1]
    zeros = np.zeros(len(x))
    order = summation_of(settings, formats)
    match settings.operator:
        case "standardize" | "contrast":
            return _mean_and_variance(x, settings, formats)
        case "center":
            return S(total(x, order) / n), zeros
        case "rms":
            return zeros, V(total_squares(x, order) / n)
        case "l2":
            return zeros, V(total_squares(x, order))
        case "min_max":
            m = S(x.min(axis=1))
            return m, V(x.max(axis=1) - m)
        case "running" | "scale":
            return zeros, zeros
        case _:
            assert_never(settings.operator)


def _mean_and_variance(
    x: Array, settings: Normalization, formats: StageFormats
) -> tuple[Array, Array]:
    S = (formats.scalar or formats.sum).round
    V = (formats.scalar or formats.variance).round
    n = x.shape[1]
    order = summation_of(settings, formats)
    ddof = settings.ddof if n > 1 else 0
    match settings.variance:
        case "two_pass":
            m = S(total(x, order) / n)
            return m, V(total_squares(x - m[:, None], order) / (n - ddof))
        case "one_pass":
            m = S(total(x, order) / n)
            squared_mean = _square(_kept(m, formats.stored_mean), formats, order.fuse_square)
            v = V(V(total_squares(x, order) / n) - squared_mean)
            return m, V(v * (n / (n - 1))) if ddof else v
        case "welford":
            _, m, M = welford(x, order)
            return m, V(M / (n - ddof))
        case _:
            assert_never(settings.variance)


def _square(a: Array, formats: StageFormats, is_fused: bool = False) -> Array:
    Q = formats.square.round
    return Q(a) * Q(a) if is_fused else Q(Q(a) * Q(a))


def _clamped(v: Array, settings: Normalization) -> Array:
    return np.maximum(v, 0.0) if settings.clamp_variance else v


def total(terms: Array, order: Summation) -> Array:
    """Return the sum of each row."""
    return _added(terms, order.formats.sum, order, order.lanes)


def total_squares(a: Array, order: Summation) -> Array:
    """Return the sum of the squares in each row."""
    squares = _square(a, order.formats, order.fuse_square)
    return _added(squares, order.formats.variance, order, order.lanes_of(squares=True))


def _added(terms: Array, number_format: Format, order: Summation, lanes: int) -> Array:
    def add(a: Array, b: Array) -> Array:
        return number_format.round(a + b)

    def add_to_tail(a: Array, b: Array) -> Array:
        return number_format.round(_kept(a + b, order.formats.scalar))

    return _reduce(terms, _Reduction(1, add, add_to_tail, add), order, lanes)[0]


def welford(rows: Array, order: Summation) -> Array:
    """Return the count, the mean and the sum of squared deviations of each row."""
    formats = order.formats
    S = formats.sum.round
    Q = formats.square.round
    V = formats.variance.round

    def take(state: Array, x: Array) -> Array:
        k, m, M = state
        delta = S(x - m)
        m = S(m + S(delta / (k + 1)))
        return np.stack([k + 1, m, V(M + Q(Q(delta) * Q(x - m)))])

    def merge(a: Array, b: Array) -> Array:
        k_a, m_a, M_a = a
        k_b, m_b, M_b = b
        w = k_b / (k_a + k_b)
        delta = S(m_b - m_a)
        M = V(V(M_a + M_b) + V(_square(delta, formats) * (k_a * w)))
        return np.stack([k_a + k_b, S(m_a + S(delta * w)), M])

    return _reduce(rows, _Reduction(3, take, take, merge), order, order.lanes)


def _reduce(rows: Array, reduction: _Reduction, order: Summation, count: int) -> Array:
    """Reduce each row: blocks in pairs; within a block its `count` lanes, and then the tail."""
    fields, take, take_from_tail, merge = reduction

    def left_to_right(states: Array) -> Array:
        return functools.reduce(merge, np.moveaxis(states, -1, 0))

    def in_pairs(states: Array) -> Array:
        while (left := states.shape[-1]) > 1:
            merged = merge(states[..., : left - 1 : 2], states[..., 1::2])
            states = np.concatenate([merged, states[..., left // 2 * 2 :]], axis=-1)
        return states[..., 0]

    def pieces(terms: Array) -> Array:
        length = terms.shape[-1]
        L = count
        body = length - length % order.lanes
        lanes = np.zeros((fields, *terms.shape[:-1], L if body else 1))
        for start in range(0, body, L):
            lanes = take(lanes, terms[..., start : start + L])
        state = left_to_right(lanes) if order.left_to_right else in_pairs(lanes)
        for i in range(body, length):
            state = take_from_tail(state, terms[..., i])
        return state

    n = rows.shape[1]
    block = min(order.block or n, n)
    whole, rest = np.split(rows, [n - n % block], axis=1)
    blocks = [whole.reshape(len(rows), -1, block), rest[:, None]]
    return in_pairs(np.concatenate([pieces(each) for each in blocks if each.size], axis=-1))


def _factor(
    v: Array, n: Array, settings: Normalization, formats: StageFormats
) -> tuple[Array, bool]:
    """Return what each centred value is multiplied by, and whether to divide instead."""
    C = formats.scale.round
    E = formats.eps.round
    eps = prescaled_eps(settings)
    e = E(eps / np.sqrt(n) if settings.eps_over_root_n else eps)
    match settings.operator:
        case "standardize" | "rms" | "running" | "l2":
            return _factor_from_root(v, e, settings, formats)
        case "min_max":
            return C(np.maximum(E(v), e) if settings.eps_at == "floor" else E(v + e)), True
        case "center":
            return np.ones(()), False
        case "scale":
            return C(settings.strength), False
        case "contrast":
            return C(np.sqrt(v) / C(settings.strength)), True
        case _:
            assert_never(settings.operator)


def _factor_from_root(
    v: Array, e: Array, settings: Normalization, formats: StageFormats
) -> tuple[Array, bool]:
    C = formats.scale.round
    E = formats.eps.round
    match settings.eps_at:
        case "inside":
            root = np.sqrt(E(v + e))
            inverse = E(1 / E(root)) if settings.round_root else 1 / root
            return C(_kept(inverse, formats.stored_factor)), False
        case "outside":
            return C(E(E(np.sqrt(v)) + e)), True
        case "floor":
            return C(np.maximum(E(np.sqrt(v)), e)), True
        case _:
            assert_never(settings.eps_at)


def _stored(z: Array, settings: Normalization, formats: StageFormats) -> Array:
    O = formats.output.round
    y = O(z)
    match settings.activation:
        case "relu":
            return np.maximum(y, 0.0)
        case "brelu":
            return np.minimum(np.maximum(y, 0.0), O(settings.upper))
        case "lu_brelu":
            return np.minimum(np.maximum(y, O(settings.lower)), O(settings.upper))
        case "gelu" | "gelu_tanh" | "silu":
            return O(curved(y, ACTIVATIONS[settings.activation].curve))
        case "none":
            return y
        case _:
            assert_never(settings.activation)

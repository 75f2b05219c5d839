"""The slow twin of the kernels: the whole pipeline in NumPy, written to be read.

Sets are the rows of a matrix. The letters I, S, Q, V, E, C and O round to the formats of input,
sum, square, variance, epsilon, scale and output, as in docs/arithmetic.md.
"""

# ruff: noqa: E741, N806

from collections.abc import Callable, Iterator
from typing import assert_never

import numpy as np

from normscope.formats import Array, Format, StageFormats
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.reference_curves import curved
from normscope.normalization.settings import Normalization, prescaled_eps

Fold = Callable[[Array, Array], Array]


@np.errstate(all="ignore")
def normalize(problem: Problem) -> Normalized:
    """Return what `normscope.normalize` must give, bit for bit."""
    settings, formats, sets = problem.settings, problem.formats, problem.sets
    operator, C = problem.operator, formats.scale.round
    x = _load(problem)
    if problem.mean is not None and problem.var is not None:
        m = formats.sum.round(problem.mean)
        v = _clamped(formats.variance.round(problem.var), settings)
        z = _scaled(x, m, v, _spread(problem, sets.sizes), settings, formats)
        skipped = np.zeros(sets.shape, bool)
    else:
        m, v, skipped = _moments_of_sets(problem, x)
        n = _spread(problem, sets.sizes)
        z = _scaled(x, _spread(problem, m), _spread(problem, v), n, settings, formats)
        z = np.where(_spread(problem, skipped), x, z)
        m, v = m.reshape(sets.result_shape), v.reshape(sets.result_shape)
    if problem.weight is not None:
        z = C(formats.output.round(z)) if settings.round_before_weight else z
        z = C(z * C(C(problem.weight) + settings.weight_offset))
    if problem.bias is not None:
        z = C(z + C(problem.bias))
    return Normalized(
        _quantized(problem, "output", _stored(z, settings, formats)).astype(formats.output.dtype),
        m.astype(formats.sum.dtype) if operator.centre or operator.spread else None,
        v.astype(formats.variance.dtype) if operator.spread else None,
        skipped.reshape(sets.result_shape),
    )


def _load(problem: Problem) -> Array:
    I, cutoff = problem.formats.input.round, problem.settings.cutoff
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
    settings, formats = problem.settings, problem.formats
    m, v = np.zeros(problem.sets.shape), np.zeros(problem.sets.shape)
    skipped = np.zeros(problem.sets.shape, bool)
    for numbers, rows in _sets_as_rows(problem, x):
        mean, variance = _moments(rows, settings, formats)
        m.flat[numbers] = mean
        v.flat[numbers] = (
            _clamped(variance, settings) if problem.operator.has_variance else variance
        )
        if problem.operator.skips_sets:
            near_zero = np.abs(total(rows, formats.sum, settings)) <= settings.min_sum
            skipped.flat[numbers] = near_zero | (variance <= 0)
    return m, v, skipped


def _moments(x: Array, settings: Normalization, formats: StageFormats) -> tuple[Array, Array]:
    S, V = formats.sum.round, formats.variance.round
    n, zeros = x.shape[1], np.zeros(len(x))
    match settings.operator:
        case "standardize" | "contrast":
            return _mean_and_variance(x, settings, formats)
        case "center":
            return S(total(x, formats.sum, settings) / n), zeros
        case "rms":
            return zeros, V(total_squares(x, settings, formats) / n)
        case "l2":
            return zeros, total_squares(x, settings, formats)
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
    S, V = formats.sum.round, formats.variance.round
    n = x.shape[1]
    ddof = settings.ddof if n > 1 else 0
    match settings.variance:
        case "two_pass":
            m = S(total(x, formats.sum, settings) / n)
            return m, V(total_squares(x - m[:, None], settings, formats) / (n - ddof))
        case "one_pass":
            m = S(total(x, formats.sum, settings) / n)
            v = V(V(total_squares(x, settings, formats) / n) - _square(m, formats))
            return m, V(v * (n / (n - 1))) if ddof else v
        case "welford":
            _, m, M = welford(x, settings, formats)
            return m, V(M / (n - ddof))
        case _:
            assert_never(settings.variance)


def total_squares(a: Array, settings: Normalization, formats: StageFormats) -> Array:
    """Return the sum of the squares in each row."""
    return total(_square(a, formats), formats.variance, settings)


def _square(a: Array, formats: StageFormats) -> Array:
    Q = formats.square.round
    return Q(Q(a) * Q(a))


def _clamped(v: Array, settings: Normalization) -> Array:
    return np.maximum(v, 0.0) if settings.clamp_variance else v


def total(terms: Array, number_format: Format, settings: Normalization) -> Array:
    """Return the sum of each row, added in the order that `lanes` and `block` prescribe."""

    def add(a: Array, b: Array) -> Array:
        return number_format.round(a + b)

    return _reduce(terms, 1, add, add, settings)[0]


def welford(rows: Array, settings: Normalization, formats: StageFormats) -> Array:
    """Return the count, the mean and the sum of squared deviations of each row."""
    S, Q, V = formats.sum.round, formats.square.round, formats.variance.round

    def take(state: Array, x: Array) -> Array:
        k, m, M = state
        delta = S(x - m)
        m = S(m + S(delta / (k + 1)))
        return np.stack([k + 1, m, V(M + Q(Q(delta) * Q(x - m)))])

    def merge(a: Array, b: Array) -> Array:
        (k_a, m_a, M_a), (k_b, m_b, M_b) = a, b
        w, delta = k_b / (k_a + k_b), S(m_b - m_a)
        M = V(V(M_a + M_b) + V(_square(delta, formats) * (k_a * w)))
        return np.stack([k_a + k_b, S(m_a + S(delta * w)), M])

    return _reduce(rows, 3, take, merge, settings)


def _reduce(rows: Array, fields: int, take: Fold, merge: Fold, settings: Normalization) -> Array:
    """Reduce each row: blocks in pairs; within a block the lanes in pairs, and then the tail.

    A state has `fields` numbers, along its first axis.
    """

    def in_pairs(states: Array) -> Array:
        while (count := states.shape[-1]) > 1:
            merged = merge(states[..., : count - 1 : 2], states[..., 1::2])
            states = np.concatenate([merged, states[..., count // 2 * 2 :]], axis=-1)
        return states[..., 0]

    def pieces(terms: Array) -> Array:
        length, L = terms.shape[-1], settings.lanes
        body = length - length % L
        lanes = np.zeros((fields, *terms.shape[:-1], L if body else 1))
        for start in range(0, body, L):
            lanes = take(lanes, terms[..., start : start + L])
        state = in_pairs(lanes)
        for i in range(body, length):
            state = take(state, terms[..., i])
        return state

    n = rows.shape[1]
    block = min(settings.block or n, n)
    whole, rest = np.split(rows, [n - n % block], axis=1)
    blocks = [whole.reshape(len(rows), -1, block), rest[:, None]]
    return in_pairs(np.concatenate([pieces(each) for each in blocks if each.size], axis=-1))


def _scaled(
    x: Array, m: Array, v: Array, n: Array, settings: Normalization, formats: StageFormats
) -> Array:
    C, E = formats.scale.round, formats.eps.round
    d, eps = C(x - C(m)), prescaled_eps(settings)
    e = E(eps / np.sqrt(n) if settings.eps_over_root_n else eps)
    match settings.operator:
        case "standardize" | "rms" | "running" | "l2":
            return _over_root(d, v, e, settings, formats)
        case "min_max":
            return C(d / C(np.maximum(E(v), e) if settings.eps_at == "floor" else E(v + e)))
        case "center":
            return d
        case "scale":
            return C(x * C(settings.strength))
        case "contrast":
            return C(d / C(np.sqrt(v) / C(settings.strength)))
        case _:
            assert_never(settings.operator)


def _over_root(
    d: Array, v: Array, e: Array, settings: Normalization, formats: StageFormats
) -> Array:
    C, E = formats.scale.round, formats.eps.round
    match settings.eps_at:
        case "inside":
            return C(d * C(1 / np.sqrt(E(v + e))))
        case "outside":
            return C(d / C(E(E(np.sqrt(v)) + e)))
        case "floor":
            return C(d / C(np.maximum(E(np.sqrt(v)), e)))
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

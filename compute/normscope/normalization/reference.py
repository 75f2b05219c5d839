"""The slow twin of the kernels: the whole pipeline in NumPy, written to be read.

Sets are the rows of a matrix. The letters I, S, Q, V, E, C and O round to the formats of input,
sum, square, variance, epsilon, scale and output, as in docs/arithmetic.md.
"""

# ruff: noqa: E741, N806

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from normscope.formats import Array, Format, StageFormats
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.settings import Normalization

State = TypeVar("State")


@np.errstate(all="ignore")
def normalize(problem: Problem) -> Normalized:
    """What `normscope.normalize` must give, bit for bit."""
    settings, formats, sets = problem.settings, problem.formats, problem.sets
    C = formats.scale.round
    x = _load(problem.values, settings, formats).reshape(sets.tensor_shape)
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
        z = C(z * C(problem.weight))
    if problem.bias is not None:
        z = C(z + C(problem.bias))
    return Normalized(
        _stored(z, settings, formats).astype(formats.output.dtype),
        None if settings.operator == "scale" else m.astype(formats.sum.dtype),
        None if settings.operator in ("scale", "center") else v.astype(formats.variance.dtype),
        skipped.reshape(sets.result_shape),
    )


def _load(x: Array, settings: Normalization, formats: StageFormats) -> Array:
    I = formats.input.round
    x = I(x)
    if settings.cutoff > 0:
        x = np.where(np.abs(x) < I(np.abs(x).max() * I(settings.cutoff)), 0.0, x)
    return x


def _spread(problem: Problem, per_set: Array) -> Array:
    """Give each value of the tensor the entry of its set."""
    sets = problem.sets
    return np.broadcast_to(sets.spread(per_set), sets.split_shape).reshape(sets.tensor_shape)


def _sets_as_rows(problem: Problem, x: Array) -> Iterator[tuple[Array, Array]]:
    """Pairs of set numbers and the matrix of their values, in row-major order."""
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
        m.flat[numbers], v.flat[numbers] = mean, _clamped(variance, settings)
        if settings.operator == "contrast":
            near_zero = np.abs(total(rows, formats.sum, settings)) <= settings.min_sum
            skipped.flat[numbers] = near_zero | (variance <= 0)
    return m, v, skipped


def _moments(x: Array, settings: Normalization, formats: StageFormats) -> tuple[Array, Array]:
    S, V = formats.sum.round, formats.variance.round
    n = x.shape[1]
    ddof = settings.ddof if n > 1 else 0

    def squares(a: Array) -> Array:
        return total(_square(a, formats), formats.variance, settings)

    if settings.operator == "rms":
        return np.zeros(len(x)), V(squares(x) / n)
    if settings.variance == "welford" and settings.operator != "center":
        state = _welford(x, settings, formats)
        return state.mean, V(state.squares / (n - ddof))
    m = S(total(x, formats.sum, settings) / n)
    if settings.variance == "one_pass":
        v = V(V(squares(x) / n) - _square(m, formats))
        return m, V(v * (n / (n - 1))) if ddof else v
    return m, V(squares(x - m[:, None]) / (n - ddof))


def _square(a: Array, formats: StageFormats) -> Array:
    Q = formats.square.round
    return Q(Q(a) * Q(a))


def _clamped(v: Array, settings: Normalization) -> Array:
    return np.maximum(v, 0.0) if settings.clamp_variance else v


def total(terms: Array, number_format: Format, settings: Normalization) -> Array:
    """The sum of each row, added in the order that `lanes` and `block` prescribe."""

    def add(a: Array, b: Array) -> Array:
        return number_format.round(a + b)

    return _reduce(terms, np.zeros(len(terms)), add, add, settings)


class _Welford(NamedTuple):
    size: int
    mean: Array
    squares: Array


def _welford(rows: Array, settings: Normalization, formats: StageFormats) -> _Welford:
    S, Q, V = formats.sum.round, formats.square.round, formats.variance.round

    def take(state: _Welford, x: Array) -> _Welford:
        k = state.size + 1
        delta = S(x - state.mean)
        m = S(state.mean + S(delta / k))
        return _Welford(k, m, V(state.squares + Q(Q(delta) * Q(x - m))))

    def merge(a: _Welford, b: _Welford) -> _Welford:
        k = a.size + b.size
        w = b.size / k
        delta = S(b.mean - a.mean)
        between = V(_square(delta, formats) * (a.size * w))
        return _Welford(k, S(a.mean + S(delta * w)), V(V(a.squares + b.squares) + between))

    zeros = np.zeros(len(rows))
    return _reduce(rows, _Welford(0, zeros, zeros), take, merge, settings)


def _reduce(
    rows: Array,
    empty: State,
    take: Callable[[State, Array], State],
    merge: Callable[[State, State], State],
    settings: Normalization,
) -> State:
    """Blocks in pairs; within a block the lanes in pairs, and then the tail."""

    def in_pairs(states: list[State]) -> State:
        while len(states) > 1:
            odd_one = states[-1:] if len(states) % 2 else []
            states = [*map(merge, states[::2], states[1::2]), *odd_one]
        return states[0]

    def piece(terms: Array) -> State:
        body = len(terms) - len(terms) % settings.lanes
        lanes = [empty] * settings.lanes
        for i in range(body):
            lanes[i % settings.lanes] = take(lanes[i % settings.lanes], terms[i])
        state = in_pairs(lanes) if body else empty
        for term in terms[body:]:
            state = take(state, term)
        return state

    n = rows.shape[1]
    block = settings.block or n
    return in_pairs([piece(rows.T[start : start + block]) for start in range(0, n, block)])


def _scaled(
    x: Array, m: Array, v: Array, n: Array, settings: Normalization, formats: StageFormats
) -> Array:
    C, E = formats.scale.round, formats.eps.round
    d = C(x - C(m))
    e = E(settings.eps / np.sqrt(n) if settings.eps_over_root_n else settings.eps)
    match settings.operator, settings.eps_at:
        case "center", _:
            return d
        case "scale", _:
            return C(x * C(settings.strength))
        case "contrast", _:
            return C(d / C(np.sqrt(v) / C(settings.strength)))
        case _, "inside":
            return C(d * C(1 / np.sqrt(E(v + e))))
        case _, "outside":
            return C(d / C(E(E(np.sqrt(v)) + e)))
        case _:
            return C(d / C(np.maximum(E(np.sqrt(v)), e)))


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
        case _:
            return y

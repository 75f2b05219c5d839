"""`gradients`: the backward pass of the exact formula."""

from dataclasses import dataclass
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays import broadcasts, real_array
from normscope.errors import InputError
from normscope.formats import Array
from normscope.formats.display import ShortRepr
from normscope.normalization.problem import Problem
from normscope.normalization.sets import AxisSets
from normscope.normalization.settings import Normalization
from normscope.normalization.slopes import through_activation


@dataclass(frozen=True, eq=False, repr=False)
class Gradients(ShortRepr):
    """The result of `gradients`, in float64.

    Attributes:
        input: The loss's gradient with respect to the input, in the input's shape.
        weight: The gradient of the weight, in its shape; None if no weight was given.
        bias: The gradient of the bias, in its shape; None if no bias was given.
    """

    input: Array
    weight: Array | None
    bias: Array | None


def gradients(
    x: ArrayLike,
    settings: Normalization | None,
    upstream: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    mean: ArrayLike | None = None,
    var: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> Gradients:
    """Given a loss's gradient with respect to the output, find those of the input, weight and bias.

    The formula is differentiated in float64: formats, lanes and the algorithm play no part. With
    epsilon outside the root a constant set gives NaN, as in PyTorch, because the root has no
    derivative at zero.

    Args:
        x: The tensor.
        settings: The normalization, or None for a layer norm.
        upstream: The loss's gradient with respect to the output. It broadcasts against `x`.
        weight, bias, mean, var, labels: As in `normalize`.

    Returns:
        The gradients of the `input`, the `weight` and the `bias`.

    Raises:
        InputError: An array is empty, not real, or does not fit the tensor.
        SettingsError: A setting does not fit the tensor, or the back end cannot run here.

    Example:
        >>> ns.gradients([1.0, 3.0], ns.Normalization(operator="center"), [1.0, 0.0]).input
        array([ 0.5, -0.5])
    """
    problem = Problem.of(x, settings, weight=weight, bias=bias, mean=mean, var=var, labels=labels)
    given = real_array(upstream, "upstream")
    if not broadcasts(given.shape, shape := problem.sets.tensor_shape):
        raise InputError(f"upstream has shape {given.shape}, but the tensor is {shape}")
    return gradients_of(problem.on_host(), given)


@np.errstate(all="ignore")
def gradients_of(problem: Problem, upstream: Array) -> Gradients:
    """Do what `gradients` does, for arguments that are already checked."""
    settings = problem.settings
    sets = problem.sets
    backward = _Backward(problem)
    g = _wide(problem, upstream)
    g = g if g.shape == sets.split_shape else np.broadcast_to(g, sets.split_shape)
    weight, bias = (a if a is None else _wide(problem, a) for a in (problem.weight, problem.bias))
    weight = None if weight is None else weight + settings.weight_offset
    if settings.activation != "none":
        y = backward.z if weight is None else backward.z * weight
        g = through_activation(g, y if bias is None else y + bias, settings)
    return Gradients(
        backward.to_input(g if weight is None else g * weight).reshape(sets.tensor_shape),
        None if problem.weight is None else _summed_to(problem, problem.weight, g * backward.z),
        None if problem.bias is None else _summed_to(problem, problem.bias, g),
    )


def _wide(problem: Problem, parameter: Array) -> Array:
    return problem.sets.split(parameter).astype(np.float64, copy=False)


def _summed_to(problem: Problem, parameter: Array, terms: Array) -> Array:
    axes = tuple(axis for axis, n in enumerate(problem.sets.split(parameter).shape) if n == 1)
    return np.asarray(terms.sum(axes)).reshape(parameter.shape)


class _Divisor(NamedTuple):
    """A divisor, and its derivative with respect to each deviation; None if it is a constant."""

    value: Array | float
    slope: Array | None = None


class _Backward:
    """The backward pass of z, a deviation over a divisor.

    All arrays broadcast in the split shape.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._settings = problem.settings
        self._sets = problem.sets
        self._n = problem.sets.spread(problem.sets.sizes)
        x = problem.values.astype(np.float64, copy=False)
        self._is_cut = None
        if problem.settings.cutoff:
            self._is_cut = np.abs(x) < np.abs(x).max() * problem.settings.cutoff
            x = np.where(self._is_cut, 0.0, x)
        self._x = x
        self._lowest: Array | None = None
        self._deviations = self._centred()
        self._divisor = self._find_divisor()
        self.z = self._deviations / self._divisor.value
        self._is_skipped = None
        if problem.operator.skips_sets:
            is_constant = self._total(self._deviations**2) <= 0
            self._is_skipped = is_constant | (np.abs(self._total(x)) <= problem.settings.min_sum)
            self.z = np.where(self._is_skipped, x, self.z)

    def to_input(self, g: Array) -> Array:
        """Return the gradient with respect to the input, given that with respect to z."""
        value, slope = self._divisor
        found = (g if slope is None else g - slope * self._total(g * self.z)) / value
        if self._lowest is not None:
            found = found - self._lowest * self._total(found)
        elif self._problem.operator.has_own_mean:
            found = found - self._total(found) / self._n
        found = found if self._is_skipped is None else np.where(self._is_skipped, g, found)
        return found if self._is_cut is None else np.where(self._is_cut, 0.0, found)

    def _centred(self) -> Array:
        problem = self._problem
        x = self._x
        if problem.mean is not None:
            return x - _wide(problem, problem.mean)
        if not problem.operator.centre:
            return x
        if problem.operator.has_mean:
            shifted = x - self._any_member(x)  # So a constant set gives exactly zero.
            return shifted - self._total(shifted) / self._n
        above = x - self._extreme(np.minimum, x)
        self._lowest = self._shares(above == 0)
        return above

    def _find_divisor(self) -> _Divisor:
        settings = self._settings
        d = self._deviations
        n = self._n
        freedom = np.maximum(n - settings.ddof, 1)
        match settings.operator:
            case "standardize":
                return self._of_squares(freedom)
            case "rms":
                return self._of_squares(n)
            case "l2":
                return self._of_squares(1.0)
            case "running":
                assert self._problem.var is not None
                v = _wide(self._problem, self._problem.var)
                return _Divisor(self._guarded(np.maximum(v, 0) if settings.clamp_variance else v))
            case "min_max":
                span = self._extreme(np.maximum, d)
                floors = settings.eps_at == "floor"
                slope = self._shares(d == span) * ~(floors & (span <= self._eps))
                return _Divisor(np.maximum(span, self._eps) if floors else span + self._eps, slope)
            case "contrast":
                root = np.sqrt(self._total(d * d) / freedom)
                return _Divisor(root / settings.strength, d / (freedom * root * settings.strength))
            case "scale":
                return _Divisor(np.divide(1, settings.strength))
            case "center":
                return _Divisor(1.0)
            case _:
                assert_never(settings.operator)

    def _of_squares(self, count: Array | float) -> _Divisor:
        d = self._deviations
        place = self._settings.eps_at
        v = self._total(d * d) / count
        value = self._guarded(v)
        slope = d / (count * (value if place == "inside" else np.sqrt(v)))
        slope = np.where(value <= self._eps, 0.0, slope) if place == "floor" else slope
        return _Divisor(value, slope)

    def _guarded(self, v: Array) -> Array:
        match place := self._settings.eps_at:
            case "inside":
                return np.sqrt(v + self._eps)
            case "outside":
                return np.sqrt(v) + self._eps
            case "floor":
                return np.maximum(np.sqrt(v), self._eps)
            case _:
                assert_never(place)

    @property
    def _eps(self) -> Array | float:
        settings = self._settings
        return settings.eps / np.sqrt(self._n) if settings.eps_over_root_n else settings.eps

    def _shares(self, is_extreme: Array) -> Array:
        """Return each value's share of its set's extreme. Tied extremes share equally."""
        return is_extreme / self._total(is_extreme.astype(np.float64))

    def _total(self, terms: Array) -> Array:
        """Return, for each value, the sum of the terms of its set."""
        if isinstance(sets := self._sets, AxisSets):
            return np.add.reduce(terms, sets.axes, keepdims=True)
        return np.bincount(sets.lookup.ravel(), terms.ravel())[sets.lookup]

    def _any_member(self, values: Array) -> Array:
        if isinstance(sets := self._sets, AxisSets):
            return values[tuple(map(slice, sets.shape))]
        return self._extreme(np.minimum, values)

    def _extreme(self, pick: np.ufunc, values: Array) -> Array:
        if isinstance(sets := self._sets, AxisSets):
            return pick.reduce(values, sets.axes, keepdims=True)
        found = np.empty(np.prod(sets.shape))
        found[sets.lookup] = values
        pick.at(found, sets.lookup.ravel(), values.ravel())
        return found[sets.lookup]

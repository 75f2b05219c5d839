"""The normalization pipeline. The back end touches the values; per-set arithmetic is here.

The letters I, S, Q, V, E, C and O round to the formats of input, sum, square, variance, epsilon,
scale and output, as in docs/arithmetic.md.
"""

# ruff: noqa: E741, N806

import functools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import assert_never

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays.on_gpu import to_host
from normscope.formats import FP64, Array, Format
from normscope.kernels import round_values
from normscope.kernels.protocol import Backend, Summation, Transform
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.kernel_options import folding_of, summation_of
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.sets import AxisSets, SetBatch
from normscope.normalization.settings import Normalization, prescaled_eps

_Summands = tuple[Array, tuple[int, ...], Summation]


@dataclass(frozen=True, eq=False)
class Moments:
    """The float64 moments of each set.

    Moments do not depend on epsilon, the weight or the activation.
    """

    mean: Array | None = None
    variance: Array | None = None
    skipped: Array | None = None


def what_moments_depend_on(problem: Problem) -> Hashable:
    """Return a key. Problems on the same data that agree in it have the same moments."""
    formats = problem.formats
    names = "operator axes groups variance ddof lanes block clamp_variance min_sum cutoff prescale"
    names += " square_lanes lane_order fuse_square"
    settings = tuple(getattr(problem.settings, name) for name in names.split())
    optional = formats.stored_mean, formats.stored_variance, formats.scalar
    return settings, formats.input, formats.sum, formats.square, formats.variance, optional


class Pipeline:
    """The steps of one problem on one back end."""

    def __init__(self, problem: Problem, backend: Backend) -> None:
        self.problem = problem
        self.backend = backend
        self.settings = problem.settings
        self.formats = problem.formats
        self.sets = problem.sets

    @functools.cached_property
    def loaded(self) -> Array:
        """The input after its scaled format and the cutoff, wherever that leaves it."""
        x = self._quantized("input", self.problem.values)
        I = self.formats.input.round
        if self.settings.cutoff == 0:
            return x
        x = self._on_host(x)
        magnitude = np.abs(round_values(x, self.formats.input))
        threshold = float(I(float(magnitude.max()) * float(I(self.settings.cutoff))))
        return np.where(magnitude < threshold, 0, x)

    @functools.cached_property
    def values(self) -> Array:
        """The input after the prescale, which is what the sums see. Kernels round it on reading."""
        if not (k := self.problem.prescale):
            return self.backend.upload(self.loaded)
        return self.backend.transform(self.loaded, Transform.loading(self.formats, 2.0**-k))

    @np.errstate(all="ignore")
    def moments(self) -> Moments:
        """Return the mean and variance of every set."""
        problem = self.problem
        if problem.mean is not None and problem.var is not None:
            m = round_values(to_host(problem.mean), self.formats.sum)
            v = round_values(to_host(problem.var), self.formats.variance)
            return Moments(m, self._clamped(v))
        if not problem.operator.has_own_moments:
            return Moments()
        if isinstance(self.sets, AxisSets):
            return self._moments_of(next(self.sets.batches(self.values)))
        whole: dict[str, Array] = {}
        values = self._on_host(self.values if problem.prescale else self.loaded)
        for batch in self.sets.batches(values):
            for name, part in vars(self._moments_of(batch)).items():
                if part is not None:
                    array = whole.setdefault(name, np.empty_like(part, shape=self.sets.shape))
                    array[batch.place] = part.reshape(-1, *self.sets.shape[1:])
        return Moments(**whole)

    @np.errstate(all="ignore")
    def transform(self, moments: Moments) -> Transform:
        """Return what happens to each value, given the moments."""
        problem = self.problem
        C = _rounder(self.formats.scale)
        given = problem.operator.takes_moments
        mean, variance = (
            self.sets.split(moment) if given and moment is not None else moment
            for moment in (moments.mean, moments.variance)
        )
        factor, divides = self._factor(variance)
        return Transform(
            self.formats,
            centre=None if mean is None else C(mean),
            factor=factor,
            divides=divides,
            skip=None if moments.skipped is None else moments.skipped.astype(np.float64),
            weight=self._parameter(problem.weight, self.settings.weight_offset),
            bias=self._parameter(problem.bias),
            lower=self.bounds[0],
            upper=self.bounds[1],
            lookup=None if given else self.sets.lookup,
            round_before_weight=self.settings.round_before_weight,
            curve=ACTIVATIONS[self.settings.activation].curve,
            folding=folding_of(self.settings, self.formats),
        )

    def finish(self, moments: Moments) -> Normalized:
        """Return the result, given the moments. Its output stays where it was made."""
        formats = self.formats
        output = self._quantized("output", self._applied(moments))
        shape = self.sets.result_shape
        given = self.problem.operator.takes_moments

        def published(moment: Array | None, number_format: Format) -> Array | None:
            if moment is None:
                return None
            return np.array(moment, number_format.dtype).reshape(moment.shape if given else shape)

        return Normalized(
            output.reshape(self.sets.tensor_shape),
            published(moments.mean, formats.of_mean),
            published(moments.variance, formats.of_variance),
            np.zeros(shape, bool) if moments.skipped is None else moments.skipped.reshape(shape),
        )

    @functools.cached_property
    def bounds(self) -> tuple[float, float]:
        """The activation, as the lowest and the highest output."""
        return activation_bounds(self.settings, self.formats.output)

    def _applied(self, moments: Moments) -> Array:
        """Return every output. A set's tail takes its steps in the scalar format, if any."""
        steps = self.transform(moments)
        scalar = self.formats.scalar
        lanes = self.settings.lanes
        output = self.backend.transform(self.values, steps)
        if scalar is None or not np.any(self.sets.sizes % lanes):
            return output
        in_scalar = replace(steps, formats=replace(self.formats, scale=scalar))
        tails = self.backend.transform(self.values, in_scalar)
        return np.where(self.sets.tails(lanes), self._on_host(tails), self._on_host(output))

    def _quantized(self, stage: str, values: Array) -> Array:
        """Return values as a stage's scaled format stores them.

        A scaled format needs each run's largest value first, so it is a step on the host.
        """
        if not (scaled := getattr(self.formats, stage).scaled):
            return values
        values = self._on_host(values)
        scales = self.problem.scales(stage, values)
        return scaled.quantized(values, scales, round_values)

    def _on_host(self, array: Array) -> Array:
        return array if isinstance(array, np.ndarray) else self.backend.download(array)

    def _parameter(self, given: Array | None, offset: float = 0.0) -> Array | None:
        """Return a weight or a bias as the kernels take it.

        One that is on a GPU is rounded there.
        """
        if given is None:
            return None
        given = self.sets.split(given)
        C = _rounder(self.formats.scale)
        if isinstance(given, np.ndarray):
            return C(C(given) + offset) if offset else C(given)
        formats = replace(self.formats, input=self.formats.scale, output=FP64)
        steps = Transform(formats, bias=np.full(1, offset) if offset else None)
        return self.backend.transform(given, steps)

    def _clamped(self, v: Array) -> Array:
        return np.maximum(v, 0.0) if self.settings.clamp_variance else v

    def _moments_of(self, batch: SetBatch) -> Moments:
        settings = self.settings
        formats = self.formats
        backend = self.backend
        n = batch.n
        S = _rounder(formats.scalar or formats.sum)
        V = _rounder(formats.scalar or formats.variance)
        sets = batch.values, batch.axes, summation_of(settings, formats)
        match settings.operator:
            case "standardize":
                m, v = self._mean_and_variance(sets, n)
                return Moments(m, self._clamped(v))
            case "center":
                return Moments(_kept(S(backend.total(*sets) / n), formats.stored_mean))
            case "rms":
                v = _kept(V(backend.total_squares(*sets, None) / n), formats.stored_variance)
                return Moments(np.zeros_like(v), v)
            case "l2":
                v = _kept(V(backend.total_squares(*sets, None)), formats.stored_variance)
                return Moments(np.zeros_like(v), v)
            case "min_max":
                low, high = backend.extremes(batch.values, batch.axes, self.formats)
                return Moments(m := S(low), V(high - m))
            case "contrast":
                total = backend.total(*sets)
                m, v = self._mean_and_variance(sets, n, total)
                return Moments(m, self._clamped(v), (np.abs(total) <= settings.min_sum) | (v <= 0))
            case "running" | "scale":
                return Moments()
            case _:
                assert_never(settings.operator)

    def _mean_and_variance(
        self, sets: _Summands, n: int, total: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the moments by the chosen algorithm, as they are stored.

        `total` is the sum of each set, if already known.
        """
        settings = self.settings
        formats = self.formats
        backend = self.backend
        S = _rounder(formats.scalar or formats.sum)
        V = _rounder(formats.scalar or formats.variance)
        Q = _rounder(formats.square)
        ddof = settings.ddof if n > 1 else 0

        def mean() -> Array:
            return S((backend.total(*sets) if total is None else total) / n)

        match settings.variance:
            case "welford":
                m, squares = backend.welford(*sets)
                v = V(squares / (n - ddof))
            case "two_pass":
                v = V(backend.total_squares(*sets, m := mean()) / (n - ddof))
            case "one_pass":
                square = np.square(Q(m := _kept(mean(), formats.stored_mean)))
                square = square if settings.fuse_square else Q(square)
                v = V(V(backend.total_squares(*sets, None) / n) - square)
                v = V(v * (n / (n - 1))) if ddof else v
            case _:
                assert_never(settings.variance)
        return _kept(m, formats.stored_mean), _kept(v, formats.stored_variance)

    def _factor(self, v: Array | None) -> tuple[Array | None, bool]:
        """Return what each centred value is multiplied by, and whether to divide instead."""
        settings = self.settings
        C = _rounder(self.formats.scale)
        match settings.operator:
            case "standardize" | "rms" | "running" | "l2":
                assert v is not None
                return self._factor_with_eps(v)
            case "min_max":
                assert v is not None
                E = _rounder(self.formats.eps)
                e = E(self._eps())
                return C(np.maximum(E(v), e) if settings.eps_at == "floor" else E(v + e)), True
            case "contrast":
                assert v is not None
                return C(np.sqrt(v) / C([settings.strength])), True
            case "scale":
                return C([settings.strength]), False
            case "center":
                return None, False
            case _:
                assert_never(settings.operator)

    def _factor_with_eps(self, v: Array) -> tuple[Array, bool]:
        C = _rounder(self.formats.scale)
        E = _rounder(self.formats.eps)
        e = E(self._eps())
        match self.settings.eps_at:
            case "inside":
                root = np.sqrt(E(v + e))
                inverse = E(1 / E(root)) if self.settings.round_root else 1 / root
                return C(_kept(inverse, self.formats.stored_factor)), False
            case "outside":
                return C(E(E(np.sqrt(v)) + e)), True
            case "floor":
                return C(np.maximum(E(np.sqrt(v)), e)), True
            case _:
                assert_never(self.settings.eps_at)

    def _eps(self) -> Array:
        if not self.settings.eps_over_root_n:
            return np.full(1, prescaled_eps(self.settings))
        eps: Array = prescaled_eps(self.settings) / np.sqrt(self.sets.sizes)
        return self.sets.spread(eps) if self.problem.operator.takes_moments else eps


def activation_bounds(settings: Normalization, output: Format) -> tuple[float, float]:
    """Return the lowest and the highest output that the activation leaves."""
    activation = ACTIVATIONS[settings.activation]
    return (
        float(output.round(settings.lower)) if activation.has_lower else activation.floor,
        float(output.round(settings.upper)) if activation.has_upper else math.inf,
    )


def _kept(values: Array, stored_in: Format | None) -> Array:
    return round_values(values, stored_in) if stored_in else values


def _rounder(number_format: Format) -> Callable[[ArrayLike], Array]:
    return lambda values: round_values(values, number_format)

"""Small tensors, for which checking and planning would take longer than the arithmetic.

A plan is made once for each settings, shape and type, and then leaves only copies and one kernel.
"""

import functools
import math
import threading
from typing import NamedTuple

import numpy as np

from normscope.formats import Array, StageFormats
from normscope.kernels import cpu_backend
from normscope.kernels.protocol import (
    SMALL_ROOM,
    HostBackend,
    Rows,
    SmallKernel,
    SmallRecipe,
    SmallRow,
)
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.fusion import as_fused
from normscope.normalization.operators import OPERATORS
from normscope.normalization.pipeline import Pipeline, activation_bounds
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.sets import AxisSets
from normscope.normalization.settings import Normalization, has_kernel_details, prescaled_eps
from normscope.running.cancelling import check_cancelled

MOST_VALUES = 8192


class _Workspace(NamedTuple):
    """The kernel's rows, and views of them in the shapes of the tensor and of its sets."""

    rows: Array
    values: Array
    weight: Array
    bias: Array
    mean: Array
    variance: Array


class SmallPlan(NamedTuple):
    """How a small tensor is normalized. The weight and the bias broadcast in `shapes`."""

    kernel: SmallKernel
    sets: AxisSets
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[type[np.generic], ...]

    def run(self, x: Array, weight: Array | None, bias: Array | None) -> Normalized:
        check_cancelled()
        kernel, sets, shapes, dtypes = self
        space = _workspace(sets, threading.get_ident())
        space.values[...] = x.reshape(sets.split_shape)
        if weight is not None:
            space.weight[...] = weight.reshape(shapes[0])
        if bias is not None:
            space.bias[...] = bias.reshape(shapes[1])
        kernel(space.rows)
        return Normalized(
            space.values.astype(dtypes[0], "C").reshape(sets.tensor_shape),
            space.mean.astype(dtypes[1]),
            space.variance.astype(dtypes[2]),
            np.zeros(sets.result_shape, bool),
        )


class RowsPlan(threading.local):
    """How a small layer norm or RMS norm in plain fp32 is done, which is the commonest call.

    Each thread gets arrays of its own, and views of them in the caller's shapes.
    """

    def __init__(self, backend: HostBackend, work: Rows, sets: AxisSets) -> None:
        prepared = backend.small_rows(work)
        assert prepared is not None
        self._prepared = prepared._replace(
            values=prepared.values.reshape(sets.tensor_shape),
            output=prepared.output.reshape(sets.tensor_shape),
            mean=prepared.mean.reshape(sets.result_shape),
            variance=prepared.variance.reshape(sets.result_shape),
        )
        self._skipped = np.zeros(sets.result_shape, bool)

    def run(self, x: Array, weight: Array | None, bias: Array | None) -> Normalized:
        check_cancelled()
        kernel, values, own_weight, own_bias, output, mean, variance = self._prepared
        values[...] = x
        if weight is not None:
            own_weight[...] = weight.ravel()
        if bias is not None:
            own_bias[...] = bias.ravel()
        kernel()
        return Normalized(output.copy(), mean.copy(), variance.copy(), self._skipped.copy())


def rows_plan(problem: Problem) -> RowsPlan | None:
    """Return the plan for a small problem that the fused kernel for rows can do, or else None."""
    backend = cpu_backend()
    work = as_fused(Pipeline(problem, backend))
    if isinstance(work, Rows) and isinstance(problem.sets, AxisSets) and backend.small_rows(work):
        return RowsPlan(backend, work, problem.sets)
    return None


def small_plan(
    problem: Problem, settings: Normalization | None = None, formats: StageFormats | None = None
) -> SmallPlan | None:
    """Return the plan for a small standardization or RMS norm without rare settings, or else None.

    Other settings and formats may take the place of the problem's own.
    """
    sets = problem.sets
    given = problem.weight, problem.bias
    if problem.values.size > MOST_VALUES or not isinstance(sets, AxisSets):
        return None
    weight, bias = (None if each is None else each.shape for each in given)
    settings = settings or problem.settings
    formats = formats or problem.formats
    return _plan(cpu_backend(), sets, settings, formats, weight, bias)


@functools.lru_cache(1024)
def _plan(
    backend: HostBackend,
    sets: AxisSets,
    settings: Normalization,
    formats: StageFormats,
    weight: tuple[int, ...] | None,
    bias: tuple[int, ...] | None,
) -> SmallPlan | None:
    operator = OPERATORS[settings.operator]
    if not (
        operator.is_fused
        and operator.has_own_moments
        and not has_kernel_details(settings)
        and not (operator.has_algorithm and settings.variance == "welford")
        and settings.eps_at != "floor"
        and not (
            settings.cutoff or settings.eps_over_root_n or ACTIVATIONS[settings.activation].curve
        )
        and not (formats.input.scaled or formats.output.scaled)
    ):
        return None
    lower, upper = activation_bounds(settings, formats.output)
    if math.isnan(lower) or math.isnan(upper):
        return None
    recipe = SmallRecipe(
        n=sets.n,
        sets=math.prod(sets.shape),
        lanes=settings.lanes,
        block=settings.block or sets.n,
        ddof=settings.ddof if operator.has_algorithm and sets.n > 1 else 0,
        centred=operator.has_own_mean,
        one_pass=operator.has_algorithm and settings.variance == "one_pass",
        clamps=operator.has_variance and settings.clamp_variance,
        eps_outside=settings.eps_at == "outside",
        has_weight=weight is not None,
        has_bias=bias is not None,
        round_before_weight=settings.round_before_weight,
        gain=2.0**-settings.prescale,
        eps=prescaled_eps(settings),
        weight_offset=settings.weight_offset,
        lower=lower,
        upper=upper,
    )
    shapes = tuple(() if p is None else sets.split(np.empty(p)).shape for p in (weight, bias))
    dtypes = formats.output.dtype, formats.sum.dtype, formats.variance.dtype
    kernel = backend.small_kernel(recipe, formats)
    return SmallPlan(kernel, sets, shapes, dtypes) if kernel else None


@functools.lru_cache(64)
def _workspace(sets: AxisSets, _thread: int) -> _Workspace:
    shape = sets.split_shape
    count = math.prod(sets.shape)
    order = [*sets.axes, *(axis for axis in range(len(shape)) if axis not in sets.axes)]
    rows = np.zeros((len(SmallRow), sets.n * count + SMALL_ROOM))
    of_values = (
        rows[row, : sets.n * count]
        .reshape([shape[axis] for axis in order])
        .transpose(np.argsort(order))
        for row in (SmallRow.VALUES, SmallRow.WEIGHT, SmallRow.BIAS)
    )
    of_sets = (
        rows[row, :count].reshape(sets.result_shape) for row in (SmallRow.MEAN, SmallRow.VARIANCE)
    )
    return _Workspace(rows, *of_values, *of_sets)

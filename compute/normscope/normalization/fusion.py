"""Recognising the everyday fp32 layers, for which back ends have a single kernel."""

import functools
import math

import numpy as np

from normscope.arrays.on_gpu import is_on_gpu, to_host
from normscope.formats import Array
from normscope.kernels.protocol import Columns, FusedSettings, FusedWork, Planes, Rows
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.pipeline import Pipeline
from normscope.normalization.sets import AxisSets
from normscope.normalization.settings import has_kernel_details

_LONGEST_ROW = 1 << 17
_LEAST_PLANE = 128
_FEWEST_IN_MATRIX = 256
_UNLESS_GIVEN = 1.0, -0.0, 0.0, 0.0
"""A weight, bias, mean and variance that change no bit."""


@np.errstate(over="ignore")
def as_fused(pipeline: Pipeline) -> FusedWork | None:
    """Return the problem as the work of a fused kernel, or None if there is none for it."""
    problem = pipeline.problem
    settings = pipeline.settings
    sets = pipeline.sets
    operator = problem.operator
    is_given = operator.takes_moments
    centred = operator.has_own_mean
    if not (
        operator.is_fused
        and not has_kernel_details(settings)
        and (is_given or settings.lanes == 32)
        and (not centred or settings.variance == "two_pass")
        and problem.formats.plain_fp32
        and problem.values.dtype == np.float32
        and (settings.eps_at, settings.cutoff, settings.eps_over_root_n) == ("inside", 0, False)
        and (problem.prescale, settings.weight_offset) == (0, 0)
        and not ACTIVATIONS[settings.activation].curve
        and not (is_given and settings.clamp_variance)
        and isinstance(sets, AxisSets)
    ):
        return None
    block = min(settings.block or sets.n, sets.n)
    ddof = settings.ddof if centred else 0
    recipe = FusedSettings(centred, ddof, block, settings.eps, *pipeline.bounds)
    given = problem.weight, problem.bias, problem.mean, problem.var
    parameters = [each if each is None else sets.split(each) for each in given]
    rows = None if is_given else _as_rows(recipe, problem.values, sets, *parameters[:2])
    if rows or is_on_gpu(problem.values):
        return rows
    columns = None if is_given else _as_columns(recipe, problem.values, sets, *parameters[:2])
    return columns or _as_planes(
        recipe, problem.values, None if is_given else sets.axes, parameters
    )


def _as_rows(
    recipe: FusedSettings, values: Array, sets: AxisSets, *parameters: Array | None
) -> Rows | None:
    first = sets.axes[0]
    row = (1,) * first + sets.split_shape[first:]
    if math.prod(row) != sets.n or sets.n > _LONGEST_ROW:
        return None
    if not all(p is None or (p.shape == row and _can_narrow(p)) for p in parameters):
        return None
    weight, bias = (
        p if p is None else p.astype(np.float32, copy=False).reshape(-1) for p in parameters
    )
    return Rows(recipe, values.reshape(-1, sets.n), weight, bias)


def _as_columns(
    recipe: FusedSettings, values: Array, sets: AxisSets, *parameters: Array | None
) -> Columns | None:
    """Return a problem as columns, if its summed axes lie together before others.

    No parameter may vary along the summed axes.
    """
    first = sets.axes[0]
    last = sets.axes[-1]
    shape = sets.split_shape
    width = math.prod(shape[last + 1 :])
    is_together = math.prod(shape[first : last + 1]) == sets.n
    if not (is_together and width > 1 and sets.n * width >= _FEWEST_IN_MATRIX):
        return None
    if any(p is not None and math.prod(p.shape[first : last + 1]) > 1 for p in parameters):
        return None
    weight, bias = (
        p if p is None else np.broadcast_to(to_host(p), sets.shape).reshape(-1, width)
        for p in parameters
    )
    return Columns(recipe, values.reshape(-1, sets.n, width), weight, bias)


def _can_narrow(parameter: Array) -> bool:
    """Return whether a parameter can safely become float32.

    CuPy's conversion would flush subnormals.
    """
    return parameter.dtype == np.float32 or isinstance(parameter, np.ndarray)


def _as_planes(
    recipe: FusedSettings,
    values: Array,
    axes: tuple[int, ...] | None,
    parameters: list[Array | None],
) -> Planes | None:
    """Return a problem as planes, if it can be seen so.

    A plane spans the last axes, as far as they are summed and no parameter varies.
    """
    shapes = [each.shape for each in parameters if each is not None]
    cut = values.ndim
    while cut and (axes is None or cut - 1 in axes or values.shape[cut - 1] == 1):
        if any(shape[cut - 1] > 1 for shape in shapes):
            break
        cut -= 1
    leading = values.shape[:cut]
    size = math.prod(values.shape[cut:])
    if size < _LEAST_PLANE:
        return None
    table = np.empty((4, *leading), np.float32)
    for row, (each, neutral) in enumerate(zip(parameters, _UNLESS_GIVEN, strict=True)):
        table[row] = neutral if each is None else to_host(each).reshape(each.shape[:cut])
    sets = None if axes is None else _planes_of_sets(leading, axes)
    return Planes(recipe, values.reshape(-1, size), sets, table.reshape(4, -1))


@functools.lru_cache(8)
def _planes_of_sets(leading: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    summed = [axis for axis in axes if axis < len(leading)]
    numbers = np.arange(math.prod(leading)).reshape(leading)
    by_set = np.moveaxis(numbers, summed, range(-len(summed), 0))
    return by_set.reshape(-1, math.prod(leading[axis] for axis in summed)).copy()

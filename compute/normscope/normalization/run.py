"""`normalize`, and the choice between the fused kernel and the general pipeline."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from normscope.backends import run_on
from normscope.backends.protocol import Backend, RowNorm
from normscope.device_arrays import is_on_gpu, like, to_host
from normscope.formats import Array
from normscope.normalization.pipeline import Pipeline
from normscope.normalization.problem import Normalized, Problem, pose
from normscope.normalization.sets import AxisSets
from normscope.normalization.settings import Normalization

_FEWEST_FOR_GPU = 1 << 22


def normalize(
    x: ArrayLike,
    settings: Normalization | None = None,
    *,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    mean: ArrayLike | None = None,
    var: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    backend: str = "auto",
) -> Normalized:
    """Normalize a tensor, rounding after every step to the format of its stage.

    Args:
        x: The tensor. It is never changed, and NaN or infinity in it is no error. If it is on a
            GPU, so is the result.
        settings: What to compute. The default is an fp32 layer norm over the last axis.
        weight: Multiplies the normalized values. Like the next three, it broadcasts against `x`.
        bias: Is added after the weight.
        mean: The given mean of the operator `running`.
        var: The given variance of the operator `running`.
        labels: H x W integers for an H x W or H x W x C tensor. Each label is then normalized
            on its own in each channel, and `axes` and `groups` are ignored.
        backend: "auto", "cpu" or "cuda". All give the same bits.

    Raises:
        InputError: An array is empty, not real, or does not fit the tensor.
        SettingsError: A setting does not fit the tensor, or the back end cannot run here.
    """
    settings = Normalization() if settings is None else settings
    problem = pose(x, settings, weight=weight, bias=bias, mean=mean, var=var, labels=labels)
    result = run_on(backend, suits_gpu(problem), partial(solve, problem, leave=is_on_gpu(x)))
    return Normalized(*(like(array, x) for array in vars(result).values()))


def suits_gpu(problem: Problem) -> bool:
    """Whether it is there already, or has enough rounding to do to pay for the journey."""
    much = problem.values.size >= _FEWEST_FOR_GPU and not problem.formats.plain_fp32
    return is_on_gpu(problem.values) or (much and isinstance(problem.sets, AxisSets))


def solve_on(name: str, problem: Problem) -> Normalized:
    """The result, on the host, from the back end of this name."""
    return run_on(name, suits_gpu(problem), partial(solve, problem))


def solve(problem: Problem, backend: Backend, leave: bool = False) -> Normalized:
    """The result of a checked problem: on the host, or with `leave` wherever it was made."""
    if backend.name == "cpu":
        problem = problem.on_host()
    pipeline, sets = Pipeline(problem, backend), problem.sets
    if norm := _as_row_norm(pipeline):
        output, *moments = backend.normalize_rows(
            pipeline.values.reshape(math.prod(sets.shape), -1), norm
        )
        mean, variance = (moment.reshape(sets.result_shape) for moment in moments)
        skipped = backend.zeros(sets.result_shape, bool)
        result = Normalized(output.reshape(sets.tensor_shape), mean, variance, skipped)
    else:
        result = pipeline.finish(pipeline.moments())
    return result if leave else downloaded(result, backend)


def downloaded(result: Normalized, backend: Backend) -> Normalized:
    """A result in host memory."""
    away = {name: a for name, a in vars(result).items() if not isinstance(a, np.ndarray | None)}
    return replace(result, **{name: backend.download(array) for name, array in away.items()})


def _as_row_norm(pipeline: Pipeline) -> RowNorm | None:
    """The problem as one for the fused kernel, if it is one."""
    problem, settings, sets = pipeline.problem, pipeline.settings, pipeline.sets
    centred = settings.operator == "standardize" and settings.variance == "two_pass"
    if not (
        (centred or settings.operator == "rms")
        and problem.formats.plain_fp32
        and problem.values.dtype == np.float32
        and (settings.eps_at, settings.lanes, settings.cutoff) == ("inside", 32, 0)
        and not settings.eps_over_root_n
        and isinstance(sets, AxisSets)
        and all(length == 1 for length in sets.shape[sets.axes[0] :])
        and pipeline.backend.fuses(sets.n, settings.block)
    ):
        return None
    row_shape = (1,) * sets.axes[0] + sets.split_shape[sets.axes[0] :]
    weight, bias = (p if p is None else sets.split(p) for p in (problem.weight, problem.bias))
    if any(p is not None and p.shape != row_shape for p in (weight, bias)):
        return None
    weight, bias = (p if p is None else _as_float32(p) for p in (weight, bias))
    ddof = settings.ddof if centred else 0
    return RowNorm(centred, ddof, settings.block, settings.eps, weight, bias, *pipeline.bounds)


@np.errstate(over="ignore")
def _as_float32(parameter: Array) -> Array:
    return parameter if parameter.dtype == np.float32 else to_host(parameter).astype(np.float32)

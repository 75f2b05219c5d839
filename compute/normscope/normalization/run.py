"""`normalize`, and the choice between the fused kernel and the general pipeline."""

import math

import numpy as np
from numpy.typing import ArrayLike

from normscope.backends import choose
from normscope.backends.protocol import Backend, RowNorm
from normscope.normalization.pipeline import Moments, Pipeline
from normscope.normalization.problem import Normalized, Problem, pose
from normscope.normalization.sets import AxisSets
from normscope.normalization.settings import Normalization

LONGEST_FUSED_ROW = 1 << 17
"""A longer row leaves the cache between passes anyway, and is better shared between threads."""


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
        x: The tensor. It is never changed, and NaN or infinity in it is no error.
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
    return solve(problem, choose(backend))


def solve(problem: Problem, backend: Backend) -> Normalized:
    """The result of a checked problem."""
    pipeline = Pipeline(problem, backend)
    if norm := _as_row_norm(pipeline):
        rows = problem.values.reshape(math.prod(problem.sets.shape), -1)
        output, mean, variance = backend.normalize_rows(rows, norm)
        return pipeline.result(output, Moments(mean, variance))
    return pipeline.finish(pipeline.moments())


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
        and sets.n <= LONGEST_FUSED_ROW
        and all(length == 1 for length in sets.shape[sets.axes[0] :])
    ):
        return None
    row_shape = (1,) * sets.axes[0] + sets.split_shape[sets.axes[0] :]
    weight, bias = (p if p is None else sets.split(p) for p in (problem.weight, problem.bias))
    if any(p is not None and p.shape != row_shape for p in (weight, bias)):
        return None
    ddof = settings.ddof if centred else 0
    return RowNorm(centred, ddof, settings.block, settings.eps, weight, bias, *pipeline.bounds)

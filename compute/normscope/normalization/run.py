"""`normalize`, and the choice between the fused kernel and the general pipeline."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays.on_gpu import is_on_gpu, like, on_gpu_of
from normscope.kernels import run_on
from normscope.kernels.protocol import Backend
from normscope.normalization import small
from normscope.normalization.fusion import as_fused
from normscope.normalization.pipeline import Pipeline
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.sets import AxisSets
from normscope.normalization.settings import Normalization

_FEWEST_FOR_GPU = 1 << 22
_FEWEST_CHAINS_FOR_GPU = 1 << 12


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
        x: The tensor, which is never changed. NaN or infinity in it is no error. If it is on a
            GPU, so is the result.
        settings: What to compute. The default is an fp32 layer norm over the last axis.
        weight: Multiplies the normalized values. Like the next three, it broadcasts against `x`.
        bias: Is added after the weight.
        mean: The given mean of the operator `running`.
        var: The given variance of the operator `running`.
        labels: H x W integers for an H x W or H x W x C tensor. Each label is then normalized
            on its own in each channel, and `axes` and `groups` are ignored.
        backend: "auto", "cpu" or "cuda". All give the same bits.

    Returns:
        The `output`, and the `mean` and `variance` of each set of values that share them.

    Raises:
        InputError: An array is empty, not real, or does not fit the tensor.
        SettingsError: A setting does not fit the tensor, or the back end cannot run here.

    Example:
        >>> ns.normalize([1.0, 3.0], ns.Normalization(eps=0)).output
        array([-1.,  1.], dtype=float32)
    """
    settings = Normalization() if settings is None else settings
    if backend in ("auto", "cpu") and mean is var is labels is None:
        kinds = _kind(x), _kind(weight), _kind(bias)
        is_small = kinds[0] and False not in kinds and type(settings) is Normalization
        if is_small and (plan := _plan_for(settings, kinds)):
            return plan.run(x, weight, bias)  # type: ignore[arg-type]
    given: dict[str, Any] = {"weight": weight, "bias": bias, "mean": mean, "var": var}
    if not is_on_gpu(x):
        return solve_on(backend, Problem.of(x, settings, **given, labels=labels))
    with on_gpu_of(x):
        problem = Problem.of(x, settings, **given, labels=labels)
        result = run_on(backend, suits_gpu(problem), partial(solve, problem, leave=True))
    return Normalized(*(like(array, x) for array in vars(result).values()))


def _kind(array: Any) -> Any:
    """Return the shape and type of a small float array; None for None, and False otherwise."""
    if type(array) is not np.ndarray:
        return None if array is None else False
    is_small = array.size <= small.MOST_VALUES and array.dtype.kind == "f"
    return is_small and (array.shape, array.dtype)


@lru_cache(256)
def _plan_for(
    settings: Normalization, kinds: tuple[Any, ...]
) -> small.SmallPlan | small.RowsPlan | None:
    """Return the plan for small arrays of these kinds.

    No check looks at values, so zeros stand in.
    """
    x, weight, bias = (kind and np.zeros(*kind) for kind in kinds)
    problem = Problem.of(x, settings, weight=weight, bias=bias)
    is_float32 = all(kind[1] == np.float32 for kind in kinds if kind)
    return (is_float32 and small.rows_plan(problem)) or small.small_plan(problem)


def suits_gpu(problem: Problem) -> bool:
    """Return whether a problem is on the GPU already, or is worth the transfer.

    Either way its sums must keep many threads busy, unless they are short.
    """
    values = problem.values
    sets = problem.sets
    is_large = values.size >= _FEWEST_FOR_GPU
    if is_large and _chains(problem) < _FEWEST_CHAINS_FOR_GPU:
        return False
    is_emulated = not problem.formats.plain_fp32
    return is_on_gpu(values) or (is_large and is_emulated and isinstance(sets, AxisSets))


def _chains(problem: Problem) -> int:
    """Return how many additions can be under way at once: one per lane, block and set."""
    settings = problem.settings
    n = int(problem.sets.sizes.max())
    if not problem.operator.has_sums:
        return problem.values.size
    block = min(settings.block or n, n)
    return problem.values.size // (block // settings.lanes + block % settings.lanes)


def solve_on(name: str, problem: Problem) -> Normalized:
    """Return the result, on the host, from the back end of this name."""
    return run_on(name, suits_gpu(problem), partial(solve, problem))


def solve(problem: Problem, backend: Backend, leave: bool = False) -> Normalized:
    """Return the result of a checked problem: on the host, or with `leave` wherever it was made."""
    if backend.name == "cpu":
        problem = problem.on_host()
        if plan := small.small_plan(problem):
            return plan.run(problem.values, problem.weight, problem.bias)
    pipeline = Pipeline(problem, backend)
    result = _fused(pipeline) or pipeline.finish(pipeline.moments())
    return result if leave or backend.name == "cpu" else downloaded(result, backend)


def downloaded(result: Normalized, backend: Backend) -> Normalized:
    """Return a result in host memory."""
    away = {name: a for name, a in vars(result).items() if not isinstance(a, np.ndarray | None)}
    return replace(result, **{name: backend.download(array) for name, array in away.items()})


def _fused(pipeline: Pipeline) -> Normalized | None:
    backend = pipeline.backend
    problem = pipeline.problem
    sets = pipeline.sets
    if not ((work := as_fused(pipeline)) and (arrays := backend.fused(work))):
        return None
    if problem.mean is not None and problem.var is not None:
        with np.errstate(over="ignore"):
            mean = problem.mean.astype(np.float32)
            variance = problem.var.astype(np.float32)
    else:
        mean, variance = (moment.reshape(sets.result_shape) for moment in arrays[1:])
    skipped = np.zeros(sets.result_shape, bool)
    return Normalized(arrays[0].reshape(sets.tensor_shape), mean, variance, skipped)

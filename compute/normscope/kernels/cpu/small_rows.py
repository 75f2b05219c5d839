"""The fused kernel for rows, with all that it needs prepared for many small tensors of one kind."""

from functools import partial

import numpy as np
from numba import boolean, intp

from normscope.formats import Array
from normscope.kernels.cpu.jit import kernel, read_only
from normscope.kernels.cpu.memory import aligned_like, scratch
from normscope.kernels.cpu.moments import PartialSums, partial_sums_for
from normscope.kernels.cpu.rows import PaddedRows, normalize_rows, padded
from normscope.kernels.protocol import FusedSettings, PreparedRows, Rows

_RECIPE = np.dtype(list(FusedSettings.__annotations__.items()), align=True)


@kernel
def _normalize(
    recipes: Array,
    values: Array,
    weight: Array,
    bias: Array,
    totals: Array,
    tails: Array,
    out: Array,
    moments: Array,
) -> None:
    """Take plain arrays, because Numba needs microseconds to take in each named tuple."""
    own = recipes[0]
    recipe = FusedSettings(own.centred, own.ddof, own.block, own.eps, own.lower, own.upper)
    work = PaddedRows(recipe, values, weight, bias, boolean(False))
    normalize_rows(work, PartialSums(totals, tails), out, moments, intp(0), len(out))


def small_rows(work: Rows) -> PreparedRows:
    """Implement `HostBackend.small_rows`."""
    count, n = work.values.shape
    values = scratch(count * n, np.float32)[: count * n].reshape(count, n)
    weight = padded(work.weight)
    bias = padded(work.bias)
    out = aligned_like(values)
    moments = np.zeros((2, count), np.float32)
    recipes = np.array([work.recipe], _RECIPE)
    totals, tails = partial_sums_for(n, work.recipe.block)
    run = partial(_normalize, recipes, read_only(values), weight, bias, totals, tails, out, moments)
    return PreparedRows(run, values, weight[:n], bias[:n], out, moments[0], moments[1])

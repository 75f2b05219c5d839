"""The cost of a value in shapes and data that kernels tend to handle badly."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import normscope as ns
from benchmarks.measuring import race, table

CASES = {
    "Rows, 4096 x 768": ((4096, 768), (1,), 1.0),
    "Odd width, 4096 x 767": ((4096, 767), (1,), 1.0),
    "Short rows, 100,000 x 31": ((100_000, 31), (1,), 1.0),
    "Very short rows, 400,000 x 8": ((400_000, 8), (1,), 1.0),
    "One set of 3,145,728": ((3_145_728,), (0,), 1.0),
    "Leading axis, 4096 x 768": ((4096, 768), (0,), 1.0),
    "Channels last, 1024 x 1024 x 3": ((1024, 1024, 3), (0, 1), 1.0),
    "Channels last, 16 x 56 x 56 x 64": ((16, 56, 56, 64), (0, 1, 2), 1.0),
    "Subnormal squares, 4096 x 768": ((4096, 768), (1,), 1e-20),
    "Subnormal values, 4096 x 768": ((4096, 768), (1,), 1e-40),
}


def _costs(precision: str) -> Iterator[tuple[float, float]]:
    """For each case the nanoseconds a value, and that over the best case's."""
    rng, rivals = np.random.default_rng(0), {}
    for name, (shape, axes, size) in CASES.items():
        # The subnormals of fp16 lie around 1e-6, and the roots of those around 1e-3.
        size = size if precision == "fp32" else size**0.15  # noqa: PLW2901
        x = (rng.standard_normal(shape) * size).astype(np.float32)
        settings = ns.Normalization(axes=axes, precision=precision)
        rivals[name] = partial(ns.normalize, x, settings, backend="cpu")
    costs = [1e6 * ms / rivals[name].args[0].size for name, ms in race(rivals, 5).items()]
    return ((cost, cost / min(costs)) for cost in costs)


def main() -> None:
    ns.set_threads(1)
    table(
        "Layouts, on one thread",
        "Case | fp32, ns a value | Over the best | fp16, ns a value | Over the best",
        (
            (name, *fp32, *fp16)
            for name, fp32, fp16 in zip(CASES, _costs("fp32"), _costs("fp16"), strict=True)
        ),
    )

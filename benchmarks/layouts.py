"""The cost of a value in shapes and data that kernels tend to handle badly."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import normscope as ns
from benchmarks.measuring import race, table

CASES = {
    "Rows, 4096 x 768": ((4096, 768), (1,), 1.0),
    "Odd width, 4096 x 767": ((4096, 767), (1,), 1.0),
    "Short rows, 100,000 x 31": ((100_000, 31), (1,), 1.0),
    "Very short rows, 400,000 x 8": ((400_000, 8), (1,), 1.0),
    "One set of 3,145,728": ((3_145_728,), (0,), 1.0),
    "Leading axis, 4096 x 768": ((4096, 768), (0,), 1.0),
    "Leading axis, 512 x 6144": ((512, 6144), (0,), 1.0),
    "Channels last, 1024 x 1024 x 3": ((1024, 1024, 3), (0, 1), 1.0),
    "Channels last, 16 x 56 x 56 x 64": ((16, 56, 56, 64), (0, 1, 2), 1.0),
    "Subnormal squares, 4096 x 768": ((4096, 768), (1,), 1e-20),
    "Subnormal values, 4096 x 768": ((4096, 768), (1,), 1e-40),
}
_MOST_VALUES = max(math.prod(shape) for shape, _, _ in CASES.values())


def _by_torch(x: np.ndarray, axes: tuple[int, ...]) -> torch.Tensor:
    """Standardize with layer norm if the last axis is summed, and else with batch norm."""
    tensor = torch.from_numpy(x).reshape(-1, x.shape[-1])
    if axes[-1] == x.ndim - 1:
        return torch.nn.functional.layer_norm(tensor, x.shape[-1:])
    return torch.nn.functional.batch_norm(tensor, None, None, training=True)


def _costs(precision: str) -> dict[tuple[str, str], float]:
    """Return the nanoseconds a value for each case, ours and in fp32 PyTorch's too.

    The layouts are views of one array, because where memory lies changes a time by up to a third.
    """
    noise = np.random.default_rng(0).standard_normal(_MOST_VALUES, np.float32)
    rivals = {}
    for name, (shape, axes, size) in CASES.items():
        # The subnormals of fp16 lie around 1e-6, and the roots of those around 1e-3.
        scale = size if precision == "fp32" else size**0.15
        values = noise if scale == 1 else noise * np.float32(scale)
        x = values[: math.prod(shape)].reshape(shape)
        settings = ns.Normalization(axes=axes, precision=precision)
        rivals[name, "ours"] = partial(ns.normalize, x, settings, backend="cpu")
        if precision == "fp32":
            rivals[name, "torch"] = partial(_by_torch, x, axes)
    return {key: 1e6 * ms / rivals[key].args[0].size for key, ms in race(rivals, 15).items()}


def _rows() -> Iterator[tuple[object, ...]]:
    wide = _costs("fp32")
    narrow = _costs("fp16")
    rows = next(iter(CASES)), "ours"
    for name in CASES:
        ours = name, "ours"
        in_fp32 = wide[ours], wide[ours] / wide[rows], wide[name, "torch"] / wide[ours]
        yield name, *in_fp32, narrow[ours], narrow[ours] / narrow[rows]


def main() -> None:
    ns.set_threads(1)
    torch.set_num_threads(1)
    table(
        "Layouts, on one thread",
        "Case | fp32, ns a value | Over rows | PyTorch / ours | fp16, ns a value | Over rows",
        _rows(),
    )

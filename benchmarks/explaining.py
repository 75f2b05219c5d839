"""`explain` on what PyTorch makes of 20,480 tokens of 768 features."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import normscope as ns
from benchmarks.measuring import peak_bytes, race, table


def _rows() -> Iterator[tuple[object, ...]]:
    rng = np.random.default_rng(0)
    for name, tokens, dtype, is_given in (
        ("fp32", 20_480, torch.float32, True),
        ("fp32, twice the tokens", 40_960, torch.float32, True),
        ("fp16, twice the tokens", 40_960, torch.float16, True),
        ("fp32, weight and bias estimated", 20_480, torch.float32, False),
    ):
        spreads = np.exp(rng.uniform(-5, 1, (tokens, 1)))
        arrays = rng.standard_normal((tokens, 768)) * spreads, *rng.uniform(0.5, 1.5, (2, 768))
        x, weight, bias = (torch.from_numpy(each).to(dtype) for each in arrays)
        y = functional.layer_norm(x, (768,), weight, bias)
        given = {"weight": weight, "bias": bias} if is_given else {}
        work = partial(ns.explain, x, y, **given)
        size = x.nbytes + y.nbytes
        best = work()[0].settings
        assert (best.operator, best.axes, best.eps) == ("standardize", (1,), 1e-5)
        yield name, size / 1e6, race({"": work}, 3, 1)[""] / 1000, peak_bytes(work) / size


def main() -> None:
    ns.set_threads(2)
    table("Explaining", "Layer norm | MB of x and y | Seconds | Peak allocation / inputs", _rows())

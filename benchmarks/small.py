"""Calls on a few thousand values, where checking and planning could outweigh the arithmetic."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import normscope as ns
from benchmarks.measuring import race, table

_CALLS = 300


def _one_liner(x: np.ndarray, axis: int, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    mean = x.mean(axis, keepdims=True)
    variance = x.var(axis, keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-5) * weight + bias


def _in_torch(axis: int, *arrays: np.ndarray) -> Callable[[], object]:
    x, weight, bias = map(torch.from_numpy, arrays)
    if axis == 1:
        return partial(functional.layer_norm, x, weight.shape, weight, bias)
    return partial(functional.batch_norm, x, None, None, weight, bias, True)


def _one_call(shape: tuple[int, int], axis: int) -> tuple[object, ...]:
    noise = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    x = noise(shape)
    weight, bias = noise((2, shape[1]))
    ours = partial(ns.normalize, x, ns.Normalization(axes=(axis,)), weight=weight, bias=bias)
    peers = {
        "numpy": partial(_one_liner, x, axis, weight, bias),
        "torch": _in_torch(axis, x, weight, bias),
    }
    for peer in peers.values():
        np.testing.assert_allclose(peer(), ours().output, atol=1e-4)
    own, by_numpy, by_torch = (
        1000 * ms for ms in race({"ours": ours, **peers}, 7, _CALLS).values()
    )
    work = f"{shape[0]} x {shape[1]}, axis {axis}"
    return work, own, by_numpy, by_torch, own / by_numpy, own / by_torch


def _diagnoses() -> list[float]:
    healthy = np.random.default_rng(0).standard_normal((10, 768), np.float32)
    failing = healthy.copy()
    failing[3, 7] = 1700
    diagnose = partial(ns.diagnose, settings=ns.Normalization(precision="fp16"))
    assert diagnose(failing).fix
    rivals = {"healthy": partial(diagnose, healthy), "failing": partial(diagnose, failing)}
    return [*race(rivals, 9, 15).values()]


def main() -> None:
    ns.set_threads(1)
    torch.set_num_threads(1)
    table(
        "One call in fp32 with weight and bias",
        "Tensor | µs | NumPy | PyTorch | Ours / NumPy | Ours / PyTorch",
        (_one_call(*each) for each in (((1, 768), 1), ((64, 32), 1), ((64, 32), 0))),
    )
    table("`diagnose` on 10 x 768 in fp16", "Healthy, ms | Failing, ms", [_diagnoses()])

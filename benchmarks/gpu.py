"""The CUDA back end beside a copy on the device, PyTorch and the CPU. It needs no Qt or Pillow."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import normscope as ns
from benchmarks.measuring import race, table


def _waited_for(work: Callable[[], object]) -> Callable[[], None]:
    import cupy

    def run() -> None:
        work()
        cupy.cuda.runtime.deviceSynchronize()

    return run


def _torch_layer_norm(*arrays: object) -> dict[str, Callable[[], object]]:
    try:
        import torch
    except ImportError:
        return {}
    if not torch.cuda.is_available():
        return {}
    x, weight, bias = map(torch.from_dlpack, arrays)
    return {"PyTorch": partial(torch.nn.functional.layer_norm, x, weight.shape, weight, bias)}


def _layer_norm(precision: str) -> tuple[object, ...]:
    import cupy

    rng = np.random.default_rng(0)
    settings = ns.Normalization(precision=precision)
    on_host = [rng.standard_normal(shape, np.float32) for shape in ((16384, 4096), 4096, 4096)]
    x, weight, bias = on_gpu = [*map(cupy.asarray, on_host)]
    ours = partial(ns.normalize, x, settings, weight=weight, bias=bias, backend="cuda")
    cpu = partial(
        ns.normalize, on_host[0], settings, weight=on_host[1], bias=on_host[2], backend="cpu"
    )
    np.testing.assert_array_equal(ours().output.get(), cpu().output)
    rivals = {"ours": ours, "copy": x.copy, "cpu": cpu}
    rivals |= _torch_layer_norm(*on_gpu) if precision == "fp32" else {}
    ms = race({name: _waited_for(work) for name, work in rivals.items()}, 5)
    own = ms["ours"]
    speed = 2 * x.nbytes / ms["ours"] / 1e6
    return precision, own, speed, own / ms["copy"], ms.get("PyTorch", "none"), ms["cpu"]


def _patchwork(side: int) -> np.ndarray:
    """Patches of colour with wavy borders and noise, which keep splits and merges busy."""
    rng = np.random.default_rng(0)
    y, x = np.indices((side, side))
    rows = (y + 9 * np.sin(x / 17)) // 41
    columns = (x + 9 * np.sin(y / 13)) // 29
    colors = rng.uniform(30, 225, (64, 64, 3))[rows.astype(int) % 64, columns.astype(int) % 64]
    return (colors + rng.normal(0, 6, colors.shape)).clip(0, 255).astype(np.uint8)


def _bass() -> Iterator[tuple[object, ...]]:
    for side in 512, 2048:
        runs = {on: partial(ns.segment, _patchwork(side), backend=on) for on in ("cuda", "cpu")}
        np.testing.assert_array_equal(runs["cuda"]().labels, runs["cpu"]().labels)
        yield f"{side} x {side}", *race(runs, 5).values()


def main() -> None:
    if not (cuda := ns.backends()["cuda"]):
        raise SystemExit(f"cuda is {cuda}")
    table(
        f"Layer norm of 16384 x 4096 on {cuda.detail}",
        "Precision | ms | GB/s | Ours / copy | PyTorch | CPU",
        map(_layer_norm, ("fp32", "fp16")),
    )
    table("BASS with the default priors, from host to host", "Image | ms | CPU", _bass())

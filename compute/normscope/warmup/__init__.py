"""Compiling the CPU kernels into the disk cache, in other processes.

Compiling holds the GIL for seconds and cannot be interrupted, so a window leaves it to two child
processes, which also halves the wait. No two compile the same kernel, because Numba's cache index
is not safe against that.
"""

import contextlib
import functools
import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from normscope.kernels import compiled_backend, cpu_backend, round_values
from normscope.kernels.kernel_folder import kernel_folder
from normscope.kernels.protocol import (
    STEPS,
    Curve,
    LazyOutput,
    Measure,
    Summation,
    Tolerance,
    Transform,
)
from normscope.normalization import small
from normscope.normalization.resolved_formats import stage_formats
from normscope.normalization.run import normalize
from normscope.normalization.settings import Normalization
from normscope.pictures.picture import mean_cells
from normscope.pictures.scales import Scale
from normscope.pictures.viewport import Viewport
from normscope.running.cancelling import check_cancelled
from normscope.superpixels.guides import border_net, pixel_net
from normscope.superpixels.guides.guide import Guide
from normscope.superpixels.guides.planes import ConvLayer
from normscope.superpixels.methods.run import segment
from normscope.superpixels.settings import Superpixels

_X = np.ones((8, 8), np.float32)
_PLAIN = stage_formats(Normalization(), "float32")
_EMULATED = stage_formats(replace(Normalization(), flush_to_zero=True), "float32")


def _sums() -> None:
    for formats in _PLAIN, _EMULATED:
        cpu_backend().total(_X, (1,), Summation(1, 4, formats))


def _small() -> None:
    normalize(_X, backend="cpu")
    normalize(_X, Normalization(axes=(0,)), backend="cpu")


def _welford() -> None:
    cpu_backend().welford(_X, (1,), Summation(1, 4, _PLAIN))


def _values() -> None:
    round_values(_X, _EMULATED.input)
    for formats in _PLAIN, _EMULATED:
        cpu_backend().transform(_X, Transform(formats))
    cpu_backend().compare(LazyOutput(_X, Transform(_EMULATED)), _X, (8, 1), None)


def _curves() -> None:
    cpu_backend().transform(_X, Transform(_EMULATED, curve=Curve.GELU))


def _explain() -> None:
    cpu_backend().agreement(_X, _X, Tolerance(_X, _X, _X, _X[0], _X[0], Measure(STEPS)))


def _pictures() -> None:
    cells = mean_cells(_X[..., None], Viewport.showing((8, 8), None, (8, 8), True))
    Scale(0, 1, np.zeros((256, 4))).paint(cells)


def _fused() -> None:
    x = np.ones((2, 2, small.MOST_VALUES), np.float32)
    normalize(x, backend="cpu")
    normalize(x.reshape(-1, 8), backend="cpu")
    normalize(x.reshape(-1, 8), Normalization(axes=(0,)), backend="cpu")
    normalize(x, Normalization(axes=(0, 2)), backend="cpu")
    normalize(x, Normalization(operator="running"), mean=0, var=1, backend="cpu")


def _products() -> None:
    cpu_backend().running_sums(_X[None], _X[None])


def _bass() -> None:
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3))
    for dtype in np.uint8, np.uint16:
        segment(noise.astype(dtype), backend="cpu")
    cpu_backend().pieces(noise[..., 0])


def _merge_in_all_ways(shape: tuple[int, ...]) -> None:
    image = np.zeros(shape, np.uint8)
    settings = Superpixels(method="merge", count=2, halving=True)
    for mask in None, np.indices(shape)[0] > 0:
        segment(image, settings, mask=mask, channel_axis=None)


def _merge() -> None:
    _merge_in_all_ways((18, 18))


def _guides() -> None:
    pixel, border = (
        tuple(
            ConvLayer(np.zeros(shape, np.float32), np.zeros(shape[0], np.float32))
            for shape in shapes
        )
        for shapes in (pixel_net.SHAPES, border_net.SHAPES)
    )
    guide = Guide(bands=1, is_bands=False, count=2, pixel=pixel, border=border)
    segment(np.zeros((9, 9), np.uint8), guide=guide)
    cpu_backend().weight_gradients(_X.reshape(1, -1), _X.reshape(1, -1), tuple(range(-4, 5)))


def _volumes() -> None:
    _merge_in_all_ways((12, 12, 12))


_GROUPS: dict[str, Callable[[], None]] = {
    "sums": _sums,
    "small": _small,
    "welford": _welford,
    "fused": _fused,
    "values": _values,
    "curves": _curves,
    "explain": _explain,
    "pictures": _pictures,
    "products": _products,
    "bass": _bass,
    "merge": _merge,
    "guides": _guides,
    "volumes": _volumes,
}
_SHARES = (
    ("sums", "small", "fused", "welford", "explain", "volumes"),
    ("pictures", "values", "bass", "merge", "guides", "curves", "products"),
)
ALL = tuple(_GROUPS)
POLL_SECONDS = 0.05


@contextlib.contextmanager
def gc_frozen() -> Iterator[None]:
    """Hide what is loaded here from the cycle collector, whose walk over it would stall a drag."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@functools.cache
def _load(group: str) -> None:
    with gc_frozen():
        _GROUPS[group]()


def _marker(group: str) -> Path:
    folder = kernel_folder()
    assert folder is not None
    return folder / f"{group}.ready"


class Warmup:
    """The compilers of the groups of kernels that are not in the cache yet."""

    def __init__(self) -> None:
        self._compilers: dict[str, subprocess.Popen[bytes]] | None = None

    def pending(self, groups: Iterable[str]) -> bool:
        """Return whether any of these is still being compiled. The first call starts the work."""
        if self._compilers is None:
            self._compilers = _start(tuple(groups))
        compilers = self._compilers
        running = (g for g in groups if g in compilers and compilers[g].poll() is None)
        return not all(_marker(group).exists() for group in running)

    def is_far_off(self, groups: Iterable[str]) -> bool:
        """Return whether these are still being compiled, or Numba itself is yet to be loaded."""
        return self.pending(groups) or not compiled_backend.cache_info().currsize

    def wait(self, groups: tuple[str, ...]) -> None:
        """Return once these are loaded. If a compiler has failed, they are compiled here."""
        while self.pending(groups):
            check_cancelled()
            time.sleep(POLL_SECONDS)
        for group in groups:
            _load(group)

    def stop(self) -> None:
        """End the compilers. What they have finished stays in the cache."""
        for compiler in (self._compilers or {}).values():
            compiler.kill()
            compiler.wait()


def _start(first: tuple[str, ...]) -> dict[str, subprocess.Popen[bytes]]:
    compilers: dict[str, subprocess.Popen[bytes]] = {}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for share in _SHARES if kernel_folder() else ():
        if missing := [group for group in share if not _marker(group).exists()]:
            missing.sort(key=lambda group: group not in first)
            command = [sys.executable, "-P", "-m", "normscope.warmup", *missing]
            compiler = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            if hasattr(os, "setpriority"):  # The window is at work meanwhile, and goes first.
                os.setpriority(os.PRIO_PROCESS, compiler.pid, 19)
            compilers |= dict.fromkeys(missing, compiler)
    return compilers


def compile_into_cache(groups: list[str]) -> None:
    """Compile these groups in this process or, if none is named, all groups in two others."""
    if not groups:
        Warmup().wait(ALL)
    for name in groups:
        _load(name)
        _marker(name).touch()

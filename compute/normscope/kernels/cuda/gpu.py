"""A real GPU, through CuPy."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import cupy
import numpy as np

from normscope.arrays.on_gpu import to_gpu
from normscope.errors import DeviceError
from normscope.formats import Array
from normscope.kernels.cuda.compiler import cached_code_for
from normscope.kernels.cuda.device import SOURCES, Argument, DeviceArray, kernels_in

P = ParamSpec("P")
T = TypeVar("T")


def _reporting(function: Callable[P, T]) -> Callable[P, T]:
    """Wrap a function so that CuPy's errors, and a full GPU, raise `DeviceError`."""

    @functools.wraps(function)
    def reported(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except (RuntimeError, MemoryError) as error:
            raise DeviceError(f"backend: the GPU failed: {error}") from error

    return reported


def _as_argument(value: Argument) -> Any:
    if isinstance(value, float):
        return np.float64(value)
    return np.int64(value or 0) if value is None or isinstance(value, int) else value


class Gpu:
    """A `Device` that is a real GPU: the one of this number, or CuPy's current one."""

    @_reporting
    def __init__(self, number: int | None = None) -> None:
        self._device = cupy.cuda.Device(number)
        self.name = cupy.cuda.runtime.getDeviceProperties(self._device.id)["name"].decode()
        self._device.synchronize()  # Makes the context in which the modules are loaded.
        self._kernels: dict[str, Any] = {}
        for file, path in SOURCES.items():
            module = cupy.cuda.Module()
            with self._device:
                module.load(cached_code_for(path, int(self._device.compute_capability)))
                for name in kernels_in(path.read_text("utf-8")):
                    self._kernels[f"{file}.{name}"] = module.get_function(name)

    @_reporting
    def empty(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        with self._device:
            return cupy.empty(shape, dtype)

    @_reporting
    def upload(self, array: Array | DeviceArray) -> DeviceArray:
        with self._device:
            return to_gpu(array)

    @_reporting
    def overwrite(self, target: DeviceArray, array: Array) -> None:
        with self._device:
            target.set(np.ascontiguousarray(array))

    @_reporting
    def download(self, array: DeviceArray) -> Array:
        return array.get()

    def address(self, array: DeviceArray) -> int:
        return int(array.data.ptr)

    @_reporting
    def launch(self, kernel: str, blocks: int, threads: int, *arguments: Argument) -> None:
        with self._device:
            self._kernels[kernel]((blocks,), (threads,), tuple(map(_as_argument, arguments)))

    @_reporting
    def record(self, launches: Callable[[], None]) -> Callable[[], None]:
        with self._device, cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                launches()
            finally:
                graph = stream.end_capture()

        def replay() -> None:
            with self._device:
                graph.launch()

        return _reporting(replay)

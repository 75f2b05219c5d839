"""The places where kernels run. Importing a back end is slow, so it waits for the first use."""

import contextlib
import ctypes
import functools
import importlib.util
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays.on_gpu import HOW_TO_INSTALL, wanted_gpu
from normscope.errors import DeviceError, SettingsError
from normscope.formats import FP32, FP64, Array, Format
from normscope.kernels.protocol import Backend, HostBackend
from normscope.kernels.threads import describe_threads
from normscope.running.quiet import ignoring_warnings

BackendName = Literal["auto", "cpu", "cuda"]
NAMES: tuple[BackendName, ...] = get_args(BackendName)
T = TypeVar("T")
_probing = threading.Lock()
_stand_in: ContextVar[HostBackend | None] = ContextVar("stand_in", default=None)


@dataclass(frozen=True)
class Availability:
    """Whether a back end can run here. An instance is true if it can.

    Attributes:
        available: Whether it can run.
        detail: The hardware that it runs on, or why it cannot run.
    """

    available: bool
    detail: str

    def __bool__(self) -> bool:
        return self.available

    def __str__(self) -> str:
        return f"{'available' if self.available else 'unavailable'}: {self.detail}"


def backends() -> dict[str, Availability]:
    """Return, for "cpu" and "cuda", whether that back end can run here, and why not.

    Example:
        >>> ns.backends()["cpu"].available
        True
    """
    cuda = _cuda()
    return {
        "cpu": Availability(True, describe_threads()),
        "cuda": Availability(False, cuda)
        if isinstance(cuda, str)
        else Availability(True, cuda.hardware),
    }


def cpu_backend() -> HostBackend:
    """Return the CPU back end, or what stands in for it."""
    return _stand_in.get() or compiled_backend()


@functools.cache
def compiled_backend() -> HostBackend:
    """Return the CPU back end with its kernels."""
    from normscope.kernels.cpu import CpuBackend

    return CpuBackend()


@contextlib.contextmanager
def standing_in(backend: HostBackend) -> Iterator[None]:
    """Let `backend` do the work of the CPU and of "auto", within this block and on this thread."""
    token = _stand_in.set(backend)
    try:
        yield
    finally:
        _stand_in.reset(token)


@np.errstate(over="ignore")
def round_values(values: ArrayLike, number_format: Format) -> Array:
    """Round as `number_format.round` does, at the speed of a kernel. The result may be `values`."""
    if number_format is FP32 or number_format is FP64:
        return np.asarray(np.asarray(values, number_format.dtype), np.float64)
    return cpu_backend().round_values(np.asarray(values), number_format)


def _cuda() -> Backend | str:
    with _probing:  # Two threads must not each set the GPU up.
        return _cuda_or_why_not(wanted_gpu())


@functools.cache
def _cuda_or_why_not(number: int | None) -> Backend | str:
    if importlib.util.find_spec("cupy") and not _has_driver():
        return "it needs an NVIDIA GPU, and no driver for one is installed"
    try:
        with ignoring_warnings():
            from normscope.kernels.cuda.gpu import Gpu
    except ImportError as error:
        cause = (
            "is not installed"
            if error.name == "cupy"
            else f"cannot be loaded ({_first_line(error)})"
        )
        return f"CuPy {cause}; {HOW_TO_INSTALL}"
    from normscope.kernels.cuda import CudaBackend

    try:
        return CudaBackend(Gpu(number))
    except DeviceError as error:
        cause = _first_line(error.__cause__ or error)
        if "nvrtc" in cause.lower():
            return f"CUDA's compiler does not work ({cause}); {HOW_TO_INSTALL}"
        return f"it needs an NVIDIA GPU with a driver as new as CuPy's CUDA ({cause})"


@functools.cache
def _has_driver() -> bool:
    """Return whether NVIDIA's driver is there, which is far quicker to learn than to load CuPy."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _first_line(error: BaseException) -> str:
    return next(
        (line for line in str(error).splitlines() if line.strip("= ")), type(error).__name__
    )


def choose(name: str, suits_gpu: bool = False) -> Backend:
    """Return the back end of this name. "auto" is the GPU if the work suits it and there is one."""
    if name not in NAMES:
        raise SettingsError(f"backend: {name!r} is not one of {', '.join(NAMES)}")
    if name == "cuda" or (name == "auto" and suits_gpu and not _stand_in.get()):
        if not isinstance(cuda := _cuda(), str):
            return cuda
        if name == "cuda":
            raise SettingsError(f"backend: cuda cannot run here: {cuda}")
    return cpu_backend()


@dataclass(frozen=True)
class Fallback:
    """A sign that the GPU has failed under "auto", and that the work starts again on the CPU."""

    error: DeviceError


def falling_back(name: str, work: Callable[[str], Iterable[T]]) -> Iterator[T | Fallback]:
    """Yield what `work` yields for this back end.

    If the GPU fails under "auto", redo it on the CPU.
    """
    try:
        yield from work(name)
    except DeviceError as error:
        if name != "auto":
            raise
        yield Fallback(error)
        yield from work("cpu")


def run_on(name: str, suits_gpu: bool, work: Callable[[Backend], T]) -> T:
    """Do some work in one step. A fallback to the CPU gives a warning."""
    results = falling_back(name, lambda name: [work(choose(name, suits_gpu))])
    while isinstance(result := next(results), Fallback):
        warnings.warn(f"{result.error}; using the CPU", RuntimeWarning, stacklevel=2)
    return result

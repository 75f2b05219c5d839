"""Arrays that callers keep on a GPU: CuPy's, PyTorch's and any other that speaks CUDA."""

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from normscope.errors import DeviceError, InputError

HOW_TO_INSTALL = (
    'install it with pip install ".[cuda]" in a clone of normscope, or ".[cuda13]" for CUDA 13'
)
_DLPACK_CUDA = 2, 13
_gpu: ContextVar[int | None] = ContextVar("gpu", default=None)


def is_on_gpu(array: Any) -> bool:
    """Return whether this is an array in CUDA memory that can be worked on there.

    Without CuPy, a PyTorch tensor counts as being on the host, since it can copy itself there.
    """
    if array is None or isinstance(array, np.ndarray):
        return False
    if hasattr(array, "__dlpack_device__"):
        is_in_cuda = array.__dlpack_device__()[0] in _DLPACK_CUDA
        return is_in_cuda and (not hasattr(array, "cpu") or _has_cupy())
    return hasattr(array, "__cuda_array_interface__")


def _has_cupy() -> bool:
    try:
        _cupy()
    except InputError:
        return False
    return True


@contextlib.contextmanager
def reporting_a_full_gpu() -> Iterator[None]:
    """Turn CuPy's and PyTorch's errors for a GPU without free memory into a `DeviceError`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if type(error).__name__ != "OutOfMemoryError":
            raise
        raise DeviceError(
            f"backend: the GPU is out of memory ({error}); free some, or pass a NumPy array"
        ) from error


def _cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise InputError(f"an array on the GPU needs CuPy; {HOW_TO_INSTALL}") from None
    return cupy


@reporting_a_full_gpu()
def as_cupy(array: Any) -> Any:
    """Return a CuPy array that shares this array's memory."""
    cupy = _cupy()
    if isinstance(array, cupy.ndarray):
        return array
    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)


@contextlib.contextmanager
def on_gpu_of(array: Any) -> Iterator[None]:
    """Send the GPU work within this block to the GPU that holds the array, if one does."""
    if not is_on_gpu(array):
        yield
        return
    speaks_dlpack = hasattr(array, "__dlpack_device__")
    number = array.__dlpack_device__()[1] if speaks_dlpack else as_cupy(array).device.id
    token = _gpu.set(number)
    try:
        with reporting_a_full_gpu(), _cupy().cuda.Device(number):
            yield
    finally:
        _gpu.reset(token)


def wanted_gpu() -> int | None:
    """Return the number of the GPU that `on_gpu_of` chose, or None for CuPy's current one."""
    return _gpu.get()


@reporting_a_full_gpu()
def to_host(array: Any) -> Any:
    """Return a NumPy copy of an array on a GPU. Anything else is returned as it is."""
    return as_cupy(array).get() if is_on_gpu(array) else array


def to_gpu(array: Any) -> Any:
    """Return a row-major CuPy array on the current GPU; the array itself, if it is one.

    From the host, `cupy.asarray` would go through pinned memory, which its pool never gives back.
    """
    cupy = _cupy()
    if not isinstance(array, np.ndarray):
        return cupy.asarray(array, order="C")
    target = cupy.empty(array.shape, array.dtype)
    target.set(array)
    return target


def like(array: Any, original: Any) -> Any:
    """Return an array on the device, and in the library, of the caller's `original`."""
    if array is None or not is_on_gpu(original):
        return array
    library = sys.modules[type(original).__module__.partition(".")[0]]
    with on_gpu_of(original):
        array = to_gpu(array)
        is_cupy = library is _cupy() or not hasattr(library, "from_dlpack")
        return array if is_cupy else library.from_dlpack(array)

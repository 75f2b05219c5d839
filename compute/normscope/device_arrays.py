"""Arrays that callers keep on a GPU: CuPy's, PyTorch's and any other that speaks CUDA."""

import sys
from typing import Any

import numpy as np

from normscope.errors import InputError

_DLPACK_CUDA = 2, 13


def is_on_gpu(array: Any) -> bool:
    """Whether this is an array in CUDA memory."""
    if array is None or isinstance(array, np.ndarray):
        return False
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(array, "__cuda_array_interface__")


def as_cupy(array: Any) -> Any:
    """The same memory as a CuPy array."""
    try:
        import cupy
    except ImportError:
        raise InputError('an array on the GPU needs CuPy; pip install ".[cuda]"') from None
    if isinstance(array, cupy.ndarray):
        return array
    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)


def to_host(array: Any) -> Any:
    """A NumPy copy of an array on a GPU. Anything else is returned as it is."""
    return as_cupy(array).get() if is_on_gpu(array) else array


def like(array: Any, original: Any) -> Any:
    """An array, from the host or from a GPU, in the place and the library of the caller's own."""
    if array is None or not is_on_gpu(original):
        return array
    import cupy

    library = sys.modules[type(original).__module__.partition(".")[0]]
    array = cupy.asarray(array)
    return (
        array
        if library is cupy or not hasattr(library, "from_dlpack")
        else library.from_dlpack(array)
    )

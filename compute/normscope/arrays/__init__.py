"""Checks on the arrays that callers hand in."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays.on_gpu import as_cupy, is_on_gpu, reporting_a_full_gpu, to_host
from normscope.errors import DeviceError, InputError
from normscope.formats import Array


def real_array(values: ArrayLike, name: str, *, may_stay_on_gpu: bool = False) -> Array:
    """Return `values` as an array of at least one real number, without copying it."""
    if type(values) is not np.ndarray and _has_masked_values(values):
        raise InputError(
            f"{name} has masked values, which would be counted like the others; "
            "fill them with .filled(np.nan), or take them out"
        )
    try:
        values = _from_torch(values, may_stay_on_gpu) if is_torch(values) else values
        stays = may_stay_on_gpu and is_on_gpu(values)
        array = as_cupy(values) if stays else np.asarray(to_host(values))
    except DeviceError:
        raise
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error
    if array.dtype.kind == "c":
        raise InputError(f"{name} is complex; take its real part or its magnitude first")
    if array.dtype.kind != "f" and not np.can_cast(array.dtype, np.float64):
        raise InputError(f"{name} holds {array.dtype} values, not numbers")
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}")
    return array


def is_torch(values: object) -> bool:
    """Return whether this is a PyTorch tensor, without importing PyTorch."""
    return isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))


def torch_dtype_name(tensor: Any) -> str:
    """Return the name that NumPy or ml_dtypes has for a tensor's type."""
    return str(tensor.dtype).removeprefix("torch.")


@reporting_a_full_gpu()
def _from_torch(tensor: Any, may_stay_on_gpu: bool) -> Any:
    """Return a tensor without its gradient, in a type that NumPy or CuPy can take over."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    tensor = tensor if may_stay_on_gpu and is_on_gpu(tensor) else tensor.cpu()
    if hasattr(np, name := torch_dtype_name(tensor)) or not tensor.is_floating_point():
        return tensor
    if tensor.is_cuda:
        return tensor.float()
    import ml_dtypes

    bits = getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}")
    return tensor.view(bits).numpy().view(getattr(ml_dtypes, name))


def _has_masked_values(values: object) -> bool:
    if "numpy.ma" not in sys.modules:
        return False
    parts = values if isinstance(values, list | tuple) else [values]
    return any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts)


def label_array(labels: ArrayLike, shape: tuple[int, ...], rank: int = 2) -> Array:
    """Return `labels` as integers, one for each pixel of an image of this shape.

    With a `rank` of 3 the shape is that of a volume.
    """
    array = real_array(labels, "labels")
    if array.dtype.kind not in "iub":
        raise InputError(f"labels must be integers, not {array.dtype}")
    if len(shape) not in (rank, rank + 1):
        axes = "H x W" if rank == 2 else "D x H x W"
        raise InputError(f"labels need a tensor that is {axes} or {axes} x C, not {shape}")
    if array.shape != shape[:rank]:
        raise InputError(f"labels have shape {array.shape}, but the image is {shape[:rank]}")
    return array


def as_floats(array: Array) -> Array:
    """Return an array as float32 where that is exact, else as float64; row-major and aligned."""
    if not is_on_gpu(array) and array.dtype == np.float32 and array.flags.carray:
        return array
    dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    if is_on_gpu(array):
        with reporting_a_full_gpu():
            return array.astype(dtype, "C", copy=False)
    return np.require(array, dtype, ["C", "A"])


def shifted(values: Array, gain: float, offset: float) -> Array:
    """Return `values * gain + offset` in float64, so that only the input stage rounds it."""
    if (gain, offset) == (1, 0):
        return as_floats(values)
    with np.errstate(all="ignore"):
        return np.asarray(values, np.float64, order="C") * gain + offset


def broadcasts(shape: tuple[int, ...], against: tuple[int, ...]) -> bool:
    """Return whether one shape can be stretched to another."""
    pairs = zip(reversed(shape), reversed(against), strict=False)
    return len(shape) <= len(against) and all(length in (1, other) for length, other in pairs)


def describe_shape(shape: tuple[int, ...]) -> str:
    """Return a shape as people write it."""
    return " x ".join(map(str, shape)) or "scalar"

"""Several weight tensors normalized as one, as PetaVision does for a group of connections."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays import describe_shape, real_array
from normscope.errors import InputError
from normscope.formats import Array
from normscope.normalization.problem import Normalized
from normscope.normalization.run import normalize
from normscope.normalization.settings import Normalization


def normalize_together(
    tensors: Mapping[str, ArrayLike], settings: Normalization, *, backend: str = "auto"
) -> dict[str, Normalized]:
    """Join named tensors along their last axis, normalize them, and split the output again.

    Args:
        tensors: Weights by name, each arbor x patch x weight. Only the last length may differ.
        settings: What to compute on the joined tensor.
        backend: "auto", "cpu" or "cuda".

    Returns:
        For each name, its part of the output, with the moments of the whole group.

    Raises:
        InputError: An array is empty, not real, or does not fit the tensor.
        SettingsError: A setting does not fit the tensor, or the back end cannot run here.

    Example:
        >>> group = {"a": [[[3.0]]], "b": [[[4.0]]]}
        >>> ns.normalize_together(group, ns.Normalization(operator="l2", eps=0))["a"].output
        array([[[0.6]]], dtype=float32)
    """
    result = normalize(join(tensors), settings, backend=backend)
    ends = np.cumsum([np.shape(tensor)[-1] for tensor in tensors.values()])
    outputs = np.split(result.output, ends[:-1], axis=-1)
    return {name: replace(result, output=y) for name, y in zip(tensors, outputs, strict=True)}


def join(tensors: Mapping[str, ArrayLike]) -> Array:
    """Return the connections of a group as one tensor."""
    arrays = {name: real_array(tensor, name) for name, tensor in tensors.items()}
    if not arrays:
        raise InputError("a group needs at least one tensor")
    first_name, first = next(iter(arrays.items()))
    for name, array in arrays.items():
        if array.ndim != 3:
            raise InputError(
                f"{name} must be arbor x patch x weight, not {describe_shape(array.shape)}"
            )
        for axis, counted in enumerate(("arbors", "patches")):
            if array.shape[axis] != first.shape[axis]:
                raise InputError(
                    f"{first_name} has {first.shape[axis]} {counted} and {name} has "
                    f"{array.shape[axis]}, so they cannot be normalized together"
                )
    return np.concatenate(list(arrays.values()), axis=-1)

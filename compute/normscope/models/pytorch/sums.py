"""The running sums in PyTorch's operators."""

from typing import Any

import numpy as np
import torch

from normscope.formats import Array
from normscope.models.pytorch.operators import OperatorArguments, by_name, is_real, name_of
from normscope.models.sums import products, windows
from normscope.models.sums.products import RunningSums

_PRODUCTS = "mm", "bmm", "mv", "dot", "vdot"
_PRODUCTS_WITH_BIAS = "addmm", "addmv"
_POOLS = "avg_pool2d", "avg_pool3d"
_ADAPTIVE_POOLS = "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"
_WITH_SHORT_FORM = "mm", "bmm", "mv", "dot", "addmm", "mean", "sum", _POOLS[0], _ADAPTIVE_POOLS[0]
_GLOBAL_POOLS = [-1, -2], [-1, -2, -3]
"""An adaptive pool to one value arrives as a mean over these axes, in this order."""


def running_sums(op: Any, arguments: OperatorArguments, result: Any) -> RunningSums | None:
    """Return the sums that a device adds up in order to get this result; None if there are none."""
    name = name_of(op)
    args = arguments[0]
    if op._schema.is_mutable or not (is_real(result) and args and is_real(args[0])):
        return None
    if name in _PRODUCTS and is_real(args[1]):
        return products.of_product(_array(args[0]), _array(args[1]))
    if name in _PRODUCTS_WITH_BIAS and is_real(args[1]) and is_real(args[2]):
        return _of_product_with_bias(by_name(op, arguments), *map(_array, args[:3]))
    if name in ("sum", "mean"):
        return _of_reduction(by_name(op, arguments), name == "mean")
    if name == "convolution":
        return _of_convolution(by_name(op, arguments), result)
    if name in _POOLS:
        return _of_pool(op, by_name(op, arguments), result, rank=int(name[-2]))
    if name in _ADAPTIVE_POOLS:
        rank = int(name[-2])
        return windows.of_adaptive_pool(_planes(args[0], rank), result.shape[-rank:])
    return None


def can_split(op: Any, arguments: OperatorArguments) -> bool:
    """Return whether a fix has a form with short running sums for the call behind an operator."""
    if name_of(op) == "convolution":
        given = by_name(op, arguments)
        return given["weight"].shape[1] > 1 and not given["transposed"]
    return name_of(op) in _WITH_SHORT_FORM


def reduced_axes(given: dict[str, Any]) -> list[int]:
    """Return the axes of a sum or a mean, counted from the start."""
    rank = given["self"].ndim
    return [axis % rank for axis in given.get("dim") or range(rank)] if rank else []


def _array(x: torch.Tensor) -> Array:
    return np.asarray(x.numpy(force=True), np.float32)


def _planes(x: torch.Tensor, rank: int) -> Array:
    return _array(x).reshape(-1, 1, *x.shape[-rank:])


def _of_product_with_bias(given: dict[str, Any], bias: Array, a: Array, b: Array) -> RunningSums:
    alpha = given.get("alpha", 1)
    beta = given.get("beta", 1)
    return products.of_product(a, b, lambda sums: alpha * sums + (beta * bias if beta else 0))


def _of_reduction(given: dict[str, Any], is_mean: bool) -> RunningSums | None:
    x = given["self"]
    axes = reduced_axes(given)
    if is_mean and given.get("keepdim") and given.get("dim") in _GLOBAL_POOLS:
        return products.of_reduction(_array(x), tuple(axes), is_mean, "pool")
    if x.ndim - 1 in axes or not axes:
        return None
    return products.of_reduction(_array(x), tuple(axes), is_mean)


def _of_convolution(given: dict[str, Any], result: torch.Tensor) -> RunningSums:
    x = _array(given["input"])
    weight = _array(given["weight"])
    bias = _array(given["bias"]) if is_real(given["bias"]) else None
    steps = (_per_axis(given[name], x.ndim - 2) for name in ("stride", "padding", "dilation"))
    places = windows.Windows(result.shape[2:], *steps)
    if given["transposed"]:
        return windows.of_transposed_convolution(x, weight, bias, places, given["groups"])
    return windows.of_convolution(x, weight, bias, places)


def _of_pool(op: Any, given: dict[str, Any], result: torch.Tensor, rank: int) -> RunningSums:
    x, *options = given.values()
    kernel = _per_axis(given["kernel_size"], rank)
    strides = _per_axis(given.get("stride") or kernel, rank)
    padding = _per_axis(given.get("padding", 0), rank)
    of_ones = op(x.new_ones(1, 1, *x.shape[-rank:]), *options)
    places = windows.Windows(result.shape[-rank:], strides, padding, [1] * rank)
    return windows.of_pool(_planes(x, rank), kernel, places, _array(of_ones))


def _per_axis(numbers: Any, rank: int) -> list[int]:
    return list(np.broadcast_to(numbers, rank).tolist())

"""The formulas of ONNX's fused operators that have no function body, or not in every opset."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto

from normscope.models.onnx.graph import attributes
from normscope.models.onnx.recurrent import recurrent_formula
from normscope.models.onnx.stepwise import stepwise

_SOFTMAX_ALONG_ONE_AXIS = 13


def formula_of(node: NodeProto, opset: int) -> Callable[..., tuple[Any, ...]] | None:
    """Return the function from a node's operands to its outputs; None if there is none here."""
    if node.domain:
        return None
    if node.op_type not in _FORMULAS:
        return recurrent_formula(node)
    given = attributes(node)
    if given.get("training_mode") or (node.op_type == "BatchNormalization" and node.output[1:]):
        return None
    if "Softmax" in node.op_type and opset < _SOFTMAX_ALONG_ONE_AXIS:
        given = {"axis": 1, **given, "flattens": True}
    formula = _FORMULAS[node.op_type]
    return lambda *operands: (formula(given, *operands),)


def _mean(x: Any, axes: tuple[int, ...]) -> Any:
    total = x.sum(axes, keepdims=True)
    return total / math.prod(x.shape[axis] for axis in axes)


def _summed(given: dict[str, Any], terms: Any, axes: Any = None) -> Any:
    listed = tuple(map(int, given.get("axes", ()) if axes is None else axes))
    if not listed and given.get("noop_with_empty_axes"):
        return terms
    return terms.sum(listed or None, keepdims=bool(given.get("keepdims", 1)))


def _softmax(given: dict[str, Any], x: Any, is_log: bool) -> Any:
    axis = given.get("axis", -1) % x.ndim
    axes = tuple(range(axis, x.ndim)) if given.get("flattens") else (axis,)
    shifted = x - x.max(axes, keepdims=True, initial=-np.inf)
    powers = np.exp(shifted)
    total = powers.sum(axes, keepdims=True)
    return shifted - np.log(total) if is_log else powers / total


def _per_channel(vector: Any, x: Any) -> Any:
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def _instance_norm(given: dict[str, Any], x: Any, weight: Any, bias: Any) -> Any:
    axes = tuple(range(2, x.ndim))
    centred = x - _mean(x, axes)
    deviation = np.sqrt(_mean(centred * centred, axes) + given.get("epsilon", 1e-5))
    return centred / deviation * _per_channel(weight, x) + _per_channel(bias, x)


def _batch_norm(given: dict[str, Any], x: Any, *vectors: Any) -> Any:
    weight, bias, mean, variance = (_per_channel(each, x) for each in vectors)
    return (x - mean) / np.sqrt(variance + given.get("epsilon", 1e-5)) * weight + bias


def _lp_norm(given: dict[str, Any], x: Any) -> Any:
    axis = given.get("axis", -1)
    if given.get("p", 2) == 1:
        length = np.abs(x).sum(axis, keepdims=True)
    else:
        length = np.sqrt((x * x).sum(axis, keepdims=True))
    return np.where(np.asarray(length) == 0, 0, x / length)


def _local_response_norm(given: dict[str, Any], x: Any) -> Any:
    size = given["size"]
    widths = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x * x, widths), size, axis=1)
    total = stepwise(windows, x.hooks).sum(-1)
    base = given.get("bias", 1.0) + given.get("alpha", 1e-4) / size * total
    return x / np.power(base, given.get("beta", 0.75))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "Softmax": partial(_softmax, is_log=False),
    "LogSoftmax": partial(_softmax, is_log=True),
    "Softplus": lambda _, x: np.log(1 + np.exp(x)),
    "ReduceSumSquare": lambda given, x, axes=None: _summed(given, x * x, axes),
    "ReduceL2": lambda given, x, axes=None: np.sqrt(_summed(given, x * x, axes)),
    "ReduceLogSum": lambda given, x, axes=None: np.log(_summed(given, x, axes)),
    "ReduceLogSumExp": lambda given, x, axes=None: np.log(_summed(given, np.exp(x), axes)),
    "InstanceNormalization": _instance_norm,
    "BatchNormalization": _batch_norm,
    "LpNormalization": _lp_norm,
    "LRN": _local_response_norm,
}

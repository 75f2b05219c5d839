"""Running a PyTorch model narrow: rounded in fp32, or really converted."""

from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch.utils._pytree import tree_map, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from normscope.models.facts.operations import Device, Keys, Operation
from normscope.models.pytorch.watching import (
    Arguments,
    OperationMode,
    is_random,
    is_real,
    large_numbers,
    name_of,
    reals_in,
)

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_HEAVY = "mm", "addmm", "bmm", "baddbmm", "convolution", "_scaled_dot_product", "_grouped_mm"
"""Most CPUs run these many times faster in fp32, which is what they are inside anyway."""
_LOOKUPS = "embedding", "index", "index_select", "gather"
"""Rounding what these pick gives the same as rounding the whole table first."""
_FP32_LARGEST = torch.finfo(torch.float32).max


class Rounding:
    """The arithmetic of a device, carried in fp32. Each weight is rounded only once."""

    def __init__(self, device: Device, weights: Iterable[torch.Tensor]) -> None:
        self._narrow, self._flushes = device.format, device.flushes
        self._weights = WeakIdKeyDictionary({each.untyped_storage(): None for each in weights})

    def rounded(self, x: Any) -> Any:
        if not is_real(x):
            return x
        if (storage := x.untyped_storage()) not in self._weights:
            return self._round(x)
        if self._weights[storage] is None:
            self._weights[storage] = self._round(x.new_empty(0).set_(storage))
        return self._weights[storage].as_strided(x.shape, x.stride(), x.storage_offset())

    def run(self, op: Any, arguments: Arguments, is_strict: bool) -> Any:
        """Return an operation's result, rounded. The operands must be rounded already."""
        (args, kwargs), name = arguments, name_of(op)
        if is_strict and name == "native_layer_norm":
            return self._layer_norm(*args)
        result = op(*args, **kwargs)
        if is_strict and name == "mean" and is_real(result):
            return self._with_rounded_sum(result, args[0].numel() // result.numel())
        return tree_map(self.rounded, result)

    def _round(self, x: torch.Tensor) -> torch.Tensor:
        x = x.to(DTYPES[self._narrow.name]).to(x.dtype)
        return flushed(x, self._narrow.smallest_normal) if self._flushes else x

    def _with_rounded_sum(self, mean: torch.Tensor, count: int) -> torch.Tensor:
        return self._round(self._round(mean * count) / count)

    def _layer_norm(self, x: Any, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
        """Compute, step by step, a bare call that belongs to no recognised layer."""
        axes, count, r = list(range(-len(shape), 0)), torch.Size(shape).numel(), self._round
        mean = self._with_rounded_sum(x.mean(axes, True), count)
        centred = r(x - mean)
        variance = self._with_rounded_sum(r(centred * centred).mean(axes, True), count)
        scale = r(r(variance + r(x.new_tensor(eps))).rsqrt())
        y = r(centred * scale) if weight is None else r(r(centred * scale) * weight)
        return y if bias is None else r(y + bias), mean, scale


def flushed(x: torch.Tensor, smallest_normal: float) -> torch.Tensor:
    """Return a tensor of narrow values with its subnormals turned into zero."""
    return torch.nn.functional.hardshrink(x.float(), smallest_normal * (1 - 2.0**-16)).to(x.dtype)


class RoundingMode(OperationMode):
    """Rounds all operations but the `wide` ones and, on a strict device, the recognised layers."""

    def __init__(self, rounding: Rounding, device: Device, wide: Keys) -> None:
        super().__init__()
        self._rounding, self._device, self._wide = rounding, device, wide
        self._already_rounded = WeakIdKeyDictionary()

    def compute(self, operation: Operation, op: Any, arguments: Arguments) -> Any:
        is_strict = self._device.target == "strict"
        if operation.key in self._wide or (is_strict and self.layer is not None):
            return self._unrounded(op, arguments)
        if not is_strict:
            arguments = tree_map_only(float, self._as_converted, arguments)
        if op._schema.is_mutable:
            target, *others = arguments[0]
            return self._unrounded(op, ((target, *tree_map(self._operand, others)), arguments[1]))
        if operation.name not in _LOOKUPS:
            arguments = tree_map(self._operand, arguments)
        result = self._rounding.run(op, arguments, is_strict)
        self._already_rounded.update({each.untyped_storage(): True for each in reals_in(result)})
        return result

    def _unrounded(self, op: Any, arguments: Arguments) -> Any:
        """Run an operation as it is. What is written in place is rounded when it is read."""
        result = self.move(op, arguments)
        for each in reals_in(result):
            self._already_rounded.pop(each.untyped_storage(), None)
        return result

    def _operand(self, x: Any) -> Any:
        is_done = is_real(x) and x.untyped_storage() in self._already_rounded
        return x if is_done else self._rounding.rounded(x)

    def _as_converted(self, number: float) -> float:
        """A converted model that asks for its type's limit gets that of the narrow format."""
        is_limit = abs(number) == _FP32_LARGEST
        return number / _FP32_LARGEST * self._device.format.largest if is_limit else number


class ConvertedMode(OperationMode):
    """Runs a model that is stored narrow, and notes what it does in fp32 of its own accord."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        self._device, self._dtype = device, DTYPES[device.format.name]
        self.own_wide: set[Hashable] = set()
        self.last_begun: list[Operation] = []

    def compute(self, operation: Operation, op: Any, arguments: Arguments) -> Any:
        operation.constants = large_numbers(arguments, operation.place, self._device.format.largest)
        self.last_begun[:] = [operation]
        operands = reals_in(arguments)
        is_narrow = bool(operands) and all(each.dtype == self._dtype for each in operands)
        wants_fp32 = operation.name.startswith(_HEAVY) or is_random(op)
        if is_narrow and wants_fp32 and not op._schema.is_mutable:
            result = self._through_fp32(op, arguments)
        else:
            try:
                result = self.move(op, arguments)
            except NotImplementedError:  # A GPU has narrow kernels that the CPU lacks.
                result = self._through_fp32(op, arguments)
        if not any(each.dtype == self._dtype for each in reals_in(result) or operands):
            self.own_wide.add(operation.key)
        return result if op._schema.is_mutable else tree_map(self._flushed, result)

    def _through_fp32(self, op: Any, arguments: Arguments) -> Any:
        wide = tree_map(lambda x: self._flushed(x).float() if is_real(x) else x, arguments)
        return tree_map(lambda x: x.to(self._dtype) if is_real(x) else x, self.move(op, wide))

    def _flushed(self, x: Any) -> Any:
        is_due = self._device.flushes and is_real(x) and x.dtype == self._dtype
        return flushed(x, self._device.format.smallest_normal) if is_due else x

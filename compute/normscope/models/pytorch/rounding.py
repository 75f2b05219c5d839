"""Running a PyTorch model in fp32, with each operand and result rounded as a device would."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_map, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from normscope.models.facts.nesting import parts_of
from normscope.models.facts.operations import Exemptions, NarrowDevice, Operation
from normscope.models.pytorch.operators import (
    DTYPES,
    OperatorArguments,
    fills_storage,
    is_real,
    name_of,
    reals_in,
    with_numbers,
    written_to,
)
from normscope.models.pytorch.sums import running_sums
from normscope.models.pytorch.watching import OperationMode
from normscope.models.pytorch.written_out import in_steps

_LOOKUPS = "embedding", "index", "index_select", "gather"
"""Rounding what these pick gives the same as rounding the whole table first."""
_FP32_LARGEST = torch.finfo(torch.float32).max


class TensorRounding:
    """The arithmetic of a device, carried in fp32. Each of some weights is rounded only once."""

    def __init__(self, device: NarrowDevice, weights: Iterable[torch.Tensor]) -> None:
        self._device = device
        self._weights = WeakIdKeyDictionary({each.untyped_storage(): None for each in weights})

    def rounded(self, x: Any) -> Any:
        if not is_real(x):
            return x
        if (storage := x.untyped_storage()) not in self._weights:
            return self._round(x)
        if self._weights[storage] is None:
            self._weights[storage] = self._round(x.new_empty(0).set_(storage))
        return self._weights[storage].as_strided(x.shape, x.stride(), x.storage_offset())

    def run(self, op: Any, arguments: OperatorArguments, device: NarrowDevice) -> Any:
        """Return an operation's result, rounded. The operands must be rounded already."""
        if device.target == "strict":
            return in_steps(op, arguments, partial(self._strict_step, device))
        return self._rounded_result(op, tree_map_only(float, self._as_converted, arguments))

    def _strict_step(self, device: NarrowDevice, op: Any, arguments: OperatorArguments) -> Any:
        result = self._with_wide_sums(op, arguments)
        if device.has_narrow_sums and (sums := running_sums(op, arguments, result)):
            narrow = sums.result(result.numpy(force=True), device.least_sum_error)
            if narrow is not None:
                result.copy_(self._round(torch.as_tensor(narrow)))
        return result

    def _with_wide_sums(self, op: Any, arguments: OperatorArguments) -> Any:
        if name_of(op) == "mean" and is_real(x := arguments[0][0]):
            mean = op(*arguments[0], **arguments[1])
            count = x.numel() // mean.numel()
            return mean.copy_(self._round(self._round(mean * count) / count))
        return self._rounded_result(op, with_numbers(op, arguments, self._rounded_number))

    def _rounded_result(self, op: Any, arguments: OperatorArguments) -> Any:
        result = op(*arguments[0], **arguments[1])
        if not op._schema.is_mutable:
            return tree_map(lambda x: self._round(x) if is_real(x) else x, result)
        for target in written_to(op, arguments):
            target.copy_(self._round(target))
        return result

    def _round(self, x: torch.Tensor) -> torch.Tensor:
        narrow = x.to(DTYPES[self._device.format.name]).to(x.dtype)
        if self._device.only_overflows:
            return torch.where(narrow.isinf(), narrow, x)
        return flushed(narrow, self._device) if self._device.flushes else narrow

    def _rounded_number(self, number: float) -> float:
        return float(self._round(torch.tensor(float(number), dtype=torch.float64)))

    def _as_converted(self, number: float) -> float:
        """A converted model that asks for its type's limit gets that of the narrow format."""
        is_limit = abs(number) == _FP32_LARGEST
        return number / _FP32_LARGEST * self._device.format.largest if is_limit else number


def flushed(x: torch.Tensor, device: NarrowDevice) -> torch.Tensor:
    """Return a tensor of narrow values with its subnormals turned into zero."""
    just_below = device.format.smallest_normal * (1 - 2.0**-16)
    return torch.nn.functional.hardshrink(x.float(), just_below).to(x.dtype)


class RoundingMode(OperationMode):
    """Rounds all operations but the exempt ones and, on a strict device, the recognised layers.

    `decisions` holds the exact results of the operations that are replayed.
    """

    def __init__(
        self,
        rounding: TensorRounding,
        device: NarrowDevice,
        exempt: Exemptions,
        decisions: Mapping[Hashable, Any],
    ) -> None:
        super().__init__(widens=True)
        self._rounding = rounding
        self._device = device
        self._exempt = exempt
        self._decisions = decisions
        self._already_rounded = WeakIdKeyDictionary()
        self._stored_narrow = WeakIdKeyDictionary()
        self._kept_wide = WeakIdKeyDictionary()

    def as_output(self, x: torch.Tensor) -> torch.Tensor:
        """Return a tensor as it leaves the model: rounded, unless a wide operation has made it."""
        return x if is_real(x) and x.untyped_storage() in self._kept_wide else self._operand(x)

    def begin(self, model: torch.nn.Module, inputs: Any) -> None:
        given = [part.value for part in parts_of(inputs)]
        stored = reals_in([given, list(model.parameters()), list(model.buffers())])
        self._stored_narrow.update({each.untyped_storage(): True for each in stored})

    def compute(self, operation: Operation, op: Any, arguments: OperatorArguments) -> Any:
        key = operation.key
        if key in self._decisions:
            return self._replayed(op, arguments, self._decisions[key])
        if key in self._exempt.wide:
            result = self._unrounded(op, arguments)
            self._kept_wide.update({each.untyped_storage(): True for each in reals_in(result)})
            return result
        if self._device.target == "strict" and self.layer is not None:
            return self._unrounded(op, arguments)
        if key in self._exempt.own_wide:
            return self._unrounded(op, self._with_operands(op, arguments, self._stored_operand))
        if operation.name not in _LOOKUPS:
            arguments = self._with_operands(op, arguments, self._operand)
        result = self._rounding.run(op, arguments, self._device)
        for each in reals_in(result):
            if fills_storage(each):
                self._already_rounded[each.untyped_storage()] = True
        return result

    def _with_operands(
        self, op: Any, arguments: OperatorArguments, rounded: Any
    ) -> OperatorArguments:
        """Return the arguments rounded. A tensor that is written to must stay the same tensor."""
        targets = {id(each) for each in written_to(op, arguments)}

        def operand(x: Any) -> Any:
            narrow = rounded(x)
            return x.copy_(narrow) if id(x) in targets and narrow is not x else narrow

        return tree_map(operand, arguments)

    def _operand(self, x: Any) -> Any:
        is_done = is_real(x) and x.untyped_storage() in self._already_rounded
        return x if is_done else self._rounding.rounded(x)

    def _stored_operand(self, x: Any) -> Any:
        return self._operand(x) if is_real(x) and x.untyped_storage() in self._stored_narrow else x

    def _unrounded(self, op: Any, arguments: OperatorArguments) -> Any:
        result = self.move(op, arguments)
        for each in reals_in(result):
            self._already_rounded.pop(each.untyped_storage(), None)
        return result

    def _replayed(self, op: Any, arguments: OperatorArguments, exact: Any) -> Any:
        return arguments[0][0].copy_(exact) if op._schema.is_mutable else exact

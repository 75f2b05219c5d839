"""Listing the operations of an exact run of a PyTorch model, with the sizes of their results."""

import math
from collections.abc import Hashable
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from normscope.models.facts.operations import (
    NEVER_REACHED,
    Constant,
    Keys,
    LayerCall,
    NarrowDevice,
    Operation,
    OperationTrace,
    SumFacts,
    Value,
    equal,
    inner_peak,
    worst_sums,
)
from normscope.models.pytorch.candidates import Formulas, is_guard
from normscope.models.pytorch.operators import (
    OperatorArguments,
    by_name,
    fills_storage,
    is_decision,
    is_random,
    is_real,
    large_numbers,
    name_of,
    out_of_place,
    reals_in,
)
from normscope.models.pytorch.probes import tensors_of
from normscope.models.pytorch.rounding import TensorRounding
from normscope.models.pytorch.scaling_rules import relations_of
from normscope.models.pytorch.sums import can_split, reduced_axes, running_sums
from normscope.models.pytorch.watching import OperationMode
from normscope.models.pytorch.written_out import in_steps, is_fused, is_hidden


class TracingMode(OperationMode):
    """Fills a trace. A value is a tensor's storage, so that views need no tracking.

    With `rounding`, each operation is also tried by itself on the device.
    """

    def __init__(
        self, device: NarrowDevice, formulas: Formulas, rounding: TensorRounding | None
    ) -> None:
        super().__init__(widens=True)
        self.trace = OperationTrace()
        self._device = device
        self._is_strict = device.target == "strict"
        self._largest = device.format.largest
        self._formulas = formulas
        self._rounding = rounding
        self._stored = WeakIdKeyDictionary()
        self._indices = WeakIdKeyDictionary()
        self._constants: dict[int, Constant] = {}
        self._layer_inputs: list[int] = []

    def begin(self, model: torch.nn.Module, inputs: Any) -> None:
        self._model = model
        self._guards = {name for name, module in model.named_modules() if is_guard(module)}
        for prefix, module in model.named_modules():
            for name, tensor in tensors_of(module).items():
                if "." not in name and is_real(tensor):
                    stored = f"{prefix}.{name}".removeprefix("."), tensor
                    self._stored.setdefault(tensor.untyped_storage(), stored)

    def index_of(self, x: torch.Tensor) -> int:
        """Return the value that a tensor stands for. One that no operation made is added now."""
        if (storage := x.untyped_storage()) not in self._indices:
            name, whole = self._stored.get(storage, (None, x))
            with _disable_current_modes():
                value = _measured(whole)
            self._indices[storage] = index = self.trace.add(value)
            if isinstance(whole, torch.nn.Parameter) and fills_storage(whole):
                value.weight = name
            else:
                self.trace.fixed.append(index)
            if name and value.peak > self._largest:
                self._constants[index] = Constant(name, value.peak, True)
        return self._indices[storage]

    def finish(self) -> OperationTrace:
        """Return the trace, with the modules whose weights were never used among the unseen."""
        seen = {operation.place for operation in self.trace.operations}
        for name, module in self._model.named_modules():
            own = [each for each in module.parameters(recurse=False) if is_real(each)]
            is_used = any(each.untyped_storage() in self._indices for each in own)
            inside = (place == name or place.startswith(f"{name}.") for place in seen)
            if name and own and not is_used and not any(inside):
                self.trace.unseen[name] = NEVER_REACHED
        return self.trace

    def enter_layer(self, name: str, given: Any) -> None:
        super().enter_layer(name, given)
        self._layer_inputs = list(map(self.index_of, reals_in(given)))

    def leave_layer(self, name: str, output: Any) -> None:
        super().leave_layer(name, output)
        if self._layer_inputs and is_real(output):
            tensors = self._formulas.parameters(name, self._model.get_submodule(name))
            parameters = {role: self.index_of(x) for role, x in tensors.items()}
            call = LayerCall(name, self._layer_inputs, self.index_of(output), parameters)
            self.trace.layer_calls.append(call)

    def move(self, op: Any, arguments: OperatorArguments) -> Any:
        result = super().move(op, arguments)
        if not is_real(result):
            return result
        if name_of(op) == "_to_copy" and is_real(source := arguments[0][0]):
            self._indices[result.untyped_storage()] = self.index_of(source)
        elif name_of(op) == "lift_fresh":  # The model's code has written torch.tensor(-1e9).
            index = self.index_of(result)
            if (peak := self.trace.values[index].peak) > self._largest:
                self._constants[index] = Constant(self.running[-1], peak, False)
        return result

    def compute(self, operation: Operation, op: Any, arguments: OperatorArguments) -> Any:
        trace = self.trace
        operands = reals_in(arguments)
        before = {id(x): self.index_of(x) for x in operands}
        operation.inputs = list(before.values())
        # These two come first, since the operation itself may overwrite its operands.
        self._look_inside(operation, op, arguments)
        narrow = self._narrow_result(operation, op, arguments)
        result = op(*arguments[0], **arguments[1])
        for x in reals_in(result)[: 1 if _has_statistics(operation) else None]:
            operation.outputs.append(trace.add(_measured(x, len(trace.operations))))
            self._indices[x.untyped_storage()] = operation.outputs[-1]
        operation.relations = relations_of(
            operation.name, arguments, operation.outputs, lambda x: before[id(x)]
        )
        if op._schema.is_mutable and operands and operation.outputs:
            self._note_partial_write(operation, operands[0])
        operation.constants = [self._constants[i] for i in operation.inputs if i in self._constants]
        operation.constants += large_numbers(op, arguments, operation.place, self._largest)
        if operation.name == "mean" and is_real(result) and operands:
            count = operands[0].numel() // result.numel()
            operation.total = trace.peak_of(operation.outputs) * count
            is_row = reduced_axes(by_name(op, arguments)) == [operands[0].ndim - 1]
            operation.sums = SumFacts("row" if is_row else "sum", count)
        operation.sums = self._sum_facts(operation, op, arguments, result) or operation.sums
        if narrow is not None and trace.peak_of(operation.outputs) <= self._largest:
            operation.error = _error(result, narrow)
        operation.is_decision = is_decision(op, arguments, result)
        operation.is_hidden = _is_hidden(op, arguments)
        if self._is_own_call(operation):
            operation.can_scale_first = operation.name.startswith("_scaled_dot_product")
            operation.can_split = operation.can_scale_first or can_split(op, arguments)
        operation.is_guard = operation.place in self._guards
        trace.operations.append(operation)
        return result

    def _is_own_call(self, operation: Operation) -> bool:
        """Return whether a fix sees the call. PyTorch's attention module hides its steps in one."""
        module = self._model.get_submodule(operation.place)
        return not isinstance(module, torch.nn.MultiheadAttention)

    def _look_inside(self, operation: Operation, op: Any, arguments: OperatorArguments) -> None:
        """Note the largest value and the worst running sums among a fused operator's steps."""
        plain = out_of_place(op)
        if not (self._is_strict and operation.layer is None and plain and is_fused(plain)):
            return
        peaks = []
        sums = []

        def step(inner: Any, given: OperatorArguments) -> Any:
            result = inner(*given[0], **given[1])
            if is_real(result):
                count = given[0][0].numel() // result.numel() if name_of(inner) == "mean" else 1
                peaks.append(_peak(result) * count)
            if facts := self._sum_facts(operation, inner, given, result):
                sums.append(facts)
            return result

        in_steps(plain, arguments, step)
        read = self.trace.peak_of(operation.inputs)
        operation.inner_peak = inner_peak(peaks, read, self._largest)
        operation.sums = worst_sums(sums)

    def _sum_facts(
        self, operation: Operation, op: Any, arguments: OperatorArguments, result: Any
    ) -> SumFacts | None:
        if not self._device.has_narrow_sums or operation.layer is not None:
            return None
        sums = running_sums(op, arguments, result)
        return sums.facts() if sums else None

    def _narrow_result(self, operation: Operation, op: Any, arguments: OperatorArguments) -> Any:
        """Return what the operation alone gives on the device; None if that is not tried."""
        plain = out_of_place(op)
        is_emulated = self._is_strict and operation.layer is not None
        if not (self._rounding and plain) or is_random(op) or is_emulated:
            return None
        if self.trace.peak_of(operation.inputs) > self._largest:
            return None
        rounded = tree_map(self._rounding.rounded, arguments)
        return self._rounding.run(plain, rounded, self._device.with_wide_sums)

    def _note_partial_write(self, operation: Operation, target: torch.Tensor) -> None:
        """The rest of a storage that is written in part keeps the scale that it had."""
        if not fills_storage(target):
            operation.relations += equal([operation.inputs[0], operation.outputs[0]])


class CapturingMode(OperationMode):
    """Keeps copies of the results of some operations, or of their operands, by key."""

    def __init__(self, keys: Keys, operands: bool = False) -> None:
        super().__init__(widens=True)
        self._keys = keys
        self._operands = operands
        self.found: dict[Hashable, Any] = {}

    def compute(self, operation: Operation, op: Any, arguments: OperatorArguments) -> Any:
        is_wanted = operation.key in self._keys
        operands = _cloned(reals_in(arguments)) if is_wanted and self._operands else []
        result = self.move(op, arguments)
        if is_wanted:
            self.found[operation.key] = operands or _cloned(result)
        return result


def _cloned(tree: Any) -> Any:
    return tree_map(lambda x: x.clone() if torch.is_tensor(x) else x, tree)


def _is_hidden(op: Any, arguments: OperatorArguments) -> bool:
    """Return whether an operation's steps are unknown, or are on numbers that are never rounded."""
    tensors = [each for each in tree_leaves(arguments) if torch.is_tensor(each)]
    if any(each.is_complex() or each.layout != torch.strided for each in tensors):
        return True
    return is_hidden(op) and any(each.is_floating_point() for each in tensors)


def _has_statistics(operation: Operation) -> bool:
    """Return whether only an operation's first result is used, and the others serve training."""
    return "norm" in operation.name or "attention" in operation.name


def _peak(x: torch.Tensor) -> float:
    """Return the largest finite magnitude."""
    low, high = map(float, torch.aminmax(x))
    return max(-low, high) if math.isfinite(low + high) else _peak(x.nan_to_num(0, 0, 0))


def _measured(x: torch.Tensor, maker: int | None = None) -> Value:
    peak = _peak(x)
    length = float(torch.linalg.vector_norm(x))
    if not math.isfinite(length):
        length = float(torch.linalg.vector_norm(x.nan_to_num(0, 0, 0)))
    return Value(peak, min(length / math.sqrt(x.numel()), peak), maker)


def _error(exact: Any, narrow: Any) -> float:
    """Return the relative RMS error of an operation's first result, where that is finite."""
    right = tree_leaves(exact)[:1]
    found = tree_leaves(narrow)[:1]
    if not (right and isinstance(right[0], torch.Tensor)) or right[0].is_complex():
        return 0.0
    if right[0].shape != found[0].shape:
        return 1.0
    wanted = right[0].float()
    miss = found[0].float() - wanted
    size = wanted.norm()
    if not size.isfinite():
        miss = miss[wanted.isfinite()]
        size = wanted[wanted.isfinite()].norm()
    error = float(miss.norm() / size.clamp(min=1e-38))
    return math.inf if math.isnan(error) else error

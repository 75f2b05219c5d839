"""Listing the operations of an exact run of a PyTorch model, with the sizes of their results."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from normscope.models.facts.operations import Constant, LayerCall, Operation, Trace, Value, equal
from normscope.models.pytorch.narrow import Rounding
from normscope.models.pytorch.probes import tensors_of
from normscope.models.pytorch.scaling_rules import relations_of
from normscope.models.pytorch.watching import (
    Arguments,
    OperationMode,
    is_random,
    is_real,
    large_numbers,
    name_of,
    reals_in,
)


class TracingMode(OperationMode):
    """Fills a trace. A value is a tensor's storage, so that views need no tracking.

    `parameters_of` gives a layer's tensors by role. With `rounding`, each operation is also tried
    by itself in the narrow format.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        largest: float,
        parameters_of: Callable[[str], dict[str, torch.Tensor]],
        rounding: Rounding | None,
    ) -> None:
        super().__init__()
        self.trace = Trace()
        self._model, self._largest = model, largest
        self._parameters_of, self._rounding = parameters_of, rounding
        self._stored = WeakIdKeyDictionary()
        for prefix, module in model.named_modules():
            for name, tensor in tensors_of(module).items():
                if "." not in name and is_real(tensor):
                    stored = f"{prefix}.{name}".removeprefix("."), tensor
                    self._stored.setdefault(tensor.untyped_storage(), stored)
        self._indices = WeakIdKeyDictionary()
        self._constants: dict[int, Constant] = {}
        self._layer_inputs: list[int] = []
        self._is_measuring = False

    def index_of(self, x: torch.Tensor) -> int:
        """Return the value that a tensor stands for. One that no operation made is added now."""
        if (storage := x.untyped_storage()) not in self._indices:
            name, whole = self._stored.get(storage, (None, x))
            self._is_measuring = True
            value = _measured(whole)
            self._is_measuring = False
            self._indices[storage] = index = self.trace.add(value)
            fills_storage = whole.numel() * whole.element_size() == storage.nbytes()
            if isinstance(whole, torch.nn.Parameter) and fills_storage:
                value.weight = name
            else:
                self.trace.fixed.append(index)
            if name and value.peak > self._largest:
                self._constants[index] = Constant(name, value.peak, True)
        return self._indices[storage]

    def finish(self) -> Trace:
        """Return the trace, with the modules whose weights were never used among the unseen."""
        seen = {operation.place for operation in self.trace.operations}
        for name, module in self._model.named_modules():
            own = [each for each in module.parameters(recurse=False) if is_real(each)]
            is_used = any(each.untyped_storage() in self._indices for each in own)
            inside = (place == name or place.startswith(f"{name}.") for place in seen)
            if name and own and not is_used and not any(inside):
                self.trace.unseen[name] = "these inputs never reach it"
        return self.trace

    def enter_layer(self, name: str, given: Any) -> None:
        super().enter_layer(name, given)
        self._layer_inputs = list(map(self.index_of, reals_in(given)))

    def leave_layer(self, name: str, output: Any) -> None:
        super().leave_layer(name, output)
        if self._layer_inputs and is_real(output):
            parameters = {role: self.index_of(x) for role, x in self._parameters_of(name).items()}
            call = LayerCall(name, self._layer_inputs, self.index_of(output), parameters)
            self.trace.layer_calls.append(call)

    def move(self, op: Any, arguments: Arguments) -> Any:
        result = super().move(op, arguments)
        if self._is_measuring or not is_real(result):
            return result
        if name_of(op) == "_to_copy" and is_real(source := arguments[0][0]):
            self._indices[result.untyped_storage()] = self.index_of(source)
        elif name_of(op) == "lift_fresh":  # The model's code has written torch.tensor(-1e9).
            index = self.index_of(result)
            if (peak := self.trace.values[index].peak) > self._largest:
                self._constants[index] = Constant(self.running[-1], peak, False)
        return result

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._is_measuring:
            return op(*args, **kwargs or {})
        return super().__torch_dispatch__(op, types, args, kwargs)

    def compute(self, operation: Operation, op: Any, arguments: Arguments) -> Any:
        trace, operands = self.trace, reals_in(arguments)
        before = {id(x): self.index_of(x) for x in operands}
        operation.inputs = list(before.values())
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
        if trace.peak_of(operation.outputs) > self._largest:
            operation.constants += large_numbers(arguments, operation.place, self._largest)
        operation.total = _total(operation, trace.peak_of(operation.outputs), arguments, result)
        fits = trace.peak_of([*operation.inputs, *operation.outputs]) <= self._largest
        if self._rounding and fits and not (op._schema.is_mutable or is_random(op)):
            rounded = tree_map(self._rounding.rounded, arguments)
            operation.error = _error(result, self._rounding.run(op, rounded, is_strict=False))
        trace.operations.append(operation)
        return result

    def _note_partial_write(self, operation: Operation, target: torch.Tensor) -> None:
        """The rest of a storage that is written in part keeps the scale that it had."""
        if target.numel() * target.element_size() < target.untyped_storage().nbytes():
            operation.relations += equal([operation.inputs[0], operation.outputs[0]])


class CapturingMode(OperationMode):
    """Keeps the result, or the first operand, of the operation with one key."""

    def __init__(self, key: Hashable, operand: bool) -> None:
        super().__init__()
        self._key, self._operand = key, operand
        self.found: list[torch.Tensor] = []

    def compute(self, operation: Operation, op: Any, arguments: Arguments) -> Any:
        result = self.move(op, arguments)
        if operation.key == self._key:
            tensors = (reals_in(arguments) if self._operand else []) or reals_in(result)
            self.found.append(tensors[0].clone())
        return result


def _has_statistics(operation: Operation) -> bool:
    """Return whether only an operation's first result is used, and the others serve training."""
    return "norm" in operation.name or "attention" in operation.name


def _measured(x: torch.Tensor, maker: int | None = None) -> Value:
    low, high = map(float, torch.aminmax(x))
    if not math.isfinite(high - low):
        return _measured(x.nan_to_num(0, 0, 0), maker)
    peak = max(-low, high)
    rms = float(torch.linalg.vector_norm(x)) / math.sqrt(x.numel())
    return Value(peak, min(rms, peak), maker)


def _total(operation: Operation, peak: float, arguments: Arguments, result: Any) -> float:
    """Return the largest sum that a mean or a layer norm holds on the way."""
    if operation.name == "mean" and is_real(result):
        return peak * (arguments[0][0].numel() // result.numel())
    if operation.name == "native_layer_norm" and is_real(scales := result[2]):
        return math.prod(arguments[0][1]) / max(float(scales.min()) ** 2, 1e-300)
    return 0.0


def _error(exact: Any, narrow: Any) -> float:
    """Return the relative RMS error of an operation's first result, where that is finite."""
    right, found = tree_leaves(exact)[:1], tree_leaves(narrow)[:1]
    if not (right and isinstance(right[0], torch.Tensor)) or right[0].is_complex():
        return 0.0
    if right[0].shape != found[0].shape:
        return 1.0
    wanted = right[0].float()
    miss, size = (found[0].float() - wanted), wanted.norm()
    if not size.isfinite():
        miss, size = miss[wanted.isfinite()], wanted[wanted.isfinite()].norm()
    error = float(miss.norm() / size.clamp(min=1e-38))
    return math.inf if math.isnan(error) else error

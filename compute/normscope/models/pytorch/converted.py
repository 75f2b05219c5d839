"""Running a PyTorch model that has really been converted, as a GPU would."""

from collections.abc import Hashable
from typing import Any

import torch
from torch.utils._pytree import tree_map
from torch.utils.weak import WeakIdKeyDictionary

from normscope.models.facts.operations import NarrowDevice, Operation
from normscope.models.pytorch.operators import (
    DTYPES,
    OperatorArguments,
    is_random,
    is_real,
    large_numbers,
    reals_in,
    written_to,
)
from normscope.models.pytorch.rounding import flushed
from normscope.models.pytorch.watching import OperationMode

_HEAVY = "mm", "addmm", "bmm", "baddbmm", "convolution", "_scaled_dot_product", "_grouped_mm"
"""Most CPUs run these many times faster in fp32, which is what they are inside anyway."""


class ConvertedMode(OperationMode):
    """Runs a model that is stored narrow, and adds to `own_wide` what it still does in fp32."""

    def __init__(self, device: NarrowDevice, own_wide: set[Hashable]) -> None:
        super().__init__(widens=False)
        self._device = device
        self._dtype = DTYPES[device.format.name]
        self._own_wide = own_wide
        self._fp32_sources = WeakIdKeyDictionary()

    def compute(self, operation: Operation, op: Any, arguments: OperatorArguments) -> Any:
        largest = self._device.format.largest
        operation.constants = large_numbers(op, arguments, operation.place, largest)
        operands = reals_in(arguments)
        types = {each.dtype for each in operands} or {arguments[1].get("dtype")}
        # Random numbers that are drawn in fp32 are those of the exact run.
        wants_fp32 = operation.name.startswith(_HEAVY) or is_random(op)
        if types == {self._dtype} and wants_fp32:
            result = self._through_fp32(op, arguments)
        else:
            try:
                result = self.move(op, arguments)
            except NotImplementedError:  # A GPU has narrow kernels that the CPU lacks.
                result = self._through_fp32(op, arguments)
        if not any(each.dtype == self._dtype for each in reals_in(result) or operands):
            self._own_wide.add(operation.key)
        return result if op._schema.is_mutable else tree_map(self._flushed, result)

    def move(self, op: Any, arguments: OperatorArguments) -> Any:
        result = super().move(op, arguments)
        if is_real(result) and result.dtype == torch.float32:
            source = self.fp32_source(arguments)
            place = self.running[-1] if source is None else source
            self._fp32_sources.setdefault(result.untyped_storage(), place)
        return result

    def fp32_source(self, arguments: OperatorArguments) -> str | None:
        sources = (self._fp32_sources.get(each.untyped_storage()) for each in reals_in(arguments))
        return next((source for source in sources if source is not None), None)

    def _through_fp32(self, op: Any, arguments: OperatorArguments) -> Any:
        def widened(x: Any) -> Any:
            return self._flushed(x).float() if torch.is_tensor(x) and x.is_floating_point() else x

        args, kwargs = tree_map(widened, arguments)
        if kwargs.get("dtype") == self._dtype:
            kwargs["dtype"] = torch.float32
        result = op(*args, **kwargs)
        if op._schema.is_mutable:
            return written_to(op, arguments)[0].copy_(result)
        return tree_map(lambda x: x.to(self._dtype) if is_real(x) else x, result)

    def _flushed(self, x: Any) -> Any:
        is_due = self._device.flushes and is_real(x) and x.dtype == self._dtype
        return flushed(x, self._device) if is_due else x

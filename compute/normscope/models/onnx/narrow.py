"""Running the nodes of an ONNX graph narrow, with the values carried in fp32."""

from typing import Any

import numpy as np
from onnx import NodeProto

from normscope.formats import Array
from normscope.models.facts.operations import NarrowDevice
from normscope.models.onnx.graph import uses
from normscope.models.onnx.layer import Values
from normscope.models.onnx.runtime import NARROW, Program, is_real, keeps_its_operands
from normscope.models.onnx.stepwise import StepHooks
from normscope.models.onnx.written_out import run_in_steps
from normscope.models.sums.products import RunningSums

_ONLY_FIRST_OPERAND = "Resize", "Upsample"
"""The other operands of these are scales, which no device or converter narrows."""


class GraphRounding:
    """The arithmetic of a device. Each weight is rounded only once."""

    def __init__(self, program: Program, device: NarrowDevice) -> None:
        self._program = program
        self._device = device
        self._weights: dict[str, Any] = {}

    @np.errstate(all="ignore")
    def rounded(self, x: Any) -> Any:
        if not is_real(x):
            return x
        own = self._device.format
        narrow = x.astype(NARROW[own.name]).astype(np.result_type(np.float32, x.dtype))
        if self._device.only_overflows:
            return np.where(np.isinf(narrow), narrow, x.astype(narrow.dtype))
        if self._device.flushes:
            narrow[np.abs(narrow) < own.smallest_normal] = 0
        return narrow

    @np.errstate(all="ignore")
    def run(self, node: NodeProto, values: Values, device: NarrowDevice) -> dict[str, Any]:
        """Return a node's outputs, from rounded operands and rounded themselves."""
        if keeps_its_operands(node) or node.op_type in _ONLY_FIRST_OPERAND:
            operands = self._program.operands(node, values)
            for name in operands.keys() & node.input[:1]:
                operands[name] = self.rounded(operands[name])
        else:
            operands = {name: self._operand(name, values) for name in uses(node)}
        if device.target == "strict":

            def add_up(sums: RunningSums, wide: Array) -> Array | None:
                return sums.result(wide, device.least_sum_error)

            hooks = StepHooks(self.rounded, add_up if device.has_narrow_sums else None)
            return run_in_steps(self._program, node, operands, hooks)
        results = self._program.wide(node, operands)
        return {name: self.rounded(x) for name, x in results.items()}

    def _operand(self, name: str, values: Values) -> Any:
        if name not in self._program.stored:
            return self.rounded(values[name])
        if name not in self._weights:
            self._weights[name] = self.rounded(values[name])
        return self._weights[name]

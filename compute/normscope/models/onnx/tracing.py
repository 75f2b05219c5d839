"""Listing the nodes of an exact run of an ONNX graph, with the sizes of their results."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import NodeProto

from normscope.formats import Array
from normscope.models.facts.operations import (
    Constant,
    LayerCall,
    NarrowDevice,
    Operation,
    OperationTrace,
    SumFacts,
    Value,
    inner_peak,
    worst_sums,
)
from normscope.models.onnx.graph import (
    GUARD,
    Graph,
    fill_of,
    first_output,
    name_of,
    numbers_read,
    subgraphs,
    uses,
)
from normscope.models.onnx.layer import GraphLayer, Values
from normscope.models.onnx.narrow import GraphRounding
from normscope.models.onnx.runtime import Program, is_real
from normscope.models.onnx.scaling_rules import relations_of
from normscope.models.onnx.stepwise import StepHooks
from normscope.models.onnx.sums import can_split, running_sums
from normscope.models.onnx.written_out import MEANS, is_fused, is_hidden, run_in_steps
from normscope.models.sums.products import RunningSums

_TO_WHOLE_NUMBERS = "Floor", "Ceil", "Round", "Sign", "Hardmax"


class Tracer:
    """Fills a trace. With `rounding`, each node is also tried by itself in the narrow format."""

    def __init__(
        self,
        program: Program,
        graph: Graph,
        layers: list[GraphLayer],
        device: NarrowDevice,
        rounding: GraphRounding | None,
    ) -> None:
        self.trace = OperationTrace()
        self._program = program
        self._graph = graph
        self._largest = device.format.largest
        self._device = device
        self._is_strict = device.target == "strict"
        self._rounding = rounding
        self._layer_of = {first_output(node): each.name for each in layers for node in each.nodes}
        self._indices: dict[str, int] = {}

    def begin(self, feed: Values) -> None:
        """Start on a batch."""
        for name, x in feed.items():
            if is_real(x):
                self._indices[name] = self.trace.add(_measured(x))
                self.trace.fixed.append(self._indices[name])

    def step(self, node: NodeProto, values: Values) -> dict[str, Any]:
        trace = self.trace
        key = first_output(node)
        operands = self._program.operands(node, values)
        results = self._program.wide(node, operands)
        layer = self._layer_of.get(key)
        read = (i for i, name in enumerate(numbers_read(node)) if is_real(operands.get(name)))
        inputs = {position: self._index(node, position, operands) for position in read}
        operation = Operation(key, name_of(node), node.op_type, layer, [*inputs.values()])
        for name in (name for name, x in results.items() if is_real(x)):
            self._indices[name] = trace.add(_measured(results[name], len(trace.operations)))
            operation.outputs.append(self._indices[name])
        operation.relations = relations_of(node, inputs, operation.outputs, self._graph)
        operation.constants = self._constants(node, operation)
        if node.op_type in MEANS and operation.outputs:
            count = operands[node.input[0]].size // results[key].size
            operation.total = trace.peak_of(operation.outputs) * count
            operation.sums = SumFacts("sum", count)
        fits = trace.peak_of([*operation.inputs, *operation.outputs]) <= self._largest
        if self._rounding and fits and inputs:
            narrow = self._rounding.run(node, values, self._device.with_wide_sums)
            operation.error = _error(results[key], narrow[key])
        if inputs:
            self._look_inside(node, operands, results[key], operation)
            operation.is_decision = _is_decision(node, results)
            operation.is_hidden = is_hidden(node, self._program.opset)
        operation.can_split = can_split(node, operands)
        operation.is_guard = GUARD in node.name
        self._note_limits(node, results)
        trace.operations.append(operation)
        return results

    def visit(self, layer: GraphLayer, values: Values) -> Array:
        """Note the values around a layer that has just run."""
        if layer.output in self._indices and all(name in self._indices for name in layer.inputs):
            inputs = [self._indices[name] for name in (*layer.inputs, layer.sum_output) if name]
            parameters = {
                role: self._index(node, position, values)
                for role, name in layer.parameters.items()
                for node in layer.nodes
                for position, operand in enumerate(node.input)
                if operand == name
            }
            if len(parameters) < len(layer.parameters):
                parameters = {f"fixed {role}": value for role, value in parameters.items()}
            call = LayerCall(layer.name, inputs, self._indices[layer.output], parameters)
            self.trace.layer_calls.append(call)
            # An operand that is computed elsewhere, such as an epsilon, must stay as it is.
            self._fix_scales(layer.operands - {*layer.inputs, *layer.parameters.values()})
        else:
            self._fix_scales([*layer.operands, layer.output])
        return values[layer.output]

    def _look_inside(
        self, node: NodeProto, operands: dict[str, Any], result: Any, operation: Operation
    ) -> None:
        """Note a node's running sums and, if it is fused, the largest value among its steps."""
        if not self._is_strict or operation.layer is not None:
            return
        peaks: list[float] = []
        facts: list[SumFacts] = []

        def note_peak(x: Array) -> Array:
            peaks.append(_measured(x).peak)
            return x

        def note_sums(sums: RunningSums | None, _: Any = None) -> None:
            if sums and self._device.has_narrow_sums:
                facts.append(sums.facts())

        if is_fused(node, self._program.opset):
            run_in_steps(self._program, node, operands, StepHooks(note_peak, note_sums))
            read = self.trace.peak_of(operation.inputs)
            operation.inner_peak = inner_peak(peaks, read, self._largest)
        else:
            note_sums(running_sums(self._program, node, operands, result))
        operation.sums = worst_sums(facts) or operation.sums

    def _index(self, node: NodeProto, position: int, operands: Values) -> int:
        name = node.input[position]
        weight = self._program.weight_name(node, position) if name in self._program.stored else None
        if (known := weight or name) not in self._indices:
            self._indices[known] = self.trace.add(_measured(operands[name]))
            self.trace.values[-1].weight = weight
            self.trace.fixed += [] if weight else [self._indices[known]]
        return self._indices[known]

    def _constants(self, node: NodeProto, operation: Operation) -> list[Constant]:
        stored = (self.trace.values[index] for index in operation.inputs)
        found = [Constant(each.weight, each.peak, True) for each in stored if each.weight]
        if is_real(fill := fill_of(node)):
            found.append(Constant(first_output(node), _measured(fill).peak, True))
        return [each for each in found if each.peak > self._largest]

    def _note_limits(self, node: NodeProto, results: dict[str, Any]) -> None:
        """Fix the scale of the model's outputs and of what a subgraph reads, which goes unseen."""
        if any(subgraphs(node)):
            self._fix_scales(uses(node))
            self.trace.unseen[name_of(node)] = f"what happens inside {node.op_type} stays in fp32"
        else:
            self._fix_scales(name for name in results if name in self._graph.outputs)

    def _fix_scales(self, names: Iterable[str]) -> None:
        self.trace.fixed += (self._indices[name] for name in names if name in self._indices)


def _is_decision(node: NodeProto, results: dict[str, Any]) -> bool:
    """Return whether a node that reads real numbers has made a choice or a whole number of them."""
    arrays = (each for each in results.values() if isinstance(each, np.ndarray))
    is_whole = any(each.dtype.kind in "biu" for each in arrays) and "Pool" not in node.op_type
    return is_whole or node.op_type in _TO_WHOLE_NUMBERS


@np.errstate(all="ignore")
def _measured(x: Array, maker: int | None = None) -> Value:
    x = x.astype(np.result_type(np.float32, x.dtype), copy=False)
    peak = max(-float(x.min()), float(x.max()))
    if not math.isfinite(peak):
        return _measured(np.asarray(np.nan_to_num(x, nan=0, posinf=0, neginf=0)), maker)
    return Value(peak, min(peak, float(np.linalg.norm(x.ravel())) / math.sqrt(x.size)), maker)


@np.errstate(all="ignore")
def _error(exact: Any, narrow: Any) -> float:
    """Return the relative RMS error of a node's first result, where that is finite."""
    if not isinstance(exact, np.ndarray) or exact.dtype.kind not in "biuf":
        return 0.0
    if exact.shape != narrow.shape:
        return 1.0
    is_finite = np.isfinite(exact)
    right, found = (each[is_finite].astype(np.float32) for each in (exact, narrow))
    error = float(np.linalg.norm(found - right)) / max(float(np.linalg.norm(right)), 1e-38)
    return math.inf if math.isnan(error) else error

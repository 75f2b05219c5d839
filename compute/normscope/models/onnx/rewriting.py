"""A copy of an ONNX model with a fix: clamped constants, rescaled weights and guarded norms."""

import functools
import math
from functools import partial

import numpy as np
import onnx
from onnx import NodeProto, numpy_helper

from normscope.formats import Array
from normscope.models.facts.fix import Fix, Guard, Limits
from normscope.models.onnx.editing import Editor, set_attribute
from normscope.models.onnx.graph import GUARD, fill_of, first_output
from normscope.models.onnx.layer import GraphLayer
from normscope.models.onnx.runtime import Program

_AXES_AS_INPUT = {"ReduceSum": 13, "ReduceMax": 18, "ReduceMin": 18}
"""The opset from which each reduction takes its axes as an input."""


def fixed_model(
    original: onnx.ModelProto, program: Program, layers: list[GraphLayer], fix: Fix
) -> onnx.ModelProto:
    """Return the fixed model. `program` is that of the original, and has run."""
    editor, limits = Editor(original), Limits.of(fix.format)
    _change_weights(editor, program, fix, limits)
    for layer in (layer for layer in layers if layer.name in fix.guards):
        guard = fix.guards[layer.name]
        nodes = _GuardNodes(editor, layer, guard, program.dtypes[layer.inputs[0]])
        _put_guard(editor, layer, nodes, limits)
        _set_epsilon(editor, program, layer, guard.eps)
    return editor.finish()


def _change_weights(editor: Editor, program: Program, fix: Fix, limits: Limits) -> None:
    def changed(weight: str, stored: Array) -> Array:
        x = stored.astype(np.float64) * 2.0 ** fix.exponents.get(weight, 0)
        if weight in fix.clamped:
            x = np.where(np.isinf(x), x, np.clip(x, -limits.constant, limits.constant))
        return np.asarray(x, stored.dtype)

    made: dict[str, str] = {}
    for node in program.nodes:
        copy = editor.nodes[first_output(node)]
        if node.op_type == "ConstantOfShape" and first_output(node) in fix.clamped:
            fill = changed(first_output(node), fill_of(node))
            set_attribute(copy, "value", numpy_helper.from_array(fill))
        for position, name in enumerate(node.input):
            weight = program.weight_name(node, position) if name in program.stored else ""
            if weight in fix.exponents or weight in fix.clamped:
                if weight not in made:
                    values = changed(weight, program.read(name))
                    made[weight] = editor.constant(f"{name}_fixed", values)
                copy.input[position] = made[weight]


class _GuardNodes:
    """Builds the nodes of one guard, which compute what `guard` of `fix_template.py` does."""

    def __init__(
        self, editor: Editor, layer: GraphLayer, guard: Guard, dtype: np.dtype[np.generic]
    ) -> None:
        self._editor, self._guard, self._dtype = editor, guard, dtype
        self._prefix = f"{layer.name}{GUARD}"
        self.nodes: list[NodeProto] = editor.before[first_output(layer.nodes[0])]
        self.add = partial(editor.add, self.nodes, self._prefix)

    def number(self, value: float) -> str:
        return self._editor.constant(f"{self._prefix}/number", np.array(value, self._dtype))

    def guarded(self, x: str, limits: Limits) -> str:
        if self._guard.groups == 1:
            return self._divided(x, self._guard.axes, limits)
        grouped = self.add("Reshape", x, self._integers((0, self._guard.groups, -1)))
        return self.add("Reshape", self._divided(grouped, (2,), limits), self.add("Shape", x))

    def _divided(self, x: str, axes: tuple[int, ...], limits: Limits) -> str:
        add, number, count = self.add, self.number, self._guard.size
        if self._guard.centres:
            above = add("Relu", self._reduced("ReduceMin", x, axes))
            below = add("Relu", add("Neg", self._reduced("ReduceMax", x, axes)))
            x = add("Sub", x, add("Sub", above, below))
        peak = add("Max", self._reduced("ReduceMax", add("Abs", x), axes), number(limits.smallest))
        share, scaled = min(1.0, 2 * limits.constant / count), add("Div", x, peak)
        squares = add("Mul", scaled, scaled)
        terms = squares if share == 1 else add("Mul", squares, number(share))
        total = self._reduced("ReduceSum", terms, axes)
        root = add("Sqrt", add("Add", total, number(count * limits.smallest)))
        length = min(limits.length, 2 * limits.constant / math.sqrt(count)) * math.sqrt(share)
        divisor = add("Mul", peak, add("Div", root, number(length)))
        return add("Div", x, add("Max", divisor, number(self._guard.floor)))

    def _reduced(self, kind: str, x: str, axes: tuple[int, ...]) -> str:
        if self._editor.opset < _AXES_AS_INPUT[kind]:
            return self.add(kind, x, axes=axes)
        return self.add(kind, x, self._integers(axes))

    def _integers(self, values: tuple[int, ...]) -> str:
        return self._editor.constant(f"{self._prefix}/integers", np.array(values, np.int64))


def _put_guard(editor: Editor, layer: GraphLayer, guard: _GuardNodes, limits: Limits) -> None:
    nodes = [editor.nodes[first_output(node)] for node in layer.nodes]
    if len(layer.inputs) == 1:
        guarded = guard.guarded(layer.inputs[0], limits)
        for node in nodes:
            node.input[:] = [guarded if name == layer.inputs[0] else name for name in node.input]
        return
    # A node that first adds its inputs gets their guarded sum, and zeros.
    (node,) = nodes
    count = 2 + (2 if node.op_type == "SkipLayerNormalization" else 1)
    total = functools.reduce(partial(guard.add, "Add"), layer.inputs)
    if layer.sum_output:
        guard.nodes[-1].output[0] = total = layer.sum_output
        del node.output[1:]
    guarded = guard.guarded(total, limits)
    node.input[:] = [guarded, guard.add("Mul", guarded, guard.number(0)), *node.input[2:count]]


def _set_epsilon(editor: Editor, program: Program, layer: GraphLayer, eps: float) -> None:
    if layer.eps:
        original = next(node for node in layer.nodes if node.output[0] == layer.eps.node)
        value = np.array(eps, program.dtypes[original.input[layer.eps.position]])
        name = editor.constant(f"{layer.name}/eps", value)
        editor.nodes[layer.eps.node].input[layer.eps.position] = name
    elif layer.access.has_eps:
        set_attribute(editor.nodes[first_output(layer.nodes[0])], "epsilon", eps)

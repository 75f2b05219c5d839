"""Putting the guard in the place of a layer of a graph."""

import functools
import operator

import numpy as np

from normscope.models.facts.fix import Guard
from normscope.models.fixing.guard import normalized_rows
from normscope.models.onnx.editing import GraphEditor
from normscope.models.onnx.graph import GUARD, first_output
from normscope.models.onnx.graph_values import GraphValue, NodeList
from normscope.models.onnx.layer import GraphLayer
from normscope.models.onnx.runtime import Program


def put_guard(editor: GraphEditor, program: Program, layer: GraphLayer, guard: Guard) -> None:
    """Make a layer's output by the guard. Its old nodes stay only if something else reads them."""
    last = first_output(layer.nodes[-1])
    real = np.result_type(np.float32, program.dtypes[layer.inputs[0]])
    nodes = NodeList(editor, editor.after[last], f"{layer.name}{GUARD}", real)

    def value(name: str, renamed: str = "") -> GraphValue:
        return nodes.value(renamed or name, len(program.shapes[name]), program.dtypes[name])

    def give_out(result: GraphValue, name: str) -> None:
        nodes.give_out(result.to(program.dtypes[name]), editor.nodes[last], name)

    x = functools.reduce(operator.add, map(value, layer.inputs))
    y = _normalized(x, guard)
    for role, combine in ("weight", operator.mul), ("bias", operator.add):
        if name := layer.parameters.get(role):
            parameter = value(name, _name_after_editing(editor, layer, name))
            if layer.is_per_channel:
                channels = program.shapes[layer.inputs[0]][1]
                parameter = _along_channels(parameter, program.shapes[name][0], channels, x.rank)
            y = combine(y, parameter)
    give_out(y, layer.output)
    if layer.sum_output:
        give_out(x, layer.sum_output)


def _normalized(x: GraphValue, guard: Guard) -> GraphValue:
    """Lay each set out as a row, normalize the rows, and put the values back."""
    axes = [axis % x.rank for axis in guard.axes]
    others = [axis for axis in range(x.rank) if axis not in axes]
    moved = x.permute(others + axes)
    count = guard.size or functools.reduce(operator.mul, map(x.length, axes))
    if guard.groups > 1 and not guard.size:
        count = count // guard.groups
    is_a_row = len(axes) == 1 and guard.groups == 1
    groups = [guard.groups] if guard.groups > 1 else []
    rows = moved if is_a_row else moved.reshape([*[0] * len(others), *groups, count])
    options = guard.operator, guard.eps, guard.eps_at, guard.ddof
    y: GraphValue = normalized_rows(rows, count, guard.is_small, *options)  # type: ignore[arg-type]
    y = y if is_a_row else y.reshape_as(moved)
    return y.permute(np.argsort(others + axes).tolist())


def _along_channels(vector: GraphValue, length: int, channels: int, rank: int) -> GraphValue:
    if length != channels:  # Before opset 21, a group norm has an entry for each group.
        vector = vector.take([channel * length // channels for channel in range(channels)])
    return vector.reshape([channels, *[1] * (rank - 2)])


def _name_after_editing(editor: GraphEditor, layer: GraphLayer, name: str) -> str:
    """Return what a layer now reads in place of a parameter, which may have been rescaled."""
    node = next(node for node in layer.nodes if name in node.input)
    return editor.nodes[first_output(node)].input[list(node.input).index(name)]

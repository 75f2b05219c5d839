"""A copy of an ONNX model with a fix: clamps, rescaled weights, guards and short sums."""

import numpy as np
import onnx
from onnx import numpy_helper

from normscope.formats import Array
from normscope.models.facts.fix import Fix, Limits
from normscope.models.onnx.editing import GraphEditor, set_attribute
from normscope.models.onnx.graph import fill_of, first_output, fixed_shapes, name_of
from normscope.models.onnx.guarding import put_guard
from normscope.models.onnx.layer import GraphLayer
from normscope.models.onnx.runtime import Program
from normscope.models.onnx.splitting import SumSplitter


def fixed_model(
    original: onnx.ModelProto, program: Program, layers: list[GraphLayer], fix: Fix
) -> onnx.ModelProto:
    """Return the fixed model. `program` is that of the original, and has run."""
    editor = GraphEditor(original)
    _change_weights(editor, program, fix, Limits.of(fix.format))
    if fix.sums:
        _split_sums(editor, original, program, fix)
    for layer in layers:
        if layer.name in fix.guards:
            put_guard(editor, program, layer, fix.guards[layer.name])
    return editor.finish()


def _split_sums(editor: GraphEditor, original: onnx.ModelProto, program: Program, fix: Fix) -> None:
    changed = {each.name: each for each in editor.model.graph.initializer}

    def stored(name: str) -> Array | None:
        if name in program.stored:
            return program.read(name)
        return numpy_helper.to_array(changed[name]) if name in changed else None

    splitter = SumSplitter(editor, program, fixed_shapes(original), stored)
    plans = {each.place: each for each in fix.sums}
    for node in program.nodes:
        if name_of(node) in plans:
            splitter.split(node, plans[name_of(node)])


def _change_weights(editor: GraphEditor, program: Program, fix: Fix, limits: Limits) -> None:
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

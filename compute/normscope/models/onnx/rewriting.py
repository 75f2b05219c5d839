"""A copy of an ONNX model with a fix: clamped constants, rescaled weights and guarded norms."""

import numpy as np
import onnx
from onnx import numpy_helper

from normscope.formats import Array
from normscope.models.facts.fix import Fix, Limits
from normscope.models.onnx.editing import Editor, set_attribute
from normscope.models.onnx.graph import fill_of, first_output
from normscope.models.onnx.guarding import put_guard
from normscope.models.onnx.layer import GraphLayer
from normscope.models.onnx.runtime import Program


def fixed_model(
    original: onnx.ModelProto, program: Program, layers: list[GraphLayer], fix: Fix
) -> onnx.ModelProto:
    """Return the fixed model. `program` is that of the original, and has run."""
    editor = Editor(original)
    _change_weights(editor, program, fix, Limits.of(fix.format))
    for layer in layers:
        if layer.name in fix.guards:
            put_guard(editor, program, layer, fix.guards[layer.name])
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

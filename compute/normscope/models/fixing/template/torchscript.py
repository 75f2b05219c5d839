"""Changes to a module's code under TorchScript, which compiles the source and so misses them."""

import math
from typing import Any

import torch
from torch import Tensor

from normscope.models.fixing.template.norms import (
    GUARDED_FUNCTIONS,
    group_norm,
    layer_norm,
    rms_norm,
    scaled_dot_product_attention,
)
from normscope.models.fixing.template.sums import IN_PARTS


def rewritten_script(
    module: Any,
    numbers: tuple[float, ...],
    limit: float,
    guards_calls: bool,
    narrow: Any,
    sums: Any,
) -> Any:
    """Script a module, and make the `CodeChanges` in its graph."""
    scripted = torch.jit.script(module)
    graph = scripted.graph
    for kind, block, exponent in sums:
        split_graph(graph, IN_PARTS[kind], block, exponent)
    if guards_calls:
        guard_graph(graph)
    torch._C._jit_pass_inline(graph)
    for node in graph.findAllNodes("prim::Constant"):
        clamp_constant(node, numbers, limit)
    if narrow is not None:
        widen_graph(graph, narrow)
    return scripted


def guard_graph(graph: Any) -> None:
    by_name = {each.__name__: each for each in GUARDED_FUNCTIONS.values()}
    for node in graph.findAllNodes("prim::CallFunction"):
        called, *arguments = node.inputs()
        owner, _, name = called.type().annotation_str.rpartition(".")
        if owner.startswith("__torch__.torch.nn.functional") and name in by_name:
            replace_node(graph, node, by_name[name], arguments)
    torch._C._jit_pass_inline(graph)
    for function in layer_norm, rms_norm, group_norm, scaled_dot_product_attention:
        for node in graph.findAllNodes(f"aten::{function.__name__}"):
            replace_node(graph, node, function, list(node.inputs()))


def split_graph(graph: Any, forms: Any, block: int, exponent: int) -> None:
    torch._C._jit_pass_inline(graph)
    for name, form in forms.items():
        for node in graph.findAllNodes(f"aten::{name}"):
            with graph.insert_point_guard(node):
                arguments = [graph.insertConstant(block), graph.insertConstant(exponent)]
            arguments += node.inputs()
            taken = form.__code__.co_argcount
            # A further argument, such as a dtype or an alpha, must have its usual value.
            has_others = not all(is_usual(each) for each in arguments[taken:])
            has_text = any(each.type().kind() == "StringType" for each in arguments)
            is_of_numbers = node.output().type().kind() != "TensorType"
            if not (has_others or has_text or is_of_numbers):
                replace_node(graph, node, form, arguments[:taken])


def is_usual(value: Any) -> bool:
    return value.node().kind() == "prim::Constant" and value.toIValue() in (None, 1)


def replace_node(graph: Any, node: Any, function: Any, arguments: list[Any]) -> None:
    called = torch.jit.script(function)
    with graph.insert_point_guard(node):
        left_out = called.schema.arguments[len(arguments) :]
        defaults = [graph.insertConstant(each.default_value) for each in left_out]
        (result,) = graph.insertGraph(called.graph, arguments + defaults)
    node.output().replaceAllUsesWith(result)
    node.destroy()


def clamp_constant(node: Any, numbers: tuple[float, ...], limit: float) -> None:
    kind = node.output().type().kind()
    if kind == "FloatType" and abs(node.f("value")) in numbers:
        node.f_("value", math.copysign(limit, node.f("value")))
    elif kind == "IntType" and abs(node.i("value")) in numbers:
        node.i_("value", int(math.copysign(limit, node.i("value"))))


def widen_graph(graph: Any, narrow: Any) -> None:
    """Cast the graph's tensor inputs to fp32, and its tensor outputs to the narrow type."""
    first = next(graph.nodes())
    for value in list(graph.inputs()):
        uses = value.uses()
        widened = inserted_cast(graph, first, value, torch.float32)
        for use in uses:
            use.user.replaceInput(use.offset, widened)
    (output,) = graph.outputs()
    is_tuple = output.node().kind() == "prim::TupleConstruct"
    last = output.node() if is_tuple else graph.return_node()
    for place, value in enumerate(list(last.inputs())):
        last.replaceInput(place, inserted_cast(graph, last, value, narrow))


def inserted_cast(graph: Any, before: Any, value: Any, dtype: Any) -> Any:
    if value.type().kind() != "TensorType":
        return value
    with graph.insert_point_guard(before):
        arguments = [value, graph.insertConstant(dtype)]
        return graph.insertGraph(torch.jit.script(cast_tensor).graph, arguments)[0]


def cast_tensor(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype) if x.is_floating_point() else x

"""Layers that an exporter has written out as a chain of nodes.

Every chain has one root, of a mean or a sum of squares. From there the spread is traced back to the
input, and the divisor forward to the output. The recorded output settles what is left open.
"""

import math
import os.path
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from normscope.models.facts.calls import Call
from normscope.models.facts.recording import Adjustability
from normscope.models.onnx.graph import CASTS, Graph, attributes, name_of
from normscope.models.onnx.layer import GraphLayer, Values
from normscope.normalization.settings import Normalization

_MOVES = *CASTS, "Unsqueeze", "Reshape", "Expand"
"""What moments pass through unchanged, on their way to meet the values."""
_MEANS = "ReduceMean", "ReduceSum", "GlobalAveragePool"


class ChainError(Exception):
    """Says why the root of a spread does not belong to a layer that can be emulated."""


class _Step(NamedTuple):
    """A node with one variable operand, and a constant one."""

    node: NodeProto
    variable: str
    position: int

    @property
    def constant(self) -> str:
        return self.node.input[self.position]


@dataclass
class _Chain:
    """What has been found of a chain so far.

    `uses` are the values through which it reads its input.
    """

    reduce: NodeProto
    uses: list[str]
    is_centred: bool = False
    fields: dict[str, Any] = field(default_factory=dict)
    epsilon: _Step | None = None
    parameters: dict[str, str] = field(default_factory=dict)

    def calls(self, x: str, values: Values) -> list[Call]:
        parameters = {role: values[name] for role, name in self.parameters.items()}
        eps = float(str(values[self.epsilon.constant].reshape(())[()])) if self.epsilon else 0.0
        given = {"axes": self._axes(values, values[x].ndim), "eps": eps, **self.fields}
        readings: list[dict[str, Any]] = [{"operator": "rms"}, {"operator": "l2"}]
        if self.is_centred:
            n = math.prod(values[x].shape[axis] for axis in given["axes"])
            readings = [{"ddof": ddof} for ddof in range(min(n, 2))]
        return [Call(Normalization(**given | each), values[x], parameters) for each in readings]

    def _axes(self, values: Values, rank: int) -> tuple[int, ...]:
        if self.reduce.op_type == "GlobalAveragePool":
            return tuple(range(2, rank))
        as_input = next((values[name] for name in self.reduce.input[1:] if name), range(rank))
        return tuple(map(int, np.ravel(attributes(self.reduce).get("axes", as_input))))


def chain_at(root: NodeProto, graph: Graph) -> GraphLayer | None:
    """Return the layer around a node, if that is the root of a spread. May raise `ChainError`."""
    power = graph.number(root.input[1]) if root.op_type == "Pow" else None
    if root.op_type == "ReduceL2":
        chain: _Chain | None = _of_deviations(root, root.input[0], graph)
    elif root.op_type == "Sqrt" or power in (0.5, -0.5):
        chain = _spread(root.input[0], graph)
    else:
        return None
    if chain is None:
        return None
    output = _affine(chain, _divided(chain, root.output[0], power == -0.5, graph), graph)
    x = chain.uses[0] if len(set(chain.uses)) == 1 else graph.origin(chain.uses[0])
    nodes = graph.between(x, output)
    return GraphLayer(
        name=_shared_name(nodes) or name_of(root),
        nodes=nodes,
        inputs=(x,),
        output=output,
        calls=lambda values: chain.calls(x, values),
        access=Adjustability(shares_moments=_leaks(nodes, output, graph)),
        parameters=chain.parameters,
    )


def _with_constant(node: NodeProto | None, graph: Graph, *kinds: str) -> _Step | None:
    operands = [name for name in node.input if name] if node and node.op_type in kinds else []
    if node is None or len(operands) != 2:
        return None
    first, second = map(graph.is_constant, operands)
    if second and not first and node.input[1]:
        return _Step(node, operands[0], 1)
    commutes = node.op_type in ("Add", "Mul", "Max")
    return _Step(node, operands[1], 0) if first and not second and commutes else None


def _before(value: str, graph: Graph, *kinds: str) -> _Step | None:
    return _with_constant(graph.maker(value, *kinds, through=_MOVES), graph, *kinds)


def _reduction(value: str, graph: Graph) -> NodeProto | None:
    """Return the sum or mean that a value is, but for constant factors."""
    while step := _before(value, graph, "Mul", "Div"):
        value = step.variable
    return graph.maker(value, *_MEANS, "ReduceSumSquare", through=_MOVES)


def _squared(value: str, graph: Graph) -> str | None:
    """Return the value that this one is the square of, if any."""
    if (node := graph.maker(value, "Pow")) and graph.number(node.input[1]) == 2:
        return node.input[0]
    node = graph.maker(value, "Mul")
    return node.input[0] if node and len(set(map(graph.origin, node.input))) == 1 else None


def _centred(value: str, graph: Graph) -> list[str]:
    """Return the two uses of x, if a value is x less the mean of x."""
    node = graph.maker(value, "Sub")
    mean = node and _reduction(node.input[1], graph)
    uses = [node.input[0], mean.input[0]] if node and mean else []
    return uses if len(set(map(graph.origin, uses))) == 1 else []


def _spread(value: str, graph: Graph) -> _Chain | None:
    """Trace what is under the root back to the input."""
    if epsilon := _before(value, graph, "Add"):
        value = epsilon.variable
    floor = _before(value, graph, "Max", "Clip")
    relu = graph.maker(value, "Relu")
    value = floor.variable if floor else relu.input[0] if relu else value
    chain = _one_pass(value, graph) or _two_pass(value, graph)
    if chain and floor and graph.number(floor.constant) != 0:
        raise ChainError(
            "it puts a floor under the variance, where normscope has one under the root"
        )
    if chain:
        chain.epsilon = epsilon
        chain.fields["clamp_variance"] = bool(floor or relu)
    return chain


def _two_pass(value: str, graph: Graph) -> _Chain | None:
    if not (reduce := _reduction(value, graph)):
        return None
    summed = reduce.input[0]
    deviations = summed if reduce.op_type == "ReduceSumSquare" else _squared(summed, graph)
    return _of_deviations(reduce, deviations, graph) if deviations else None


def _of_deviations(reduce: NodeProto, deviations: str, graph: Graph) -> _Chain:
    uses = _centred(deviations, graph)
    return _Chain(reduce, uses or [deviations], is_centred=bool(uses))


def _one_pass(value: str, graph: Graph) -> _Chain | None:
    node = graph.maker(value, "Sub", through=_MOVES)
    squares = node and _two_pass(node.input[0], graph)
    mean = node and (root := _squared(node.input[1], graph)) and _reduction(root, graph)
    if not (squares and mean):
        return None
    uses = [*squares.uses, mean.input[0]]
    return _Chain(squares.reduce, uses, is_centred=True, fields={"variance": "one_pass"})


def _next(
    value: str, graph: Graph, through: tuple[str, ...] = _MOVES
) -> tuple[NodeProto | None, str]:
    """Return the only node that does something to a value, and the name under which it gets it."""
    while (node := graph.only_reader(value)) and node.op_type in through:
        value = node.output[0]
    return node, value


def _divided(chain: _Chain, value: str, is_inverse: bool, graph: Graph) -> str:
    """Follow the root to the node at which it meets the values, and return that one's output."""
    node, value = _next(value, graph)
    epsilon = _with_constant(node, graph, "Add", "Max", "Clip")
    if epsilon and not (chain.epsilon or is_inverse):
        chain.epsilon = epsilon
        chain.fields["eps_at"] = "outside" if epsilon.node.op_type == "Add" else "floor"
        node, value = _next(epsilon.node.output[0], graph)
    is_one_over = node and node.op_type == "Div" and graph.number(node.input[0]) == 1
    if node and (node.op_type == "Reciprocal" or is_one_over):
        is_inverse = not is_inverse
        node, value = _next(node.output[0], graph)
    if is_inverse and (weight := _with_constant(node, graph, "Mul")):
        chain.parameters["weight"] = weight.constant
        value = weight.node.output[0]
    for node in graph.readers(value):
        is_division = node.op_type == ("Mul" if is_inverse else "Div")
        if is_division and (output := _met(chain, node, value, graph)):
            return output
    raise ChainError("it takes the root of a spread, but does not divide the same values by it")


def _met(chain: _Chain, node: NodeProto, divisor: str, graph: Graph) -> str | None:
    values = node.input[node.input[0] == divisor]
    uses = (chain.is_centred and _centred(values, graph)) or [values]
    if graph.origin(uses[0]) != graph.origin(chain.uses[0]):
        return None
    chain.uses += uses
    if len(uses) > 1 or not chain.is_centred:
        return node.output[0]
    # TensorFlow's form is x * factor + (bias - mean * factor).
    total = graph.only_reader(node.output[0])
    if not (total and total.op_type == "Add"):
        return None
    shift = graph.maker(total.input[total.input[0] == node.output[0]], "Sub", "Add")
    for name in shift.input if shift else ():
        if graph.is_constant(name):
            chain.parameters["bias"] = name
    return total.output[0]


def _affine(chain: _Chain, output: str, graph: Graph) -> str:
    """Take in a weight and a bias that follow, and return the layer's output."""
    for role, kind in ("weight", "Mul"), ("bias", "Add"):
        node, value = _next(output, graph, CASTS)
        is_due = role not in chain.parameters and "bias" not in chain.parameters
        if is_due and (step := _with_constant(node, graph, kind)):
            chain.fields |= {"round_before_weight": value != output} if role == "weight" else {}
            chain.parameters[role] = step.constant
            output = step.node.output[0]
    return output


def _leaks(nodes: list[NodeProto], output: str, graph: Graph) -> bool:
    """Return whether anything else reads what the chain makes on the way."""
    made = {node.output[0] for node in nodes}
    return any(
        value in graph.outputs or any(each.output[0] not in made for each in graph.readers(value))
        for value in made - {output}
    )


def _shared_name(nodes: list[NodeProto]) -> str:
    prefix = os.path.commonprefix([name_of(node) for node in nodes])  # noqa: RUF071 (no paths)
    name = re.sub(r"[/._:]*[^/._:]*$", "", prefix)
    return "" if name == "node" else name

"""A normalization layer in a graph, be it one node or several."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from onnx import NodeProto

from normscope.formats import Array
from normscope.loading.layers import OnnxLayer
from normscope.models.facts.calls import Call
from normscope.models.facts.recording import Adjustability
from normscope.models.onnx.graph import name_of, uses

Values = Mapping[str, Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphLayer:
    """A normalization layer of a graph, with what is needed to record it and to mend it.

    Attributes:
        inputs: The values whose sum it normalizes.
        parameters: The values that serve as its weight, bias, mean and variance, by role.
        calls: From the values that its nodes read, each reading of it that the graph leaves open.
        is_per_channel: Whether those parameters are vectors that lie along axis 1.
        single: The layer's description, if it is one of ONNX's standard normalization nodes.
        sum_output: Where it also hands on the sum of its inputs.
    """

    name: str
    nodes: list[NodeProto]
    inputs: tuple[str, ...]
    output: str
    calls: Callable[[Values], list[Call]]
    access: Adjustability
    parameters: Mapping[str, str]
    is_per_channel: bool = False
    sum_output: str | None = None
    single: OnnxLayer | None = None

    @property
    def node_names(self) -> tuple[str, ...]:
        return tuple(map(name_of, self.nodes))

    @property
    def operands(self) -> set[str]:
        """The values that enter the layer's nodes from outside."""
        made = {node.output[0] for node in self.nodes}
        return {name for node in self.nodes for name in uses(node)} - made

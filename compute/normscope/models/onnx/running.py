"""One run of a graph on one feed, with any error placed at the node that raised it."""

import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from onnx import NodeProto

from normscope.errors import InputError
from normscope.formats import Array
from normscope.models.facts.operations import Operation
from normscope.models.facts.outputs import Output, flattened
from normscope.models.failures import failing_as
from normscope.models.inputs.batches import Batch, shapes_of
from normscope.models.network import Stop, stopped
from normscope.models.onnx.graph import first_output, name_of
from normscope.models.onnx.layer import GraphLayer, Values
from normscope.models.onnx.runtime import NodeStep, Program, Visit, is_narrow


def run_once(
    program: Program,
    name: str,
    outputs: list[str],
    feed: Values,
    step: NodeStep,
    layers: Iterable[GraphLayer],
    visit: Visit | None,
) -> Output:
    """Return the outputs of the model called `name`, with each node computed by `step`."""
    begun: list[NodeProto] = []

    def noted(node: NodeProto, values: Values) -> dict[str, Any]:
        begun[:] = [node]
        return step(node, values)

    with stopping(f"{name} fails on {shapes_of(Batch((), dict(feed)))}", begun):
        found = program.run(feed, outputs, noted, layers, visit)
    return output_of(found)


@contextlib.contextmanager
def stopping(what: str, begun: list[NodeProto]) -> Iterator[None]:
    """Raise any error in the block as a stop at the node in `begun`, if there is one."""
    try:
        with failing_as(what):
            yield
    except InputError as error:
        stop = Stop("", [])
        for node in begun:
            operation = Operation(first_output(node), name_of(node), node.op_type, None, [])
            stop = Stop(operation.place, [operation.place], operation)
        raise stopped(error, stop) from error.__cause__ or error


def output_of(outputs: dict[str, Any]) -> Output:
    """Return the leaves of a graph's outputs."""

    def as_array(value: Any) -> Array:
        return value.astype(np.float32) if is_narrow(value) else np.asarray(value)

    def whole() -> Any:
        copies = {
            name: as_array(value).copy() if isinstance(value, np.ndarray) else copy.deepcopy(value)
            for name, value in outputs.items()
        }
        return next(iter(copies.values())) if len(copies) == 1 else copies

    return flattened(outputs, as_array)._replace(whole=whole)

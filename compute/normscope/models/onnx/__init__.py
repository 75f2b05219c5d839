"""ONNX models. Their layers are single nodes or chains, and they run on ONNX Runtime."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from normscope.errors import InputError
from normscope.formats import Array
from normscope.models.batches import Batch, Given, describe
from normscope.models.calls import Call
from normscope.models.failures import failing_as
from normscope.models.network import LayerSettings, Output, Repair
from normscope.models.onnx import inputs
from normscope.models.onnx.finding import find_layers
from normscope.models.onnx.graph import Graph, load_model
from normscope.models.onnx.layer import GraphLayer, Values
from normscope.models.onnx.rewriting import Fix, write_repaired
from normscope.models.onnx.runtime import Visit, run_in_stretches
from normscope.models.recording import Framework, Recorder


class OnnxNetwork:
    """The `Network` of an ONNX file."""

    framework: Framework = "onnx"

    def __init__(self, path: Path, given: list[Given] | None, max_values: int) -> None:
        self._path = path
        self._model = load_model(path, max_values)
        self._graph = Graph(self._model.graph, path.parent)
        self._layers, self._unrecognised = find_layers(self._model, self._graph)
        self._choices: dict[str, int] = {}
        self._dtypes: dict[str, np.dtype[Any]] = {}
        self.name = path.name
        self.is_made_up = given is None
        given = given or [inputs.made_up(self._graph, max_values)]
        self._feeds = [inputs.checked(self._graph, each) for each in given]
        self.inputs = describe([Batch((), feed) for feed in self._feeds])

    def record(self, recorder: Recorder) -> Iterator[Output | None]:
        def record(layer: GraphLayer, values: Values) -> Array:
            y = values[layer.output]
            self._dtypes |= {name: values[name].dtype for name in layer.operands}
            if y.size and (call := self._recognised(layer, values)):
                recorder.add(layer.name, call, layer.node_names, layer.access)
            elif y.size:
                recorder.refuse(layer.name, "no operator gives its output")
            return y

        recorder.unrecognised |= self._unrecognised
        yield from self._run(self._layers, record)
        for layer in (each for each in self._layers if each.name not in self._choices):
            recorder.refuse(layer.name, "nothing enters it on these inputs")

    def run(self, emulated: LayerSettings) -> Iterator[Output | None]:
        def emulate(layer: GraphLayer, values: Values) -> Array:
            if not (y := values[layer.output]).size:
                return y
            call = layer.calls(values)[self._choices[layer.name]]
            return call.emulated(emulated[layer.name]).astype(y.dtype)

        return self._run([layer for layer in self._layers if layer.name in emulated], emulate)

    def emulating(self, emulated: LayerSettings) -> AbstractContextManager[None]:
        raise InputError("only a PyTorch model can be made to emulate its layers")

    def write_fixed(self, path: Path, repairs: list[Repair]) -> None:
        layers = {layer.name: layer for layer in self._layers}
        fixes = [Fix(layers[layer.name], fix, self._dtypes) for layer, fix in repairs]
        write_repaired(path, self._path, self._model, fixes)

    def _recognised(self, layer: GraphLayer, values: Values) -> Call | None:
        """Return the reading of a chain that fits best, which must then fit every later batch."""
        try:
            calls = layer.calls(values)
            misfits = [call.misfit(values[layer.output]) for call in calls]
        except (ValueError, IndexError):  # Its axes or parameters are no normalization's.
            return None
        choice = self._choices.setdefault(layer.name, misfits.index(min(misfits)))
        return calls[choice] if misfits[choice] <= 1 else None

    def _run(self, layers: list[GraphLayer], visit: Visit) -> Iterator[Output | None]:
        names = self._graph.outputs
        wanted = "logits" if "logits" in names else names[0]
        for feed in self._feeds:
            with failing_as(f"{self.name} fails on {describe([Batch((), feed)])}"):
                y = run_in_stretches(self._model, self._path.parent, feed, layers, visit, wanted)
            has_numbers = isinstance(y, np.ndarray) and y.dtype.kind in "biuf" and y.size
            yield Output(y, wanted == "logits") if has_numbers else None

"""ONNX models. Their layers are single nodes or chains, and they run on ONNX Runtime."""

import contextlib
import copy
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto

from normscope.errors import InputError
from normscope.files.onnx_models import is_external
from normscope.formats import Array
from normscope.models.facts.calls import Call
from normscope.models.facts.choices import ChangedChoice
from normscope.models.facts.fix import Fix
from normscope.models.facts.lazy_lists import mapped
from normscope.models.facts.operations import (
    Exemptions,
    Keys,
    NarrowDevice,
    Operation,
    OperationTrace,
)
from normscope.models.facts.outputs import Output
from normscope.models.facts.recording import Framework, InputSummary, Recorder, Unrecognised
from normscope.models.failures import failing_as
from normscope.models.inputs import processors
from normscope.models.inputs.batches import Batch, Given, summary_of
from normscope.models.inputs.data_sets import ScanInputs
from normscope.models.inputs.labels import labels_beside, with_words
from normscope.models.inputs.processors import Processor
from normscope.models.network import LayerSettings, Outputs
from normscope.models.onnx import inputs
from normscope.models.onnx.converting import Converter, narrow_share
from normscope.models.onnx.editing import write_model
from normscope.models.onnx.finding import find_layers
from normscope.models.onnx.graph import (
    Graph,
    first_output,
    fixed_shapes,
    is_quantized,
    load_model,
    name_of,
    nodes_in,
    tensors_in,
)
from normscope.models.onnx.layer import GraphLayer, Values
from normscope.models.onnx.narrow import GraphRounding
from normscope.models.onnx.rewriting import fixed_model
from normscope.models.onnx.running import output_of, run_once, stopping
from normscope.models.onnx.runtime import NARROW, NodeStep, Program, Visit, is_narrow, is_real
from normscope.models.onnx.tracing import Tracer
from normscope.models.onnx.whole import run_whole
from normscope.running.memo import Memo


class OnnxNetwork:
    """The `Network` of an ONNX model whose external weights lie beside `path`."""

    framework: Framework = "onnx"
    has_checkpoint = False

    def __init__(self, path: Path, model: onnx.ModelProto) -> None:
        self._path = path
        self._original = model
        self.name = path.name
        self._use(model)
        self._fix: Fix | None = None
        self._is_widened = False
        self._feeds: Sequence[dict[str, Array]] = []
        self._processor = Processor("")
        self.input_names: Sequence[str] = []
        self.inputs = InputSummary("arrays")
        self.is_made_up = False
        self.takes: frozenset[str] = frozenset()

    @classmethod
    def open(
        cls, path: Path, given: ScanInputs | None, max_values: int, processor: str
    ) -> "OnnxNetwork":
        network = cls(path, load_model(path, max_values))
        graph = network._graph
        processor = processor or inputs.processor_beside(path)
        network.is_made_up = given is None
        network.takes = processors.kinds_taken(graph.inputs if processor else ())
        network._processor = Processor(processor)

        def prepare(one: Given) -> dict[str, Array]:
            with failing_as(f"cannot prepare inputs for {path.name}"):
                batch = inputs.processed(graph, one, network._processor, max_values)
                return inputs.checked(graph, batch)

        given = given or ScanInputs([inputs.made_up(graph, max_values)])
        network._feeds = given.prepared(network.takes, prepare)
        network.input_names = given.names
        is_arrays = given.summary.kind == "arrays"  # The graph has a name for each of those.
        network.inputs = summary_of(Batch((), network._feeds[0])) if is_arrays else given.summary
        return network

    @property
    def batch_count(self) -> int:
        return len(self._feeds)

    def record(self, recorder: Recorder) -> Outputs:
        shapes = self._shapes(None, lambda: fixed_shapes(self._model) if self._layers else {})

        def record(layer: GraphLayer, values: Values) -> Array:
            y = values[layer.output]
            if y.size and (call := self._recognised(layer, values)):
                shape = shapes.get(layer.inputs[0], ())
                is_fixed = len(shape) == y.ndim and all(shape[a] > 0 for a in call.settings.axes)
                access = replace(layer.access, has_fixed_size=is_fixed)
                recorder.add(layer.name, call, layer.node_names, access)
            elif y.size:
                recorder.refuse(layer.name, Unrecognised("no operator gives its output", True))
            return y

        recorder.unrecognised |= self._unrecognised
        yield from self._run(self._own_step, self._layers, record)
        for layer in (each for each in self._layers if each.name not in self._choices):
            recorder.refuse(layer.name, Unrecognised("nothing enters it on these inputs"))
        recorder.meets_narrow = self._has_narrow_values
        recorder.operations = len(self._model.graph.node)
        recorder.is_quantized = any(map(is_quantized, nodes_in(self._model.graph)))

    def run(self, emulated: LayerSettings) -> Outputs:
        return self._run(self._own_step, self._named(emulated), partial(self._emulate, emulated))

    def emulating(self, emulated: LayerSettings) -> contextlib.AbstractContextManager[None]:
        raise InputError("only a PyTorch model can be made to emulate its layers")

    def trace(self, layers: Collection[str], device: NarrowDevice, probe: bool) -> OperationTrace:
        rounding = self._rounding(device) if probe else None
        named = self._named(layers)
        tracer = Tracer(self._program, self._graph, named, device, rounding)
        for feed in self._feeds:
            tracer.begin(feed)
            self._run_one(feed, tracer.step, named, tracer.visit)
        return tracer.trace

    def tensor_of(self, key: Hashable, layers: Collection[str], operand: bool) -> Array:
        captured = (self._captured(feed, frozenset([key]), operand) for feed in self._feeds)
        found = [
            next((each for each in each[key].values() if is_real(each)), None) for each in captured
        ]
        if not (tensors := [x for x in found if x is not None]):
            raise InputError("this cause has no tensor to show")
        return max(tensors, key=lambda x: np.abs(x).max())

    def run_rounded(
        self, device: NarrowDevice, layers: LayerSettings, exempt: Exemptions
    ) -> Outputs:
        rounding = self._rounding(device)
        is_strict = device.target == "strict"
        whole = self._named(layers) if is_strict else []
        # The moments that a layer hands on are not emulated, so its nodes are rounded as well.
        closed = [layer for layer in whole if not layer.access.shares_moments]
        unrounded = exempt.wide | exempt.own_wide
        unrounded |= {first_output(node) for layer in closed for node in layer.nodes}
        emulated = [layer for layer in whole if layer.output not in exempt.wide]

        def step(decisions: dict[Hashable, Any], node: NodeProto, values: Values) -> dict[str, Any]:
            if (key := first_output(node)) in decisions:
                return decisions[key]
            if key in unrounded:
                return self._program.exactly(node, values)
            return rounding.run(node, values, device)

        visited = [] if device.only_overflows else emulated
        visit = partial(self._emulate, layers)
        for feed in self._feeds:
            decisions = self._captured(feed, exempt.replayed) if exempt.replayed else {}
            yield self._run_one(feed, partial(step, decisions), visited, visit)

    def run_converted(
        self, device: NarrowDevice, layers: Collection[str], own_wide: set[Hashable]
    ) -> Outputs:
        # An fp32 graph keeps no trace of a model's casts, so all of it is rounded.
        if not (self._fix or self._is_converted):
            yield from self.run_rounded(device, {}, Exemptions())
            return
        converted = self._converted()
        rounding = GraphRounding(converted._program, device)

        def step(node: NodeProto, values: Values) -> dict[str, Any]:
            results = converted._program.as_stored(node, values)
            if any(map(is_real, results.values())) and not any(map(is_narrow, results.values())):
                own_wide.add(first_output(node))
            dtype = NARROW[device.format.name]
            return {
                name: rounding.rounded(x).astype(dtype) if is_narrow(x) else x
                for name, x in results.items()
            }

        yield from converted._run(step)

    def run_written(self, convert: bool) -> Outputs:
        written = self._converted() if convert else self
        runs = run_whole(written._model, self._path.parent, self._is_split, written._feeds)
        with stopping(f"ONNX Runtime cannot run the fixed {self.name}", []):
            for feed, outputs in zip(written._feeds, runs, strict=True):
                if outputs is None:
                    yield written._run_one(feed, written._own_step)
                else:
                    yield output_of(outputs)

    def narrow_share(self) -> float:
        return narrow_share(self._converted()._model, self._fix.wide if self._fix else [])

    def names_of(self, region: Iterable[Operation]) -> list[str]:
        return list(map(name_of, self._graph.without_gaps({str(each.key) for each in region})))

    def with_words(self, choice: ChangedChoice) -> ChangedChoice:
        labels = labels_beside(self._processor.origin)
        return with_words(choice, labels, self._processor, self._feeds[choice.batch])

    def on_batches(self, chosen: Sequence[int]) -> "OnnxNetwork":
        other = copy.copy(self)
        other._feeds = [self._feeds[index] for index in chosen]
        return other

    def widened(self) -> "OnnxNetwork":
        other = copy.copy(self)
        other._is_widened = True
        return other

    def with_fix(self, fix: Fix) -> "OnnxNetwork":
        self._roundings.clear()  # Memory then holds the rounded weights of one model at a time.
        other = copy.copy(self)
        with failing_as("cannot apply the fix"):
            other._use(fixed_model(self._model, self._program, self._layers, fix))
        other._fix = fix
        return other

    def write_fixed(self, path: Path, fix: Fix, *, convert: bool, as_folder: bool) -> None:
        if as_folder or path.suffix.lower() == ".py":
            raise InputError(f"the fix for an ONNX model is a model; end {path.name} in .onnx")
        fixed = self.with_fix(fix)
        model = fixed._converted()._model if convert else fixed._model
        with failing_as("ONNX Runtime cannot load the fixed model, so it was not written"):
            list(run_whole(model, self._path.parent, self._is_split, feeds=()))
        write_model(path, model, self._path.parent, self._is_split)

    def _use(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._graph = Graph(model.graph, self._path.parent)
        self._program = Program(model, self._path.parent)
        self._layers, self._unrecognised = find_layers(model, self._graph)
        self._choices: dict[str, int] = {}
        self._roundings: Memo[GraphRounding] = Memo()
        self._shapes: Memo[dict[str, tuple[int, ...]]] = Memo()
        self._conversions: Memo[OnnxNetwork] = Memo()

    @property
    def _is_split(self) -> bool:
        return any(map(is_external, tensors_in(self._original.graph)))

    @property
    def _has_narrow_values(self) -> bool:
        return any(dtype in NARROW.values() for dtype in self._program.dtypes.values())

    @property
    def _is_converted(self) -> bool:
        """Whether the model's inputs or most of its weights are narrow already."""
        if not self._has_narrow_values:
            return False
        has_narrow_inputs = any(map(is_narrow, self._feeds[0].values()))
        return has_narrow_inputs or narrow_share(self._original, []) > 0.5

    @property
    def _own_step(self) -> NodeStep:
        return self._program.exactly if self._is_widened else self._program.as_stored

    def _converted(self) -> "OnnxNetwork":
        """Return this model in its fix's format. One that is narrow already keeps its own casts."""
        fix = self._fix
        if fix and fix.format not in NARROW:
            raise InputError(f"convert is for fp16 and bf16, not for {fix.format}")
        if not self._program.dtypes:
            self._run_one(self._feeds[0], self._program.as_stored)
        if fix is None or self._is_converted:
            return self

        def convert() -> "OnnxNetwork":
            converter = Converter(self._model, self._program, NARROW[fix.format])
            converted = copy.copy(self)
            converted._use(converter.converted(set(fix.wide)))
            return converted

        @np.errstate(over="ignore")
        def narrow(feed: dict[str, Array]) -> dict[str, Array]:
            return inputs.checked(other._graph, Batch((), feed))

        other = copy.copy(self._conversions(fix.format, convert))
        other._feeds = mapped(narrow, self._feeds)
        return other

    def _rounding(self, device: NarrowDevice) -> GraphRounding:
        if device.only_overflows:
            return GraphRounding(self._program, device)
        return self._roundings(device.rounding, partial(GraphRounding, self._program, device))

    def _captured(self, feed: Values, keys: Keys, operands: bool = False) -> dict[Hashable, Any]:
        """Return the exact results of some nodes, by key, after their operands if asked for."""
        found: dict[Hashable, Any] = {}

        def step(node: NodeProto, values: Values) -> dict[str, Any]:
            results = self._program.exactly(node, values)
            if first_output(node) in keys:
                read = self._program.operands(node, values) if operands else {}
                found[first_output(node)] = read | results
            return results

        self._run_one(feed, step)
        return found

    def _named(self, names: Collection[str]) -> list[GraphLayer]:
        return [layer for layer in self._layers if layer.name in names]

    def _emulate(self, emulated: LayerSettings, layer: GraphLayer, values: Values) -> Array:
        if not (y := values[layer.output]).size:
            return y
        call = layer.calls(values)[self._choices[layer.name]]
        return call.emulated(emulated[layer.name]).astype(y.dtype)

    def _recognised(self, layer: GraphLayer, values: Values) -> Call | None:
        """Return the reading of a chain that fits best, which must then fit every later batch."""
        try:
            calls = layer.calls(values)
            misfits = [call.misfit(values[layer.output]) for call in calls]
        except (ValueError, IndexError):  # The axes or parameters do not fit a normalization.
            return None
        choice = self._choices.setdefault(layer.name, misfits.index(min(misfits)))
        return calls[choice] if misfits[choice] <= 1 else None

    def _run(
        self, step: NodeStep, layers: Iterable[GraphLayer] = (), visit: Visit | None = None
    ) -> Outputs:
        return (self._run_one(feed, step, layers, visit) for feed in self._feeds)

    def _run_one(
        self,
        feed: Values,
        step: NodeStep,
        layers: Iterable[GraphLayer] = (),
        visit: Visit | None = None,
    ) -> Output:
        return run_once(self._program, self.name, self._graph.outputs, feed, step, layers, visit)

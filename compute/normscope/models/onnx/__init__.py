"""ONNX models. Their layers are single nodes or chains, and they run on ONNX Runtime."""

import copy
from collections.abc import Collection, Hashable, Iterable
from contextlib import AbstractContextManager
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
from normscope.models.facts.fix import Fix
from normscope.models.facts.operations import Device, Keys, Operation, Trace
from normscope.models.facts.recording import Framework, Recorder
from normscope.models.failures import failing_as
from normscope.models.inputs import processors
from normscope.models.inputs.batches import Batch, Given, describe
from normscope.models.network import LayerSettings, NarrowRun, Output, Outputs
from normscope.models.onnx import inputs
from normscope.models.onnx.converting import Converter
from normscope.models.onnx.editing import write_model
from normscope.models.onnx.finding import find_layers
from normscope.models.onnx.graph import Graph, first_output, load_model, name_of, tensors_in
from normscope.models.onnx.layer import GraphLayer, Values
from normscope.models.onnx.narrow import Rounding
from normscope.models.onnx.rewriting import fixed_model
from normscope.models.onnx.runtime import NARROW, Program, Step, Visit, is_narrow, is_real
from normscope.models.onnx.tracing import Tracer
from normscope.running.memo import Memo


class OnnxNetwork:
    """The `Network` of an ONNX model whose external weights lie beside `path`."""

    framework: Framework = "onnx"
    has_checkpoint = False

    def __init__(self, path: Path, model: onnx.ModelProto) -> None:
        self._path, self.name = path, path.name
        self._use(model)
        self._fix: Fix | None = None
        self._is_widened = False
        self._feeds: list[dict[str, Array]] = []
        self.inputs, self.is_made_up = "", False
        self.takes: frozenset[str] = frozenset()

    @classmethod
    def open(
        cls, path: Path, given: list[Given] | None, max_values: int, processor: str
    ) -> "OnnxNetwork":
        network = cls(path, load_model(path, max_values))
        graph, processor = network._graph, processor or inputs.processor_beside(path)
        network.is_made_up = given is None
        network.takes = processors.kinds_taken(graph.inputs if processor else ())
        given = given or [inputs.made_up(graph, max_values)]
        batches = (inputs.processed(graph, each, processor, max_values) for each in given)
        network._feeds = [inputs.checked(graph, batch) for batch in batches]
        pairs = zip(given, network._feeds, strict=True)
        named = [Batch((), feed) if isinstance(each, Batch) else each for each, feed in pairs]
        network.inputs = describe(named)
        return network

    @property
    def batch_count(self) -> int:
        return len(self._feeds)

    def record(self, recorder: Recorder) -> Outputs:
        def record(layer: GraphLayer, values: Values) -> Array:
            y = values[layer.output]
            if y.size and (call := self._recognised(layer, values)):
                recorder.add(layer.name, call, layer.node_names, layer.access)
            elif y.size:
                recorder.refuse(layer.name, "no operator gives its output")
            return y

        recorder.unrecognised |= self._unrecognised
        yield from self._run(self._own_step, self._layers, record)
        for layer in (each for each in self._layers if each.name not in self._choices):
            recorder.refuse(layer.name, "nothing enters it on these inputs")

    def run(self, emulated: LayerSettings) -> Outputs:
        return self._run(self._own_step, self._named(emulated), partial(self._emulate, emulated))

    def emulating(self, emulated: LayerSettings) -> AbstractContextManager[None]:
        raise InputError("only a PyTorch model can be made to emulate its layers")

    def trace(self, layers: Collection[str], device: Device, probe: bool) -> Trace:
        rounding = self._rounding(device) if probe else None
        named = self._named(layers)
        tracer = Tracer(self._program, self._graph, named, device.format.largest, rounding)
        for feed in self._feeds:
            tracer.begin(feed)
            self._run_one(feed, tracer.step, named, tracer.visit)
        return tracer.trace

    def tensor_of(self, key: Hashable, layers: Collection[str], operand: bool) -> Array:
        found: list[Array] = []

        def step(node: NodeProto, values: Values) -> dict[str, Any]:
            results = self._program.exactly(node, values)
            if first_output(node) == key:
                operands = self._program.operands(node, values).values() if operand else ()
                found.append(next(filter(is_real, (*operands, *results.values()))))
            return results

        list(self._run(step))
        return max(found, key=lambda x: np.abs(x).max())

    def run_rounded(self, device: Device, layers: LayerSettings, wide: Keys) -> Outputs:
        rounding, is_strict = self._rounding(device), device.target == "strict"
        whole = self._named(layers) if is_strict else []
        unrounded = wide | {first_output(node) for layer in whole for node in layer.nodes}

        def step(node: NodeProto, values: Values) -> dict[str, Any]:
            if first_output(node) in unrounded:
                return self._program.exactly(node, values)
            return rounding.run(node, values, is_strict)

        emulated = [layer for layer in whole if layer.output not in wide]
        return self._run(step, emulated, partial(self._emulate, layers))

    def run_converted(self, device: Device, layers: Collection[str]) -> NarrowRun:
        if not (self._fix or self._is_narrow):  # An fp32 graph keeps no trace of a model's casts.
            return NarrowRun(self.run_rounded(device, {}, frozenset()), set(), [])
        converted = self._converted(self._fix) if self._fix else self
        rounding, dtype = Rounding(converted._program, device), NARROW[device.format.name]
        own_wide: set[Hashable] = set()

        def step(node: NodeProto, values: Values) -> dict[str, Any]:
            results = converted._program.as_stored(node, values)
            if not any(map(is_narrow, results.values())):
                own_wide.add(first_output(node))
            return {
                n: rounding.rounded(x).astype(dtype) if is_narrow(x) else x
                for n, x in results.items()
            }

        return NarrowRun(converted._run(step), own_wide, [])

    def names_of(self, region: Iterable[Operation]) -> list[str]:
        return list(map(name_of, self._graph.without_gaps({str(each.key) for each in region})))

    def on_batches(self, chosen: slice) -> "OnnxNetwork":
        other = copy.copy(self)
        other._feeds = self._feeds[chosen]
        return other

    def widened(self) -> "OnnxNetwork":
        if self._is_widened or not self._is_narrow:
            return self
        other = copy.copy(self)
        other._is_widened = True
        return other

    def with_fix(self, fix: Fix) -> "OnnxNetwork":
        self._roundings.clear()  # Memory then holds the rounded weights of one model at a time.
        other = copy.copy(self)
        other._use(fixed_model(self._model, self._program, self._layers, fix))
        other._fix = fix
        return other

    def write_fixed(self, path: Path, fix: Fix, *, convert: bool, as_folder: bool) -> None:
        if as_folder or path.suffix.lower() == ".py":
            raise InputError(f"the fix for an ONNX model is a model; end {path.name} in .onnx")
        fixed = self.with_fix(fix)
        model = fixed._converted(fix)._model if convert else fixed._model
        is_split = any(map(is_external, tensors_in(self._model.graph)))
        write_model(path, model, self._path.parent, is_split)

    def _use(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._graph = Graph(model.graph, self._path.parent)
        self._program = Program(model, self._path.parent)
        self._layers, self._unrecognised = find_layers(model, self._graph)
        self._choices: dict[str, int] = {}
        self._roundings: Memo[Rounding] = Memo()

    @property
    def _is_narrow(self) -> bool:
        return any(dtype in NARROW.values() for dtype in self._program.dtypes.values())

    @property
    def _own_step(self) -> Step:
        return self._program.exactly if self._is_widened else self._program.as_stored

    def _converted(self, fix: Fix) -> "OnnxNetwork":
        """Return this model in the fix's format. One that is narrow already keeps its own casts."""
        if fix.format not in NARROW:
            raise InputError(f"convert is for fp16 and bf16, not for {fix.format}")
        if not self._program.dtypes:
            self._run_one(self._feeds[0], self._program.as_stored)
        if self._is_narrow:
            return self
        converter = Converter(self._model, self._program, NARROW[fix.format])
        other = copy.copy(self)
        other._use(converter.converted(set(fix.wide)))
        with np.errstate(over="ignore"):
            other._feeds = [inputs.checked(other._graph, Batch((), feed)) for feed in self._feeds]
        return other

    def _rounding(self, device: Device) -> Rounding:
        return self._roundings(device[1:], partial(Rounding, self._program, device))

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
        self, step: Step, layers: Iterable[GraphLayer] = (), visit: Visit | None = None
    ) -> Outputs:
        return (self._run_one(feed, step, layers, visit) for feed in self._feeds)

    def _run_one(
        self,
        feed: Values,
        step: Step,
        layers: Iterable[GraphLayer] = (),
        visit: Visit | None = None,
    ) -> Output | None:
        names = self._graph.outputs
        wanted = "logits" if "logits" in names else names[0]
        with failing_as(f"{self.name} fails on {describe([Batch((), dict(feed))])}"):
            y = self._program.run(feed, wanted, step, layers, visit)
        has_numbers = is_real(y) or (isinstance(y, np.ndarray) and y.dtype.kind in "biu" and y.size)
        return Output(y, wanted == "logits") if has_numbers else None

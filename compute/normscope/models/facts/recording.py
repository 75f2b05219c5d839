"""What one run of a model leaves behind: each layer's inputs, parameters and settings."""

import hashlib
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from normscope.diagnosis.report import Report
from normscope.files.entry import Entry
from normscope.formats import Array
from normscope.models.facts.array_store import ArrayStore
from normscope.models.facts.assessment import Assessment, Cause, Conditions
from normscope.models.facts.calls import Call
from normscope.models.facts.fix import ModuleLayout
from normscope.models.facts.outputs import Metric
from normscope.normalization.operators import OPERATORS
from normscope.normalization.precision import Precision
from normscope.normalization.problem import Problem
from normscope.normalization.settings import Normalization

Framework = Literal["pytorch", "onnx"]
NO_TENSORS = "the recording holds no tensors"
FEW_BATCHES = 8
"""So many batches are held together. More are a data set, which runs one input at a time."""


@dataclass(frozen=True)
class InputSummary:
    """What a model ran on.

    Attributes:
        kind: One text, image or sound; one batch of arrays; or several batches of any kind.
        excerpt: The start of the text, or the name of the file, which a recording leaves out.
        shapes: The names and shapes of the arrays, as they are shown.
    """

    kind: Literal["text", "image", "sound", "arrays", "batches"]
    excerpt: str = ""
    shapes: str = ""
    batches: int = 1


@dataclass(frozen=True)
class Adjustability:
    """What a fix can do to a layer.

    Attributes:
        can_be_guarded: Whether a guard would do all that the layer does.
        shares_moments: Whether other nodes read its moments, so that its input keeps its scale.
        has_fixed_size: Whether the layer takes sets of only one size.
        module: The layout of a PyTorch layer.
    """

    can_be_guarded: bool = True
    shares_moments: bool = False
    has_fixed_size: bool = False
    module: ModuleLayout | None = None


@dataclass(frozen=True)
class Unrecognised:
    """Something that may be a normalization, but is not among the layers.

    Attributes:
        has_run: Whether it ran in plain sight, so that a verdict judges each of its steps.
        caller: For a call of a function that a fix can guard, the module that makes the call.
    """

    reason: str
    has_run: bool = False
    caller: str | None = None


@dataclass(frozen=True, eq=False)
class StoredCalls:
    """Calls on disk that make one tensor together. The inputs are joined along the first axis."""

    settings: Normalization
    inputs: list[Entry]
    parameters: Mapping[str, Entry]

    @property
    def set_size(self) -> int:
        """The number of values in the largest set."""
        sizes = (math.prod(each.shape[a] for a in self.settings.axes) for each in self.inputs)
        return max(sizes) // self.settings.groups

    def read(self) -> Call:
        first, *others = arrays = [entry.read() for entry in self.inputs]
        if any(each.shape[1:] != first.shape[1:] for each in others):
            arrays = [each.reshape(-1, *_set_shape(self.settings, each.shape)) for each in arrays]
        parameters = {role: entry.read() for role, entry in self.parameters.items()}
        return Call(self.settings, np.concatenate(arrays) if others else first, parameters)


@dataclass(frozen=True, eq=False)
class RecordedLayer:
    """A layer over all its calls.

    Attributes:
        nodes: The names by which a converter knows it.
        parts: More than one only if its calls have sets of different shapes.
    """

    name: str
    nodes: tuple[str, ...]
    access: Adjustability
    parts: list[StoredCalls]

    @property
    def settings(self) -> Normalization:
        return self.parts[0].settings

    def problems(self, settings: Normalization) -> list[Problem]:
        """Read the layer's calls, as problems under these settings."""
        return [part.read().problem(settings) for part in self.parts]


class Emulation(NamedTuple):
    """A run with one layer in some precision, or all of them. Only version 1 has a `fix`."""

    precision: Precision
    layer: str | None = None
    fix: Literal["widen", "in_place"] | None = None
    flushes: bool = False


class LayerConditions(NamedTuple):
    """All that the diagnosis of a layer on its recorded input depends on."""

    precision: Precision
    flush_to_zero: bool
    widen: bool


@dataclass(frozen=True)
class LayerFigures:
    """What the diagnosis of a layer has found, perhaps with OpenVINO's one-pass variance."""

    report: Report
    largest_input: float
    is_one_pass: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Recording:
    """All that a scan needs, apart from the model itself for effects that are not here yet.

    A recording never changes. A scan that learns more makes a new one.

    Attributes:
        is_made_up: Whether no inputs were given.
        is_quantized: Whether the model already computes some of its steps in integers.
        layer_batches: For a data set, the number of its inputs that the layers were recorded on.
        metric: What the effect of a layer measures.
        effects: The effects of layers that have been measured so far.
        assessments: The verdicts that have been reached so far.
        tensors: The values that go wrong at some causes, by `tensor_key`.
        has_tensors: Whether the layers' arrays can be read. Otherwise only their shapes are known.
        figures: What stands in for those arrays: the figures of each layer, by its name.
    """

    model: str
    framework: Framework
    inputs: InputSummary
    is_made_up: bool
    layers: list[RecordedLayer]
    unrecognised: Mapping[str, Unrecognised]
    metric: Metric
    is_quantized: bool = False
    layer_batches: int | None = None
    effects: Mapping[Emulation, float] = field(default_factory=dict)
    assessments: Mapping[Conditions, Assessment] = field(default_factory=dict)
    tensors: Mapping[str, Entry] = field(default_factory=dict)
    has_tensors: bool = True
    figures: Mapping[LayerConditions, Mapping[str, LayerFigures]] = field(default_factory=dict)


def tensor_key(cause: Cause) -> str:
    """Return the name under which a recording keeps the values that go wrong at a cause."""
    what = "operand" if cause.shows_operand else "result"
    return f"causes/{cause.position}-{'terms' if cause.kind == 'accumulation' else what}"


class Recorder:
    """Takes calls as they happen. A layer that is refused once is no layer.

    Attributes:
        meets_narrow: Whether the model, as it is, holds or makes any fp16 or bf16 tensor.
        is_quantized: Whether the model holds weights, or computes some steps, in integers.
        hidden: By place, what the model computes out of the sight of a trace, such as "NumPy".
        operations: The number of operations in one run, or of nodes in the graph.
    """

    def __init__(self) -> None:
        self.store = ArrayStore()
        self.meets_narrow = False
        self.is_quantized = False
        self.operations = 0
        self.hidden: dict[str, str] = {}
        self.unrecognised: dict[str, Unrecognised] = {}
        self._dropped: set[str] = set()
        self._layers: dict[str, RecordedLayer] = {}
        self._parts: dict[Hashable, StoredCalls] = {}

    @property
    def layers(self) -> list[RecordedLayer]:
        """The recognised layers, in the order of their first call."""
        return [each for name, each in self._layers.items() if name not in self._dropped]

    def refuse(self, name: str, why: Unrecognised) -> None:
        """List something as unrecognised, and forget any of its calls."""
        self.unrecognised.setdefault(name, why)
        self.drop(name)

    def drop(self, name: str) -> None:
        """Forget the calls of something that has turned out to be no normalization."""
        self._dropped.add(name)

    def add(self, name: str, call: Call, nodes: tuple[str, ...], access: Adjustability) -> None:
        layer = self._layers.setdefault(name, RecordedLayer(name, nodes, access, []))
        digests = tuple(map(_digest, call.parameters.values()))
        key = name, call.settings, digests, _shared_shape(call) or object()
        if key not in self._parts:
            kept = {role: self.store.keep(array) for role, array in call.parameters.items()}
            self._parts[key] = StoredCalls(call.settings, [], kept)
            layer.parts.append(self._parts[key])
        self._parts[key].inputs.append(self.store.keep(call.x))


def _digest(array: Array) -> Hashable:
    return array.shape, hashlib.sha256(array.tobytes()).digest()


def _set_shape(settings: Normalization, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the last lengths if the sets lie along those, counted from the end; else nothing."""
    count = len(settings.axes)
    return shape[-count:] if sorted(settings.axes) == list(range(-count, 0)) else ()


def _shared_shape(call: Call) -> tuple[int, ...]:
    """Return the lengths that another call needs to be joined with this one, if it can be."""
    shape = call.x.shape
    settings = call.settings
    rank = max((array.ndim for array in call.parameters.values()), default=0)
    if 0 < len(rows := _set_shape(settings, shape)) < len(shape) and rank <= len(rows):
        return rows
    spans_batch = any(axis % len(shape) == 0 for axis in settings.axes)
    pools = spans_batch and not OPERATORS[settings.operator].takes_moments
    return () if pools or rank == len(shape) else (0, *shape[1:])

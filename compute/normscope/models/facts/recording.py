"""What one run of a model leaves behind: each layer's inputs, parameters and settings."""

import hashlib
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from normscope.files.entry import Entry
from normscope.formats import Array
from normscope.models.facts.array_store import ArrayStore
from normscope.models.facts.calls import Call
from normscope.models.facts.verdict import Assessment, Cause, Conditions
from normscope.normalization.operators import OPERATORS
from normscope.normalization.precision import Precision
from normscope.normalization.problem import Problem
from normscope.normalization.settings import Normalization

Framework = Literal["pytorch", "onnx"]


@dataclass(frozen=True)
class Adjustability:
    """What can be changed about a layer from outside.

    Attributes:
        has_eps: Whether its epsilon can be changed.
        eps_attribute: The attribute of a PyTorch module that holds epsilon, unless its code does.
        is_closed: Whether nothing can be changed, because other nodes use its moments.
        can_be_written_out: Whether a fix can put single steps in its place.
    """

    has_eps: bool = True
    eps_attribute: str | None = None
    is_closed: bool = False
    can_be_written_out: bool = False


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Recording:
    """All that a scan needs, apart from the model itself for effects that are not here yet.

    Attributes:
        inputs: What the model ran on, in a few words.
        is_made_up: Whether no inputs were given.
        unrecognised: What may be a normalization but is not among the layers, and why.
        metric: What an effect measures.
        effects: The effects of layers that have been measured so far.
        assessments: The verdicts that have been reached so far.
        tensors: The values that go wrong at some causes, by `tensor_key`.
    """

    model: str
    framework: Framework
    inputs: str
    is_made_up: bool
    layers: list[RecordedLayer]
    unrecognised: dict[str, str]
    metric: Literal["kl", "rms"]
    effects: dict[Emulation, float] = field(default_factory=dict)
    assessments: dict[Conditions, Assessment] = field(default_factory=dict)
    tensors: dict[str, Entry] = field(default_factory=dict)


def tensor_key(cause: Cause) -> str:
    """Return the name under which a recording keeps the values that go wrong at a cause."""
    return f"causes/{cause.position}-{'operand' if cause.kind == 'rounding' else 'result'}"


class Recorder:
    """Takes calls as they happen. A layer that is refused once is no layer."""

    def __init__(self) -> None:
        self.store = ArrayStore()
        self.unrecognised: dict[str, str] = {}
        self._layers: dict[str, RecordedLayer] = {}
        self._parts: dict[Hashable, StoredCalls] = {}

    @property
    def layers(self) -> list[RecordedLayer]:
        """The recognised layers, in the order of their first call."""
        return [each for name, each in self._layers.items() if name not in self.unrecognised]

    def refuse(self, name: str, reason: str) -> None:
        self.unrecognised.setdefault(name, reason)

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
    shape, settings = call.x.shape, call.settings
    rank = max((array.ndim for array in call.parameters.values()), default=0)
    if 0 < len(rows := _set_shape(settings, shape)) < len(shape) and rank <= len(rows):
        return rows
    spans_batch = any(axis % len(shape) == 0 for axis in settings.axes)
    pools = spans_batch and not OPERATORS[settings.operator].takes_moments
    return () if pools or rank == len(shape) else (0, *shape[1:])

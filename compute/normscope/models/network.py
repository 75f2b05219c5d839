"""What a scan asks of a model, whichever framework runs it."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from normscope.formats import Array
from normscope.models.recording import Framework, RecordedLayer, Recorder
from normscope.normalization.settings import Normalization

LayerSettings = Mapping[str, Normalization]
"""The layers to emulate, by name."""


class Output(NamedTuple):
    """The output by which effects are measured."""

    values: Array
    is_logits: bool


class Repair(NamedTuple):
    """A layer, and its settings with a prescale and an epsilon that mend it."""

    layer: RecordedLayer
    fix: Normalization


class Network(Protocol):
    """A model with its inputs.

    Attributes:
        inputs: What those are, in a few words.
        is_made_up: Whether none were given.
    """

    name: str
    framework: Framework
    inputs: str
    is_made_up: bool

    def record(self, recorder: Recorder) -> Iterator[Output | None]:
        """Run each batch as the model is, and tell the recorder about every candidate."""

    def run(self, emulated: LayerSettings) -> Iterator[Output | None]:
        """Run each batch with these layers emulated. None stands for an output without numbers."""

    def emulating(self, emulated: LayerSettings) -> AbstractContextManager[None]:
        """Make the caller's own model emulate these layers within the block."""

    def write_fixed(self, path: Path, repairs: list[Repair]) -> None:
        """Write the model with these repairs, or code that makes them."""

"""What a scan asks of a model, whichever framework runs it."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from normscope.formats import Array
from normscope.models.facts.fix import Fix
from normscope.models.facts.operations import Device, Keys, Operation, Trace
from normscope.models.facts.recording import Framework, Recorder
from normscope.normalization.settings import Normalization

LayerSettings = Mapping[str, Normalization]
"""The layers to emulate, by name."""


class Output(NamedTuple):
    """The output by which effects are measured."""

    values: Array
    is_logits: bool


Outputs = Iterator[Output | None]
"""The output of each batch in turn. None stands for an output without numbers."""


class NarrowRun(NamedTuple):
    """A run of the model as converted.

    Attributes:
        outputs: The outputs, which are computed as they are asked for.
        own_wide: Filled meanwhile with the operations that the model itself does in fp32.
        last_begun: Holds the latest operation, which is the one to blame if the run stops.
    """

    outputs: Outputs
    own_wide: set[Hashable]
    last_begun: list[Operation]


class Network(Protocol):
    """A model with its inputs.

    Attributes:
        inputs: A few words for the inputs.
        is_made_up: Whether no inputs were given.
        takes: The kinds of input that it takes beside arrays: "text", "image" and "sound".
        has_checkpoint: Whether its fix can be written as a Hugging Face folder.
    """

    name: str
    framework: Framework
    inputs: str
    is_made_up: bool
    takes: frozenset[str]
    has_checkpoint: bool

    @property
    def batch_count(self) -> int:
        """The number of batches."""

    def record(self, recorder: Recorder) -> Outputs:
        """Run each batch as the model is, and tell the recorder about every candidate."""

    def run(self, emulated: LayerSettings) -> Outputs:
        """Run each batch with these layers emulated, and all else as it is."""

    def emulating(self, emulated: LayerSettings) -> AbstractContextManager[None]:
        """Make the caller's own model emulate these layers within the block."""

    def trace(self, layers: Collection[str], device: Device, probe: bool) -> Trace:
        """List the operations of an exact run. With `probe`, try each by itself on the device."""

    def tensor_of(self, key: Hashable, layers: Collection[str], operand: bool) -> Array:
        """Return the exact result of an operation, or with `operand` its first operand."""

    def run_rounded(self, device: Device, layers: LayerSettings, wide: Keys) -> Outputs:
        """Run in fp32, and round the operands and results of all but the `wide` operations."""

    def run_converted(self, device: Device, layers: Collection[str]) -> NarrowRun:
        """Run the model as it is once converted to the device's format."""

    def names_of(self, region: Iterable[Operation]) -> list[str]:
        """Return the modules or nodes to keep wide, with no gap, for a region of operations."""

    def on_batches(self, chosen: slice) -> "Network":
        """Return this model with only some of its batches."""

    def widened(self) -> "Network":
        """Return this model in at least fp32: itself, unless it is stored narrow."""

    def with_fix(self, fix: Fix) -> "Network":
        """Return the model that `write_fixed` gives. Converting it keeps `fix.wide` in fp32."""

    def write_fixed(
        self, path: Path, fix: Fix, *, convert: bool, as_folder: bool
    ) -> "Network | None":
        """Write the fixed model, or code that fixes it. A checkpoint is returned as read back."""

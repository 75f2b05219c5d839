"""What a scan asks of a model, whichever framework runs it."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from normscope.errors import InputError
from normscope.formats import Array
from normscope.models.facts.choices import ChangedChoice
from normscope.models.facts.fix import Fix
from normscope.models.facts.operations import Exemptions, NarrowDevice, Operation, OperationTrace
from normscope.models.facts.outputs import Output
from normscope.models.facts.recording import Framework, InputSummary, Recorder
from normscope.normalization.settings import Normalization

LayerSettings = Mapping[str, Normalization]
"""The layers to emulate, by name."""
Outputs = Iterator[Output]
"""The output of each batch in turn, computed as it is asked for."""


class Stop(NamedTuple):
    """Where a model has raised an error.

    Attributes:
        place: The innermost module that was running, or the node.
        region: The modules or nodes that would have to stay in fp32, and those alike.
        operation: The operation that raised, unless the module's own code did.
        fp32_source: The module that made an fp32 operand of that operation, in a narrow model.
    """

    place: str
    region: list[str]
    operation: Operation | None = None
    fp32_source: str | None = None


class StoppedError(InputError):
    """A model has raised an error. `stop` says where, and the error itself is the cause."""

    stop: Stop


class Network(Protocol):
    """A model with its inputs. Every run starts from the state in which they were given.

    Attributes:
        input_names: Words by which the user finds each batch; empty for one without any.
        is_made_up: Whether no inputs were given.
        takes: The kinds of input that it takes beside arrays: "text", "image" and "sound".
        has_checkpoint: Whether its fix can be written as a Hugging Face folder.
    """

    name: str
    framework: Framework
    inputs: InputSummary
    input_names: Sequence[str]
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

    def trace(self, layers: Collection[str], device: NarrowDevice, probe: bool) -> OperationTrace:
        """List the operations of an exact run. With `probe`, try each by itself on the device."""

    def tensor_of(self, key: Hashable, layers: Collection[str], operand: bool) -> Array:
        """Return the exact result of an operation, or with `operand` its first operand."""

    def run_rounded(
        self, device: NarrowDevice, layers: LayerSettings, exempt: Exemptions
    ) -> Outputs:
        """Run in fp32, and round the operands and results of all but the exempt operations."""

    def run_converted(
        self, device: NarrowDevice, layers: Collection[str], own_wide: set[Hashable]
    ) -> Outputs:
        """Run the model as converted to the device's format.

        The operations that it still does in fp32 are added to `own_wide`.
        """

    def run_written(self, convert: bool) -> Outputs | None:
        """Load and run the file that `write_fixed` writes of this fixed model, as a user would.

        Returns None if the other runs are already those of that file.
        """

    def narrow_share(self) -> float:
        """Return the share of its weights that this fixed model holds narrow once converted."""

    def names_of(self, region: Iterable[Operation]) -> list[str]:
        """Return the modules or nodes to keep wide, with no gap, for a region of operations."""

    def with_words(self, choice: ChangedChoice) -> ChangedChoice:
        """Return a choice with its labels or tokens, if the model has any."""

    def on_batches(self, chosen: Sequence[int]) -> "Network":
        """Return this model with only some of its batches."""

    def widened(self) -> "Network":
        """Return this model in at least fp32, even where it is stored narrow or asks to be."""

    def with_fix(self, fix: Fix) -> "Network":
        """Return the model that `write_fixed` gives. Converting it keeps `fix.wide` in fp32."""

    def write_fixed(
        self, path: Path, fix: Fix, *, convert: bool, as_folder: bool
    ) -> "Network | None":
        """Write the fixed model, or code that fixes it. A checkpoint is returned as read back."""


def stopped(error: InputError, stop: Stop) -> StoppedError:
    """Return a model's error with the place at which it was raised."""
    placed = StoppedError(*error.args)
    placed.stop = stop
    return placed

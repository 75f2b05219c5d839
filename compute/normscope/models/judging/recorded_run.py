"""A model that has run once as it is: what its layers were given, and what it answered."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from normscope.models.facts.losses import Loss, decisive
from normscope.models.facts.outputs import Leaf, Metric, Output
from normscope.models.facts.recording import Recorder, Recording
from normscope.models.judging.comparing import StoredLeaf, losses_of
from normscope.models.network import Network, Outputs, Stop, StoppedError

_LONGEST_ERROR = 200
_MAIN_METRICS: tuple[Metric, ...] = "kl", "rms", "share"


class Comparison(NamedTuple):
    """The decisive losses of a run, and where it stopped if it raised an error."""

    losses: list[Loss]
    stop: Stop | None = None


@dataclass(frozen=True, eq=False)
class RecordedRun:
    """A network and its first run.

    Attributes:
        originals: The output of each batch; none if they were not kept, or hold no numbers.
        uncompared: The outputs that cannot be compared in full, by name, with the reason.
        hidden: By place, what the model computes out of the sight of a trace.
        meets_narrow: Whether the run was not exact, since some of its tensors were narrow.
        operations: The number of operations in one run, or of nodes in the graph.
    """

    network: Network
    recording: Recording
    originals: list[Mapping[str, StoredLeaf]]
    uncompared: Mapping[str, str]
    hidden: Mapping[str, str]
    meets_narrow: bool
    operations: int

    @classmethod
    def of(cls, network: Network, keep_outputs: bool = True) -> "RecordedRun":
        recorder = Recorder()
        originals: list[Mapping[str, StoredLeaf]] = []
        uncompared: dict[str, str] = {}
        metrics: set[Metric] = set()
        for output in network.record(recorder):
            metrics |= {leaf.metric for leaf in output.leaves.values() if leaf.values.size}
            if keep_outputs:
                uncompared |= _uncompared(output)
                originals.append(_stored(output, recorder))
        main = [metric for metric in _MAIN_METRICS if metric in metrics]
        recording = Recording(
            model=network.name,
            framework=network.framework,
            inputs=network.inputs,
            is_made_up=network.is_made_up,
            layers=recorder.layers,
            unrecognised=recorder.unrecognised,
            metric=main[0] if main else "rms",
        )
        return cls(
            network=network,
            recording=recording,
            originals=originals if main else [],
            uncompared=uncompared,
            hidden=recorder.hidden,
            meets_narrow=recorder.meets_narrow,
            operations=recorder.operations,
        )

    def exact(self) -> "RecordedRun":
        """Return the run against which narrow runs are held: this one, if that was in fp32."""
        return RecordedRun.of(self.network.widened()) if self.meets_narrow else self

    def outputs(self) -> Outputs:
        for leaves in self.originals:
            read = {name: Leaf(leaf.entry.read(), leaf.metric) for name, leaf in leaves.items()}
            yield Output(read, [])

    def compare(self, outputs: Iterable[Output]) -> Comparison:
        """Return what other outputs lose against these. An error of the model loses everything."""
        losses: list[Loss] = []
        batch = 0
        try:
            for original, output in zip(self.originals, outputs, strict=True):
                losses = decisive([*losses, *losses_of(original, output, batch)])
                batch += 1
        except StoppedError as error:
            message = str(error.__cause__).strip().partition("\n")[0][:_LONGEST_ERROR]
            message = message or type(error.__cause__).__name__
            lost = Loss(metric=self.recording.metric, batch=batch, effect=math.inf, error=message)
            return Comparison([lost], error.stop)
        return Comparison(losses)

    def effect_in(self, comparison: Comparison) -> float:
        """Return the worst effect in the recording's own metric, for figures that share a unit."""
        own = self.recording.metric
        counted = (
            each for each in comparison.losses if each.metric == own or math.isinf(each.effect)
        )
        return max((each.effect for each in counted), default=0.0)

    def on_batches(self, chosen: Sequence[int]) -> "RecordedRun":
        """Return the run of some batches. Its layers remain those of all."""
        network = self.network.on_batches(chosen)
        return replace(self, network=network, originals=[self.originals[i] for i in chosen])


def _stored(output: Output, recorder: Recorder) -> dict[str, StoredLeaf]:
    keep = recorder.store.keep
    return {
        name: StoredLeaf(keep(leaf.values), leaf.metric) for name, leaf in output.leaves.items()
    }


def _uncompared(output: Output) -> dict[str, str]:
    found = dict.fromkeys(output.unopened, "this output cannot be opened, so it was not compared")
    for name, (values, metric) in output.leaves.items():
        if metric in ("kl", "rms") and np.isnan(values).any():
            found[name] = "this output holds NaN even in fp32, which cannot be compared"
    return found

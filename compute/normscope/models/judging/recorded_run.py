"""A model that has run once as it is: what its layers were given, and what it answered."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from normscope.models.facts.choices import Choices
from normscope.models.facts.losses import Loss, decisive
from normscope.models.facts.outputs import Leaf, Metric, Output
from normscope.models.facts.recording import FEW_BATCHES, Recorder, Recording
from normscope.models.judging.comparing import StoredLeaf, losses_of
from normscope.models.judging.own_metric import OwnMetric, own_loss
from normscope.models.network import Network, Outputs, Stop, StoppedError

_LONGEST_ERROR = 200
_MAIN_METRICS: tuple[Metric, ...] = "kl", "rms", "share"


class Comparison(NamedTuple):
    """What a run loses.

    Attributes:
        losses: The decisive losses of each batch, by the user's metric if there is one.
        usual: The decisive losses by normscope's own rules, which notice even a slight change.
        stop: Where the run stopped, if it raised an error.
    """

    losses: list[Loss]
    usual: list[Loss]
    choices: Choices = Choices()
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
        metric: The user's own metric, if there is one.
        wholes: For that metric, a function that returns each batch's whole output.
    """

    network: Network
    recording: Recording
    originals: list[Mapping[str, StoredLeaf]]
    uncompared: Mapping[str, str]
    hidden: Mapping[str, str]
    meets_narrow: bool
    operations: int
    metric: OwnMetric | None
    wholes: list[Callable[[], Any] | None]

    @classmethod
    def of(
        cls, network: Network, keep_outputs: bool = True, metric: OwnMetric | None = None
    ) -> "RecordedRun":
        recorder = Recorder()
        originals: list[Mapping[str, StoredLeaf]] = []
        wholes = []
        uncompared: dict[str, str] = {}
        metrics: set[Metric] = set()
        for output in network.record(recorder):
            metrics |= {leaf.metric for leaf in output.leaves.values() if leaf.values.size}
            if keep_outputs:
                uncompared |= {} if metric else _uncompared(output)
                originals.append(_stored(output, recorder))
                wholes.append(output.whole if metric else None)
        main = [metric for metric in _MAIN_METRICS if metric in metrics]
        recording = Recording(
            model=network.name,
            framework=network.framework,
            inputs=network.inputs,
            is_made_up=network.is_made_up,
            layers=recorder.layers,
            unrecognised=recorder.unrecognised,
            metric=main[0] if main else "rms",
            is_quantized=recorder.is_quantized,
            layer_batches=network.batch_count if network.inputs.batches > FEW_BATCHES else None,
        )
        return cls(
            network=network,
            recording=recording,
            originals=originals if main or metric else [],
            uncompared=uncompared,
            hidden=recorder.hidden,
            meets_narrow=recorder.meets_narrow,
            operations=recorder.operations,
            metric=metric,
            wholes=wholes,
        )

    def exact(self) -> "RecordedRun":
        """Return the run against which narrow runs are held: this one, if that was in fp32."""
        if not self.meets_narrow:
            return self
        return RecordedRun.of(self.network.widened(), metric=self.metric)

    def outputs(self) -> Outputs:
        for leaves in self.originals:
            read = {name: Leaf(leaf.entry.read(), leaf.metric) for name, leaf in leaves.items()}
            yield Output(read, [])

    def compare(self, outputs: Iterable[Output]) -> Comparison:
        """Return what other outputs lose against these. An error of the model loses everything."""
        losses: list[Loss] = []
        usual: list[Loss] = []
        choices = Choices()
        done = 0
        try:
            for batch, output in zip(range(len(self.originals)), outputs, strict=False):
                compared = list(losses_of(self.originals[batch], output, batch))
                own = decisive([loss for loss, _ in compared])
                usual += own
                losses += self._judged(batch, output, own)
                choices = sum((each for _, each in compared), choices)
                done += 1
        except StoppedError as error:
            return self._stopped(error, done)
        return Comparison(losses, usual or losses, Choices() if self.metric else choices)

    def _judged(self, batch: int, output: Output, usual: list[Loss]) -> list[Loss]:
        if not (self.metric and output.whole and (right := self.wholes[batch])):
            return usual
        return [own_loss(self.metric, right(), output.whole(), usual, batch)]

    def _stopped(self, error: StoppedError, batch: int) -> Comparison:
        message = str(error.__cause__).strip().partition("\n")[0][:_LONGEST_ERROR]
        message = message or type(error.__cause__).__name__
        metric = "own" if self.metric else self.recording.metric
        lost = [Loss(metric=metric, batch=batch, effect=math.inf, error=message)]
        return Comparison(lost, lost, stop=error.stop)

    def effect_in(self, comparison: Comparison) -> float:
        """Return the worst effect in the recording's own metric, for figures that share a unit."""
        own = self.recording.metric
        counted = (
            each for each in comparison.usual if each.metric == own or math.isinf(each.effect)
        )
        return max((each.effect for each in counted), default=0.0)

    def on_batches(self, chosen: Sequence[int]) -> "RecordedRun":
        """Return the run of some batches. Its layers remain those of all."""
        network = self.network.on_batches(chosen)
        originals = [self.originals[batch] for batch in chosen]
        wholes = [self.wholes[batch] for batch in chosen]
        return replace(self, network=network, originals=originals, wholes=wholes)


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

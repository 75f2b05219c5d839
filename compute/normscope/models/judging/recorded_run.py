"""A model that has run once as it is: what its layers were given, and what it answered."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from normscope.files.entry import Entry
from normscope.models.facts.recording import Recorder, Recording
from normscope.models.judging.effects import effect
from normscope.models.network import Network, Output, Outputs


@dataclass(frozen=True, eq=False)
class RecordedRun:
    """A network, its recording, and the output of each batch if those are kept and are numbers."""

    network: Network
    recording: Recording
    originals: list[Entry]

    @classmethod
    def of(cls, network: Network, keep_outputs: bool = True) -> "RecordedRun":
        recorder, is_logits, originals = Recorder(), False, []
        for output in network.record(recorder):
            is_logits = bool(output and output.is_logits)
            if output and keep_outputs:
                originals.append(recorder.store.keep(output.values))
        recording = Recording(
            model=network.name,
            framework=network.framework,
            inputs=network.inputs,
            is_made_up=network.is_made_up,
            layers=recorder.layers,
            unrecognised=recorder.unrecognised,
            metric="kl" if is_logits else "rms",
        )
        return cls(network, recording, originals if len(originals) == network.batch_count else [])

    def outputs(self) -> Outputs:
        return (Output(each.read(), self.recording.metric == "kl") for each in self.originals)

    def effect_of(self, outputs: Iterable[Output | None]) -> float:
        """Return what other outputs lose against these. Raises `ChangedShapeError`."""
        return effect(self.originals, outputs)

    def on_batches(self, chosen: slice) -> "RecordedRun":
        """Return the run of some batches. Its layers remain those of all."""
        network = self.network.on_batches(chosen)
        return replace(self, network=network, originals=self.originals[chosen])

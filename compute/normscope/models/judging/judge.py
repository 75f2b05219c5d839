"""Running one model narrow under some conditions. Each run is made once, when first needed."""

from collections.abc import Hashable, Mapping
from functools import cached_property

from normscope.diagnosis.report import Report
from normscope.diagnosis.together import examine_together
from normscope.formats import FLOATING, Array
from normscope.models.facts.assessment import Cause, Conditions, OperationPeak
from normscope.models.facts.losses import excess_of
from normscope.models.facts.operations import (
    Exemptions,
    Keys,
    NarrowDevice,
    OperationTrace,
    Target,
    worst_sums,
)
from normscope.models.judging.recipes import worse_recipe
from normscope.models.judging.recorded_run import Comparison, RecordedRun
from normscope.normalization.settings import Normalization


class Judge:
    """Runs a model narrow, and holds its outputs against those of a reference.

    Attributes:
        run: The model under test, as it has run in fp32.
        reference: The run whose outputs are right. For a fixed model, that is the original's.
    """

    def __init__(
        self,
        run: RecordedRun,
        conditions: Conditions,
        reference: RecordedRun | None = None,
        diagnosed: Mapping[str, tuple[Normalization, Report]] | None = None,
    ) -> None:
        """`diagnosed` has each layer's settings and report, if those are known already."""
        self.run = run
        self.reference = reference or run
        self.conditions = conditions
        self.format = FLOATING[conditions.precision.input]
        self._diagnosed = diagnosed
        self._names = [layer.name for layer in run.recording.layers]

    @cached_property
    def layers(self) -> Mapping[str, Normalization]:
        """How a strict device computes each layer."""
        if self._diagnosed is not None:
            return {name: settings for name, (settings, _) in self._diagnosed.items()}
        return {
            layer.name: worse_recipe(layer, self.conditions.on(layer.settings))
            for layer in self.run.recording.layers
        }

    def device(self, target: Target) -> NarrowDevice:
        return NarrowDevice(target, self.format, self.conditions.flush_to_zero)

    def comparison(self, target: Target) -> Comparison:
        """Return what the model loses on a target."""
        return self._converted[0] if target == "mixed" else self._strict

    def fails(self, target: Target) -> bool:
        return self.excess(self.comparison(target)) > 1

    def excess(self, comparison: Comparison) -> float:
        """Return how many times the worst loss of a run is what is allowed."""
        return excess_of(comparison.losses, self.conditions.tolerance)

    def change(self, comparison: Comparison) -> float:
        """Return the excess by normscope's rules. A user's metric may miss a slight change."""
        tolerance = None if self.reference.metric else self.conditions.tolerance
        return excess_of(comparison.usual, tolerance) if comparison.usual else 0.0

    def failed_batches(self, target: Target) -> list[int]:
        comparison = self.comparison(target)
        batches = range(self.run.network.batch_count)
        if comparison.stop and len(batches) > 1:  # The later batches have not run.
            alone = (Judge(self.run.on_batches([each]), self.conditions) for each in batches)
            return [batch for batch, judge in enumerate(alone) if judge.fails(target)]
        failed = (each for each in comparison.losses if each.excess(self.conditions.tolerance) > 1)
        return sorted({each.batch or 0 for each in failed})

    def rounded(self, device: NarrowDevice, exempt: Exemptions) -> Comparison:
        """Return what the model loses when it runs in fp32 and is rounded as on a device."""
        exempt = exempt._replace(own_wide=self.own_wide(device.target))
        return self.reference.compare(self.run.network.run_rounded(device, self.layers, exempt))

    def own_wide(self, target: Target) -> Keys:
        """Return the operations that the model does in fp32 on a target, of its own accord."""
        return self._converted[1] if target == "mixed" else frozenset()

    def reports(self, target: Target) -> Mapping[str, Report]:
        """Return the reports on the layers that count on a target. A GPU has fp32 inside them."""
        return self._reports if target == "strict" else {}

    @cached_property
    def trace(self) -> OperationTrace:
        """The operations of the exact run."""
        return self.run.network.trace(self._names, self.device("strict"), probe=False)

    def probed(self, target: Target) -> OperationTrace:
        """Return the operations of the exact run, each with its own error on a target."""
        return self.run.network.trace(self._names, self.device(target), probe=True)

    @cached_property
    def peaks(self) -> dict[Hashable, OperationPeak]:
        """By key, the largest result in all batches of each operation that can be a cause."""
        found: dict[Hashable, OperationPeak] = {}
        for each in self.trace.operations:
            if each.outputs or each.is_decision:
                before = found[each.key].peak if each.key in found else 0.0
                peak = max(before, self.trace.peak_of(each.outputs))
                found[each.key] = OperationPeak(each.place, each.name, peak, each.layer)
        return found

    def tensor_of(self, cause: Cause) -> Array:
        """Return the exact values that go wrong at a cause, or the terms of its worst sums."""
        key = list(self.peaks)[cause.position]
        if cause.kind == "accumulation":
            found = [each.sums for each in self.trace.operations if each.key == key and each.sums]
            if (worst := worst_sums(found)) and worst.terms is not None:
                return worst.terms
        return self.run.network.tensor_of(key, self._names, cause.shows_operand)

    @cached_property
    def _strict(self) -> Comparison:
        return self.rounded(self.device("strict"), Exemptions())

    @cached_property
    def _converted(self) -> tuple[Comparison, Keys]:
        own_wide: set[Hashable] = set()
        outputs = self.run.network.run_converted(self.device("mixed"), self._names, own_wide)
        comparison = self.reference.compare(outputs)
        return comparison, frozenset(own_wide)

    @cached_property
    def _reports(self) -> Mapping[str, Report]:
        if self._diagnosed is not None:
            return {name: report for name, (_, report) in self._diagnosed.items()}
        return {
            layer.name: examine_together(layer.problems(self.layers[layer.name]))
            for layer in self.run.recording.layers
        }

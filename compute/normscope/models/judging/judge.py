"""The verdicts of one model under one set of conditions, and their causes."""

import math
from collections.abc import Hashable, Mapping
from functools import cached_property

from normscope.diagnosis.report import Report
from normscope.errors import InputError
from normscope.formats import FLOATING, Array
from normscope.models.facts.operations import Device, Keys, Operation, Target, Trace
from normscope.models.facts.verdict import Cause, Conditions, OperationPeak, Verdict
from normscope.models.judging.causes import CauseSearch, Culprit
from normscope.models.judging.effects import ChangedShapeError
from normscope.models.judging.recorded_run import RecordedRun
from normscope.models.judging.suspects import Suspects
from normscope.models.network import Outputs

_TOLERANCES = {"kl": 0.01, "rms": 0.05}


class Judge:
    """Runs a model narrow, and holds its outputs against those of `reference`.

    Attributes:
        run: The model under test, as it has run in fp32.
        stopped_at: The operation at which the converted model raised an error, if it did.
    """

    def __init__(
        self, run: RecordedRun, conditions: Conditions, reference: RecordedRun | None = None
    ) -> None:
        self.run, self.conditions = run, conditions
        self._reference = reference or run
        self.format = FLOATING[conditions.precision.input]
        given = conditions.tolerance
        self.tolerance = _TOLERANCES[run.recording.metric] if given is None else given
        self.stopped_at: Operation | None = None
        self._own_wide: Keys = frozenset()
        self._has_run_converted = False
        self._layers = {each.name: conditions.on(each.settings) for each in run.recording.layers}

    @cached_property
    def trace(self) -> Trace:
        """The operations of the exact run."""
        return self.run.network.trace(self._layers, self._device("strict"), probe=False)

    @cached_property
    def _probed(self) -> Trace:
        return self.run.network.trace(self._layers, self._device("strict"), probe=True)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        keys = dict.fromkeys(each.key for each in self._probed.operations if each.outputs)
        return {key: position for position, key in enumerate(keys)}

    def peaks(self) -> list[OperationPeak]:
        """Return the largest magnitude of each operation with a real result, in all batches."""
        found: dict[Hashable, OperationPeak] = {}
        for each in (each for each in self.trace.operations if each.outputs):
            before = found[each.key].peak if each.key in found else 0.0
            peak = max(before, self.trace.peak_of(each.outputs))
            found[each.key] = OperationPeak(each.place, each.name, peak, each.layer)
        return list(found.values())

    def measure(self, target: Target) -> tuple[float, str]:
        """Return the effect on a target, and words for an error or a changed shape."""
        network, device = self.run.network, self._device(target)
        if target == "strict":
            return self._effect_of(network.run_rounded(device, self._layers, frozenset()))
        converted = network.run_converted(device, self._layers)
        effect, breakdown = self._effect_of(converted.outputs)
        self._own_wide, self._has_run_converted = frozenset(converted.own_wide), True
        self.stopped_at = next(iter(converted.last_begun), None) if breakdown else None
        return effect, breakdown

    def verdict(self, target: Target, reports: Mapping[str, Report]) -> Verdict:
        """Return the verdict on a target, as yet without its causes."""
        effect, breakdown = self.measure(target)
        headroom, tightest = min(self._rooms(target, reports), default=(math.inf, ""))
        return Verdict(
            effect=effect,
            tolerance=self.tolerance,
            fails=effect > self.tolerance,
            breakdown=breakdown,
            headroom=headroom,
            tightest=tightest,
        )

    def causes(self, target: Target, effect: float, reports: Mapping[str, Report]) -> list[Cause]:
        """Return the causes of a failure that `measure` has found."""
        device = self._device(target)
        if target == "mixed" and not self._has_run_converted:
            self.measure(target)
        own_wide = self._own_wide if target == "mixed" else frozenset()
        suspects = Suspects(self._probed, device, own_wide, reports)

        def effect_with(wide: Keys) -> float:
            outputs = self.run.network.run_rounded(device, self._layers, wide | own_wide)
            return self._effect_of(outputs)[0]

        if target == "mixed" and (at := self.stopped_at) and at.constants:
            peak, region = at.constants[0].peak, self.run.network.names_of([at])
            position = self._positions.get(at.key, 0)
            return [
                Cause(at.place, at.name, peak, "constant", "a constant", None, 0, position, region)
            ]
        # Rounding in fp32 stands in for the converted model, whose own code may differ.
        if target == "mixed" and (effect := effect_with(frozenset())) <= self.tolerance:
            return []
        culprits = CauseSearch(suspects, effect_with).culprits(effect, self.tolerance)
        return [self._cause(culprit, suspects) for culprit in culprits]

    def tensor_of(self, cause: Cause) -> Array:
        """Return the exact values that go wrong at a cause."""
        key = list(self._positions)[cause.position]
        return self.run.network.tensor_of(key, self._layers, operand=cause.kind == "rounding")

    def _cause(self, culprit: Culprit, suspects: Suspects) -> Cause:
        suspect, operations = culprit.suspect, self._probed.operations
        operation = operations[suspect.position]
        places = {operations[each.position].place for each in culprit.group}
        names = (name for region in culprit.regions for name in self.run.network.names_of(region))
        return Cause(
            name=operation.layer or "" if suspect.is_layer else operation.place,
            operation="norm" if suspect.is_layer else operation.name,
            peak=suspect.peak,
            kind=suspect.kind,
            what=suspects.what(suspect),
            layer=operation.layer,
            alike=len(places) - 1,
            position=self._positions.get(operation.key, 0),
            region=list(dict.fromkeys(names)),
        )

    def _rooms(self, target: Target, reports: Mapping[str, Report]) -> list[tuple[float, str]]:
        """Return the headroom and the place of each narrow tensor that fits."""
        is_strict, rooms = target == "strict", []
        for each in self.trace.operations:
            is_narrow = each.layer is None if is_strict else each.key not in self._own_wide
            peak = max(self.trace.peak_of(each.outputs), each.total if is_strict else 0)
            # A model may clamp to the format's own limit, which says nothing about its room.
            if is_narrow and 0 < peak < self.format.largest:
                rooms.append((self.format.largest / peak, each.place))
        of_layers = ((min(report.headroom.values()), name) for name, report in reports.items())
        return rooms + [room for room in of_layers if is_strict and room[0] >= 1]

    def _device(self, target: Target) -> Device:
        return Device(target, self.format, self.conditions.flush_to_zero)

    def _effect_of(self, outputs: Outputs) -> tuple[float, str]:
        try:
            return self._reference.effect_of(outputs), ""
        except ChangedShapeError as error:
            return math.inf, str(error)
        except InputError as error:  # The model ran in fp32, so the narrow format is to blame.
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            return math.inf, f"it stops with the error {cause[:200]!r}"

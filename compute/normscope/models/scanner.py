"""The steps of a scan, the most wanted first. What a step has found is kept for later scans."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from normscope import files
from normscope.diagnosis.together import diagnose_together
from normscope.errors import InputError
from normscope.files.guard import guarding, stamps_of
from normscope.formats import Array
from normscope.models.facts.array_store import ArrayStore
from normscope.models.facts.operations import TARGETS
from normscope.models.facts.recording import Emulation, RecordedLayer, Recording, tensor_key
from normscope.models.facts.verdict import Assessment, Cause
from normscope.models.fixing.planning import checked_fix
from normscope.models.judging.effects import ChangedShapeError
from normscope.models.judging.judge import Judge
from normscope.models.judging.recorded_run import RecordedRun
from normscope.models.opening import open_model
from normscope.models.results.findings import ScannedLayer
from normscope.models.results.scan import Scan, settings_to_emulate
from normscope.models.scan_settings import ScanSettings
from normscope.running.memo import Memo

Effects = Literal["none", "likeliest", "all"]
"""Which broken layers get a run of their own. With "none", the model runs only once."""
_REMEMBERED_SETTINGS, _LIKELIEST, _LARGEST_KEPT_TENSOR = 8, 3, 1 << 22


class ScanStep(NamedTuple):
    """The scan so far, and the work that comes next: none once it is whole."""

    scan: Scan
    next_work: str = ""
    share: float | None = None


class Scanner:
    """A model that has run once, or a recording of that."""

    def __init__(
        self,
        model: Any,
        inputs: Any = None,
        *,
        processor: str = "",
        keep_outputs: bool = True,
        max_values: int = files.MAX_VALUES,
    ) -> None:
        """Open a model and run it once. Without `keep_outputs`, no effect can be measured."""
        with guarding() as read:
            opened = open_model(model, inputs, max_values, processor)
        self.input_files = list(read)
        self._stamps = stamps_of(self.input_files)
        self._diagnosed: Memo[dict[str, ScannedLayer]] = Memo(_REMEMBERED_SETTINGS)
        self._judges: Memo[Judge] = Memo()
        self.run = None if isinstance(opened, Recording) else RecordedRun.of(opened, keep_outputs)
        self.recording: Recording = self.run.recording if self.run else opened  # type: ignore[assignment]

    @property
    def is_current(self) -> bool:
        """Whether the files of the model and of its inputs are still as they were read."""
        return stamps_of(self.input_files) == self._stamps

    @property
    def can_measure(self) -> bool:
        """Whether there is a model to run, and an output to compare."""
        return bool(self.run and self.run.originals)

    def steps(self, settings: ScanSettings, effects: Effects) -> Iterator[ScanStep]:
        """Diagnose the layers, judge the model, find causes and a fix, and weigh the layers."""
        key = settings.precision, settings.flush_to_zero, settings.widen
        layers, recorded = self._diagnosed(key, dict), self.recording.layers
        for layer in (each for each in recorded if each.name not in layers):
            yield ScanStep(self._scan(settings, layers), "Diagnosing", len(layers) / len(recorded))
            layers[layer.name] = _diagnosed(layer, settings)
        if effects != "none" and self.can_measure:
            for work in self._judging(settings, layers) if settings.has_verdicts else ():
                yield ScanStep(self._scan(settings, layers), work)
            for share in self._weighing(settings, layers, effects):
                yield ScanStep(self._scan(settings, layers), "Weighing the layers", share)
        yield ScanStep(self._scan(settings, layers))

    def tensor_of(self, cause: Cause, settings: ScanSettings) -> Array:
        """Return the exact values that go wrong at a cause."""
        if kept := self.recording.tensors.get(tensor_key(cause)):
            return kept.read()
        if not self.can_measure:
            raise InputError("the recording does not hold this tensor; scan the model itself")
        return self._judge(settings).tensor_of(cause)

    def _judging(self, settings: ScanSettings, layers: Mapping[str, ScannedLayer]) -> Iterator[str]:
        """Fill in the assessment, and yield before each piece of work what it is."""
        found = self.recording.assessments.setdefault(settings.conditions, Assessment())
        if found.fix:
            return
        judge, reports = self._judge(settings), {name: each.report for name, each in layers.items()}
        for target in (target for target in TARGETS if target not in found.verdicts):
            yield "Running the model narrow"
            found.verdicts[target] = judge.verdict(target, reports)
            found.operations, found.unseen = judge.peaks(), judge.trace.unseen
        for target in (target for target in TARGETS if target not in found.explained):
            if (verdict := found.verdicts[target]).fails:
                yield "Finding the causes"
                causes = judge.causes(target, verdict.effect, reports)
                found.verdicts[target] = replace(verdict, causes=causes)
            found.explained.append(target)
        yield "Planning and checking a fix"
        checked = checked_fix(judge, [c for each in found.verdicts.values() for c in each.causes])
        for target, verdict in found.verdicts.items():
            effect, uncured = checked.effects[target], checked.uncured[target]
            found.verdicts[target] = replace(verdict, effect_when_fixed=effect, uncured=uncured)
        found.fix = checked.fix

    def _judge(self, settings: ScanSettings) -> Judge:
        def start() -> Judge:
            assert self.run is not None
            exact = self.run.network.widened()
            run = self.run if exact is self.run.network else RecordedRun.of(exact)
            return Judge(run, settings.conditions)

        return self._judges(settings.conditions, start)

    def _weighing(
        self, settings: ScanSettings, layers: Mapping[str, ScannedLayer], effects: Effects
    ) -> Iterator[float]:
        """Emulate all layers, and then single ones. Yield the share done before each run."""
        assert self.run is not None
        broken = [layer for layer in list(layers.values())[::-1] if layer.report.broken]
        broken.sort(key=lambda layer: -layer.report.broken / layer.report.sets)
        wanted = {None: list(layers.values())} if layers else {}
        chosen = broken if effects == "all" else broken[:_LIKELIEST]
        runs = [*wanted.items(), *((layer.name, [layer]) for layer in chosen)]
        for done, (name, emulated) in enumerate(runs):
            if (key := _emulation(settings, name)) not in self.recording.effects:
                yield done / len(runs)
                try:
                    effect = self.run.effect_of(self.run.network.run(settings_to_emulate(emulated)))
                except (InputError, ChangedShapeError):  # NaN or infinity has upset the model.
                    effect = math.inf
                self.recording.effects[key] = effect

    def _keep_tensors(self) -> None:
        """Put the values of each cause outside a layer into the recording, unless they are many."""
        store = ArrayStore()
        for conditions, found in self.recording.assessments.items() if self.run else ():
            causes = (cause for verdict in found.verdicts.values() for cause in verdict.causes)
            for cause in (cause for cause in causes if cause.layer is None):
                x = self.tensor_of(cause, ScanSettings(**conditions._asdict()))
                if x.size <= _LARGEST_KEPT_TENSOR:
                    self.recording.tensors[tensor_key(cause)] = store.keep(x)

    def _scan(self, settings: ScanSettings, layers: Mapping[str, ScannedLayer]) -> Scan:
        recording, known = self.recording, self.recording.effects.get
        found = recording.assessments.get(settings.conditions, Assessment())
        verdicts = {key: each for key, each in found.verdicts.items() if key in settings.targets}
        when_fixed = [each.effect_when_fixed or 0.0 for each in verdicts.values() if found.fix]
        of_version_1 = Emulation(settings.precision, fix="widen" if settings.widen else "in_place")
        return Scan(
            layers=[
                replace(each, effect=known(_emulation(settings, n))) for n, each in layers.items()
            ],
            unrecognised=dict(recording.unrecognised),
            verdicts=verdicts,
            why_no_verdict="" if verdicts else self._why_no_verdict(settings),
            fix=found.fix,
            operations=found.operations,
            unseen=found.unseen,
            effect=known(_emulation(settings, None)),
            effect_when_fixed=max(when_fixed, default=known(of_version_1)),
            precision=settings.precision,
            widen=settings.widen,
            model=recording.model,
            framework=recording.framework,
            inputs=recording.inputs,
            is_made_up=recording.is_made_up,
            metric=recording.metric,
            _recording=recording,
            _run=self.run,
            _input_files=self.input_files,
            _keep_tensors=self._keep_tensors,
        )

    def _why_no_verdict(self, settings: ScanSettings) -> str:
        if not settings.has_verdicts:
            return "the whole model is judged only in fp16 and bf16"
        if self.run:
            return "the model's output was not measured"
        if self.recording.assessments:
            return "the recording holds no verdict for these settings"
        return "the recording holds no verdict"


def _emulation(settings: ScanSettings, layer: str | None) -> Emulation:
    return Emulation(settings.precision, layer, flushes=settings.flush_to_zero)


def _diagnosed(layer: RecordedLayer, scan: ScanSettings) -> ScannedLayer:
    settings = scan.conditions.on(layer.settings)
    problems = layer.problems(settings)
    report = diagnose_together(problems, scan.widen)
    largest = np.max([np.abs([each.values.min(), each.values.max()]) for each in problems])
    return ScannedLayer(layer.name, settings, report, None, float(largest))

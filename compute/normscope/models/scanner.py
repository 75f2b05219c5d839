"""The steps of a scan, the most wanted first. What a step has found is kept for later scans."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from normscope import files
from normscope.errors import InputError, SettingsError
from normscope.files.overwriting import protecting
from normscope.files.stamps import stamps_of
from normscope.formats import Array
from normscope.models.assessing import next_step
from normscope.models.facts.array_store import ArrayStore
from normscope.models.facts.assessment import Assessment, Cause, Conditions
from normscope.models.facts.operations import Target
from normscope.models.facts.recording import (
    FEW_BATCHES,
    Emulation,
    LayerConditions,
    Recording,
    tensor_key,
)
from normscope.models.judging.judge import Judge
from normscope.models.judging.own_metric import OwnMetric
from normscope.models.judging.recorded_run import RecordedRun
from normscope.models.layer_diagnoses import LayerDiagnoses
from normscope.models.network import Network
from normscope.models.opening import open_model
from normscope.models.results.assembling import findings_of
from normscope.models.results.findings import ScannedLayer
from normscope.models.results.scan import Scan, settings_to_emulate
from normscope.models.scan_settings import ScanSettings
from normscope.models.surveying import Survey, Work
from normscope.running.memo import Memo

Effects = Literal["none", "likeliest", "all"]
"""Which broken layers get a run of their own. With "none", the model runs only once."""
_LIKELIEST = 3
_REMEMBERED_SURVEYS = 4
_LARGEST_KEPT_TENSOR = 1 << 22


class ScanStep(NamedTuple):
    """The scan so far, and the work that comes next: none once it is whole."""

    scan: Scan
    next_work: str = ""
    share: float | None = None


class Scanner:
    """A model that has run once, or a recording of that.

    Of a data set, only the few inputs that the latest survey has chosen are recorded.

    Attributes:
        recording: All that is known so far. Each step of a scan replaces it.
    """

    def __init__(
        self,
        model: Any,
        inputs: Any = None,
        *,
        processor: str = "",
        with_effects: bool = True,
        metric: OwnMetric | None = None,
        max_values: int = files.MAX_VALUES,
    ) -> None:
        """Open a model and run it once. Without `with_effects`, no effect is measured or shown."""
        with protecting([]) as read:
            opened = open_model(model, inputs, max_values, processor)
        self.input_files = list(read)
        self._stamps = stamps_of(self.input_files)
        self._judges: Memo[Judge] = Memo()
        self._surveys: Memo[Survey] = Memo(_REMEMBERED_SURVEYS)
        self._with_effects = with_effects
        self._metric = metric
        self._saving = threading.Lock()
        self._data_set: Network | None = None
        self._chosen = [0]
        self.run: RecordedRun | None = None
        if not isinstance(opened, Recording):
            self._data_set = opened if opened.batch_count > FEW_BATCHES else None
            self._record(opened.on_batches(self._chosen) if self._data_set else opened)
        elif metric:
            raise SettingsError("metric: a recording holds no outputs; scan the model itself")
        else:
            self.recording = opened
            self.diagnoses = LayerDiagnoses(opened)

    @property
    def is_current(self) -> bool:
        """Whether the files of the model and of its inputs are still as they were read."""
        return stamps_of(self.input_files) == self._stamps

    @property
    def can_measure(self) -> bool:
        """Whether there is a model to run, and an output to compare."""
        return bool(self.run and self.run.originals)

    def steps(
        self, settings: ScanSettings, effects: Effects, whole: bool = False
    ) -> Iterator[ScanStep]:
        """Diagnose the layers, judge the model, find causes and a fix, and weigh the layers.

        If one target is chosen and works, the other target and the fix wait for a `whole` scan.
        """
        if why := self.diagnoses.why_not(settings):
            raise InputError(f"{why}; choose those settings, or scan the model itself")
        is_judged = effects != "none" and self.can_measure and settings.has_verdicts
        survey = self._survey(settings.conditions, is_judged)
        if survey:
            for work in survey.steps():
                yield ScanStep(self._scan(settings, {}), *work)
            self._turn_to(survey.chosen)
        layers = self.diagnoses.so_far(settings.of_layers)
        recorded = self.recording.layers
        for layer in (each for each in recorded if each.name not in layers):
            yield ScanStep(self._scan(settings, layers), "Diagnosing", len(layers) / len(recorded))
            layers[layer.name] = self.diagnoses.diagnose(layer, settings.of_layers)
        if effects != "none" and self.can_measure:
            only = None if settings.target == "both" or survey or whole else settings.target
            for work in (
                self._judging(settings.conditions, layers, survey, only) if is_judged else ()
            ):
                yield ScanStep(self._scan(settings, layers), *work)
            for share in self._weighing(settings, layers, effects):
                yield ScanStep(self._scan(settings, layers), "Weighing the layers", share)
        scan = self._scan(settings, layers)
        if is_judged and not scan.fix:
            scan = replace(scan, _completed=partial(self._whole_scan, settings, effects))
        yield ScanStep(scan)

    def tensor_of(self, cause: Cause, conditions: Conditions) -> Array:
        """Return the exact values that go wrong at a cause."""
        if kept := self.recording.tensors.get(tensor_key(cause)):
            return kept.read()
        if not self.can_measure:
            raise InputError("the recording does not hold this tensor; scan the model itself")
        return self._judge(conditions, {}).tensor_of(cause)

    def _whole_scan(self, settings: ScanSettings, effects: Effects) -> Scan:
        *_, last = self.steps(settings, effects, whole=True)
        return last.scan

    def _record(self, network: Network) -> None:
        self.run = RecordedRun.of(network, self._with_effects, self._metric)
        self.recording = self.run.recording
        self.diagnoses = LayerDiagnoses(self.recording)
        self._judges.clear()

    def _survey(self, conditions: Conditions, is_judged: bool) -> Survey | None:
        if not (self.run and (network := self._data_set)):
            return None
        is_widened = is_judged and self.run.meets_narrow

        def start() -> Survey:
            exact = network.widened() if is_widened else network
            return Survey(exact, conditions, self._metric, is_judged)

        return self._surveys((conditions, is_judged), start)

    def _turn_to(self, chosen: list[int]) -> None:
        """Record these inputs of the data set, unless they are the recorded ones."""
        if self._data_set and chosen != self._chosen:
            self._record(self._data_set.on_batches(chosen))
            self._chosen = chosen

    def _judging(
        self,
        conditions: Conditions,
        layers: Mapping[str, ScannedLayer],
        survey: Survey | None,
        only: Target | None,
    ) -> Iterator[Work]:
        """Fill in the assessment, and yield before each piece of work what it is."""
        assert self.run is not None
        names = self.run.network.input_names

        def known() -> Assessment:
            return self.recording.assessments.get(conditions, Assessment())

        def keep(found: Assessment) -> None:
            assessments = {**self.recording.assessments, conditions: found.with_names(names)}
            self.recording = replace(self.recording, assessments=assessments)

        while step := next_step(known(), plans_fix=not survey, only=only):
            yield Work(step.words)
            # Another job may have taken the step meanwhile.
            if step := next_step(known(), plans_fix=not survey, only=only):
                found = step.take(self._judge(conditions, layers))
                keep(survey.over(found) if survey else found)
        if survey and not known().fix:
            keep((yield from survey.fixed(known(), self._judge(conditions, layers))))

    def _judge(self, conditions: Conditions, layers: Mapping[str, ScannedLayer]) -> Judge:
        def start() -> Judge:
            assert self.run is not None
            exact = self.run.exact()
            diagnosed = {name: (each.settings, each.report) for name, each in layers.items()}
            is_known = diagnosed and exact is self.run
            return Judge(exact, conditions, diagnosed=diagnosed if is_known else None)

        return self._judges(conditions, start)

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
            key = Emulation(settings.precision, name, flushes=settings.flush_to_zero)
            if key not in self.recording.effects:
                yield done / len(runs)
                outputs = self.run.network.run(settings_to_emulate(emulated))
                measured = {
                    **self.recording.effects,
                    key: self.run.effect_in(self.run.compare(outputs)),
                }
                self.recording = replace(self.recording, effects=measured)

    def _for_saving(
        self, recording: Recording, settings: ScanSettings, keep_tensors: bool
    ) -> Recording:
        if not recording.has_tensors:
            return recording
        with self._saving:
            if keep_tensors:
                return self._with_tensors(recording)
            return self._without_tensors(recording, settings)

    def _without_tensors(self, recording: Recording, settings: ScanSettings) -> Recording:
        """Return a recording with the layers' figures under these settings and each verdict's."""
        figures = {}
        for precision, _, flush_to_zero in settings.conditions, *recording.assessments:
            for widen in settings.widen, not settings.widen:
                conditions = LayerConditions(precision, flush_to_zero, widen)
                figures[conditions] = self.diagnoses.figures_to_share(conditions)
        return replace(recording, tensors={}, has_tensors=False, figures=figures)

    def _with_tensors(self, recording: Recording) -> Recording:
        """Return a recording with the values of each cause outside a layer, unless too many."""
        store = ArrayStore()
        tensors = dict(recording.tensors)
        for conditions, found in recording.assessments.items() if self.run else ():
            for cause in (cause for cause in found.causes if cause.layer is None):
                with contextlib.suppress(InputError):  # An error may come before any tensor.
                    if (x := self.tensor_of(cause, conditions)).size <= _LARGEST_KEPT_TENSOR:
                        tensors[tensor_key(cause)] = store.keep(x)
        return replace(recording, tensors=tensors)

    def _scan(self, settings: ScanSettings, layers: Mapping[str, ScannedLayer]) -> Scan:
        recording = self.recording
        shown = recording if self._with_effects else replace(recording, effects={}, assessments={})
        findings = findings_of(
            shown, settings, list(layers.values()), self._why_no_verdict(settings)
        )
        return Scan(
            **vars(findings),
            _recording=recording,
            _run=self.run,
            _input_files=self.input_files,
            _for_saving=partial(self._for_saving, recording, settings),
        )

    def _why_no_verdict(self, settings: ScanSettings) -> str:
        if not self._with_effects:
            return "effects were turned off"
        if not settings.has_verdicts:
            return "the whole model is judged only in fp16 and bf16"
        if self.run:
            return (
                "the model's output was not measured"
                if self.can_measure
                else "the model gives no numbers to compare"
            )
        if self.recording.assessments:
            return "the recording holds no verdict for these settings"
        return "the recording holds no verdict"

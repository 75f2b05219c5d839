"""The steps of a scan. What one has found is kept, so another precision needs no new run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from normscope import files
from normscope.diagnosis.together import diagnose_together
from normscope.errors import InputError
from normscope.files.entry import Entry
from normscope.files.guard import guarding, stamps_of
from normscope.models.effects import effect
from normscope.models.findings import ScannedLayer
from normscope.models.network import LayerSettings, Network
from normscope.models.opening import open_model
from normscope.models.recording import Emulation, RecordedLayer, Recorder, Recording
from normscope.models.results import Scan, settings_to_emulate
from normscope.normalization.settings import Normalization, Precision
from normscope.running.memo import Memo
from normscope.settings import check_fields, setting, settings_of

_PRECISION = settings_of(Normalization)["precision"]
_REMEMBERED_SETTINGS = 8


@dataclass(frozen=True, kw_only=True)
class ScanSettings:
    """How the layers of a model are diagnosed."""

    precision: Precision = setting(
        Precision.of("fp16"),
        parse=Precision.of,
        choices=_PRECISION.choices,
        label=_PRECISION.label,
        help=_PRECISION.help,
    )
    widen: bool = setting(
        True,
        label="A fix may widen formats",
        help="Off, a fix keeps every format, for hardware that has no wider one.",
    )

    def __post_init__(self) -> None:
        check_fields(self)


class ScanStep(NamedTuple):
    """The scan so far, and the work that comes next: none once it is whole."""

    scan: Scan
    next_work: str = ""
    share: float = 1.0


class Scanner:
    """A model that has run once, or a recording of that."""

    def __init__(
        self,
        model: Any,
        inputs: Any = None,
        *,
        keep_outputs: bool = True,
        max_values: int = files.MAX_VALUES,
    ) -> None:
        """Open a model and run it once. Without `keep_outputs`, no effect can be measured."""
        with guarding() as read:
            opened = open_model(model, inputs, max_values)
        self.input_files = list(read)
        self._stamps = stamps_of(self.input_files)
        self._originals: list[Entry] = []
        self._diagnosed: Memo[dict[str, ScannedLayer]] = Memo(_REMEMBERED_SETTINGS)
        if isinstance(opened, Recording):
            self.network, self.recording = None, opened
        else:
            self.network, self.recording = opened, self._record(opened, keep_outputs)

    @property
    def is_current(self) -> bool:
        """Whether the files of the model and of its inputs are still as they were read."""
        return stamps_of(self.input_files) == self._stamps

    @property
    def can_measure(self) -> bool:
        """Whether there is a model to run, and an output to compare."""
        return bool(self._originals)

    def steps(self, settings: ScanSettings, measure: bool) -> Iterator[ScanStep]:
        """Diagnose each layer and, if asked, run the model for the effects that are not known."""
        layers, recorded = self._diagnosed(settings, dict), self.recording.layers
        for layer in (each for each in recorded if each.name not in layers):
            yield ScanStep(self._scan(settings, layers), "Diagnosing", len(layers) / len(recorded))
            layers[layer.name] = _diagnosed(layer, settings)
        wanted = _emulations(settings, layers) if measure and self.can_measure and layers else {}
        for done, (key, emulated) in enumerate(wanted.items()):
            if key not in self.recording.effects:
                yield ScanStep(
                    self._scan(settings, layers), "Measuring effects", done / len(wanted)
                )
                self.recording.effects[key] = self._effect(emulated)
        yield ScanStep(self._scan(settings, layers))

    def _record(self, network: Network, keep_outputs: bool) -> Recording:
        recorder, is_logits = Recorder(), False
        for output in network.record(recorder):
            is_logits = bool(output and output.is_logits)
            if output and keep_outputs:
                self._originals.append(recorder.spill.keep(output.values))
        return Recording(
            model=network.name,
            framework=network.framework,
            inputs=network.inputs,
            is_made_up=network.is_made_up,
            layers=recorder.layers,
            unrecognised=recorder.unrecognised,
            metric="kl" if is_logits else "rms",
        )

    def _effect(self, emulated: LayerSettings) -> float:
        assert self.network is not None
        try:
            return effect(self._originals, self.network.run(emulated))
        except InputError:  # The model ran as it was, so it is NaN or infinity that it refuses.
            return np.inf

    def _scan(self, settings: ScanSettings, layers: Mapping[str, ScannedLayer]) -> Scan:
        known = self.recording.effects.get
        as_it_is = Emulation(settings.precision)
        return Scan(
            layers=[
                replace(layer, effect=known(as_it_is._replace(layer=name)))
                for name, layer in layers.items()
            ],
            unrecognised=dict(self.recording.unrecognised),
            effect=known(as_it_is),
            effect_when_fixed=known(_with_fixes(settings, layers)),
            precision=settings.precision,
            widen=settings.widen,
            model=self.recording.model,
            inputs=self.recording.inputs,
            is_made_up=self.recording.is_made_up,
            metric=self.recording.metric,
            _recording=self.recording,
            _network=self.network,
            _input_files=self.input_files,
        )


def _diagnosed(layer: RecordedLayer, scan: ScanSettings) -> ScannedLayer:
    settings = replace(layer.settings, precision=scan.precision)
    problems = [part.read().problem(settings) for part in layer.parts]
    report = diagnose_together(problems, scan.widen)
    largest = np.max([np.abs([each.values.min(), each.values.max()]) for each in problems])
    return ScannedLayer(layer.name, settings, report, None, float(largest))


def _with_fixes(settings: ScanSettings, layers: Mapping[str, ScannedLayer]) -> Emulation:
    if not any(layer.report.fix for layer in layers.values()):
        return Emulation(settings.precision)
    return Emulation(settings.precision, fix="widen" if settings.widen else "in_place")


def _emulations(
    settings: ScanSettings, layers: Mapping[str, ScannedLayer]
) -> dict[Emulation, LayerSettings]:
    """Return the runs that a scan's effects take."""
    return {
        Emulation(settings.precision): settings_to_emulate(layers.values(), fixed=False),
        _with_fixes(settings, layers): settings_to_emulate(layers.values(), fixed=True),
    } | {
        Emulation(settings.precision, name): {name: layer.settings}
        for name, layer in layers.items()
        if layer.report.broken
    }

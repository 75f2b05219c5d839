"""The diagnosis of each layer of a recording: from its tensors, or from its stored figures."""

from dataclasses import replace

import numpy as np

from normscope.diagnosis.together import diagnose_together
from normscope.models.facts.assessment import Conditions
from normscope.models.facts.recording import (
    NO_TENSORS,
    LayerConditions,
    LayerFigures,
    RecordedLayer,
    Recording,
)
from normscope.models.judging.recipes import one_pass, worse_recipe
from normscope.models.results.findings import ScannedLayer
from normscope.models.scan_settings import ScanSettings
from normscope.normalization.setting_words import value_text
from normscope.normalization.settings import Normalization
from normscope.running.memo import Memo

_REMEMBERED_SETTINGS = 8


class LayerDiagnoses:
    """Diagnoses the layers of one recording, and remembers that for the last few settings."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._known: Memo[dict[str, ScannedLayer]] = Memo(_REMEMBERED_SETTINGS)

    def why_not(self, settings: ScanSettings) -> str:
        """Return why the recording has nothing to say under these settings; empty if it has."""
        if self._recording.has_tensors or settings.of_layers in self._recording.figures:
            return ""
        known = dict.fromkeys(map(_conditions_text, self._recording.figures))
        return f"{NO_TENSORS}, so it has results only for {' and for '.join(known)}"

    def nearest_known(self, settings: ScanSettings) -> ScanSettings:
        """Return these settings or, if the recording has nothing to say under them, its own."""
        if not self.why_not(settings):
            return settings
        own = next(iter(self._recording.figures))
        return replace(settings, precision=own.precision, flush_to_zero=own.flush_to_zero)

    def so_far(self, conditions: LayerConditions) -> dict[str, ScannedLayer]:
        """Return the layers that have been diagnosed, by name. The caller may add to them."""
        return self._known(conditions, dict)

    def diagnose(self, layer: RecordedLayer, conditions: LayerConditions) -> ScannedLayer:
        precision, flush_to_zero, widen = conditions
        settings = Conditions(precision, flush_to_zero=flush_to_zero).on(layer.settings)
        if self._recording.has_tensors:
            settings = worse_recipe(layer, settings)
            figures = _measured(layer, settings, widen)
        else:
            figures = self._recording.figures[conditions][layer.name]
            settings = one_pass(settings) if figures.is_one_pass else settings
        return ScannedLayer(layer.name, settings, figures.report, None, figures.largest_input)

    def figures_to_share(self, conditions: LayerConditions) -> dict[str, LayerFigures]:
        """Return each layer's figures without its reproducer, which has input values in it."""
        known = self.so_far(conditions)
        otherwise = self.so_far(conditions._replace(widen=not conditions.widen))
        for layer in self._recording.layers:
            if layer.name in known:
                continue
            other = otherwise.get(layer.name)
            if other and not other.report.broken:  # Only a broken layer's fix depends on `widen`.
                known[layer.name] = other
            else:
                known[layer.name] = self.diagnose(layer, conditions)
        return {
            name: LayerFigures(
                replace(each.report, reproducer=None),
                each.largest_input,
                each.settings.precision != conditions.precision,
            )
            for name, each in known.items()
        }


def _measured(layer: RecordedLayer, settings: Normalization, widen: bool) -> LayerFigures:
    problems = layer.problems(settings)
    report = diagnose_together(problems, widen)
    largest = np.max([np.abs([each.values.min(), each.values.max()]) for each in problems])
    return LayerFigures(report, float(largest))


def _conditions_text(conditions: LayerConditions) -> str:
    flushed = " with flush to zero" if conditions.flush_to_zero else ""
    return f"{value_text(conditions.precision)}{flushed}"

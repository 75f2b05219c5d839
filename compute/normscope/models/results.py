"""The result of a scan, and the ways to leave with a fix."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from normscope.diagnosis.together import fix_by_prescale
from normscope.errors import InputError
from normscope.files.guard import guarding
from normscope.models import summary
from normscope.models.findings import Findings, ScannedLayer
from normscope.models.network import LayerSettings, Network, Repair
from normscope.models.patch import write_patch
from normscope.models.recording import RecordedLayer, Recording
from normscope.models.recording_file import save_recording
from normscope.normalization.settings import Normalization


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan(Findings):
    """The result of `scan`. Printed, it is a summary and a table with the worst layer first."""

    _recording: Recording = field(repr=False)
    _network: Network | None = field(repr=False)
    _input_files: list[Path] = field(repr=False)

    @property
    def keep_wide(self) -> list[str]:
        """The modules or ONNX nodes of the broken layers: a block list for a converter."""
        return [node for recorded, _ in self._broken() for node in recorded.nodes]

    def write_fixed(self, path: str | os.PathLike[str]) -> list[str]:
        """Mend the broken layers by prescale and epsilon alone, and name those that resist.

        For ONNX the file is a new model. For PyTorch it is Python, whose `apply(model)` mends the
        model in place.
        """
        if self._recording.framework == "onnx" and self._network is None:
            raise InputError("a recording holds no graph to fix; scan the ONNX model itself")
        repairs = [
            Repair(recorded, fix)
            for recorded, layer in self._broken()
            if (fix := _prescaled(recorded, layer.settings))
        ]
        with guarding(self._input_files):
            (self._network.write_fixed if self._network else write_patch)(Path(path), repairs)
        mended = {repair.layer.name for repair in repairs}
        return [layer.name for _, layer in self._broken() if layer.name not in mended]

    def save(self, path: str | os.PathLike[str], *, keep_text: bool = False) -> None:
        """Write a recording, which `scan` and the window open without the model.

        With `keep_text` it also holds the start of the text, or the name of the image, that the
        model ran on.
        """
        with guarding(self._input_files):
            save_recording(Path(path), self._recording, keep_text)

    def emulating(self, fixed: bool = False) -> AbstractContextManager[None]:
        """Return a block within which the PyTorch model runs its layers in the scan's precision."""
        if self._network is None:
            raise InputError("a recording holds no model to emulate; scan the model itself")
        return self._network.emulating(settings_to_emulate(self.layers, fixed))

    def __str__(self) -> str:
        return summary.text(self)

    def _broken(self) -> list[tuple[RecordedLayer, ScannedLayer]]:
        pairs = zip(self._recording.layers, self.layers, strict=False)
        return [(recorded, layer) for recorded, layer in pairs if layer.report.broken]


def settings_to_emulate(layers: Iterable[ScannedLayer], fixed: bool) -> LayerSettings:
    return {each.name: (fixed and each.report.fix) or each.settings for each in layers}


def _prescaled(layer: RecordedLayer, settings: Normalization) -> Normalization | None:
    if layer.access.is_closed:
        return None
    problems = [part.read().problem(settings) for part in layer.parts]
    return fix_by_prescale(problems, layer.access.has_eps)

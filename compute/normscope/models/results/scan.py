"""The result of a scan, and the ways to leave with a fix."""

import html
import os
import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from normscope.diagnosis.report import Failure
from normscope.errors import InputError
from normscope.files.overwriting import protecting
from normscope.formats import FLOATING
from normscope.models.facts.assessment import Conditions
from normscope.models.facts.fix import Fix
from normscope.models.facts.recording import NO_TENSORS, Recording
from normscope.models.fixing.checking import UNCHANGED
from normscope.models.fixing.plans import guards_alone
from normscope.models.fixing.script import write_script
from normscope.models.judging.judge import Judge
from normscope.models.judging.recorded_run import RecordedRun
from normscope.models.network import LayerSettings, Network
from normscope.models.results import fix_words, summary
from normscope.models.results.findings import Findings, ScannedLayer
from normscope.models.results.recording_file import save_recording
from normscope.models.results.report import report


class WrittenFix(NamedTuple):
    """What a written fix leaves unmended, and words for it.

    Attributes:
        words: All that there is to say of it.
        news: The part of that which the report of a failing model has not said.
    """

    unmended: list[str]
    words: str
    news: str
    warning: str = ""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Scan(Findings):
    """The result of `scan`. Printed, it gives the verdicts, causes, fix and layers."""

    _recording: Recording
    _run: RecordedRun | None
    _input_files: list[Path]
    _for_saving: Callable[[bool], Recording]
    _completed: Callable[[], "Scan"] | None = None
    """Does what a scan of one target has left out, since a fix and a recording serve both."""

    @property
    def keep_wide(self) -> list[str]:
        """The modules or ONNX nodes that a converter must keep in fp32, if no fix is applied.

        The list has the broken layers and the regions of all causes, with every node between
        their ends.
        """
        pairs = zip(self._recording.layers, self.layers, strict=False)
        broken = (node for own, layer in pairs if layer.report.broken for node in own.nodes)
        causes = (cause for verdict in self.verdicts.values() for cause in verdict.causes)
        return list(dict.fromkeys([*broken, *(name for cause in causes for name in cause.region)]))

    def write_fixed(self, path: str | os.PathLike[str], *, convert: bool = False) -> list[str]:
        """Write the fix, and return the names of the places that it does not mend.

        Args:
            path: For PyTorch a .py file, whose `apply(model)` and `convert(model)` fix the model in
                place. For a Hugging Face model also a new folder, as "folder/", which gets a
                checkpoint with the rescaled weights and that file. For ONNX a new model.
            convert: Whether to write an ONNX model in the narrow format.

        Raises:
            InputError: The path does not suit the model, is one of its files, or cannot be written.
        """
        written = write_fix(self, path, convert)
        if written.warning:
            warnings.warn(written.warning, stacklevel=2)
        return written.unmended

    def save(
        self, path: str | os.PathLike[str], *, keep_tensors: bool = False, keep_text: bool = False
    ) -> None:
        """Write a recording, which `scan` and the window open without the model.

        By default it holds the verdicts, the causes, each layer's figures and the fix, and no
        tensor, so that it can be shared.

        Args:
            path: Where to write it, as an .npz file.
            keep_tensors: Also keep the tensors of the layers and the causes, to look at them or to
                try other precisions. They reveal the input: a text can be read back word for word.
            keep_text: Keep the tensors, and also the words of the input and the names of its files
                that the report quotes.

        Raises:
            InputError: The path is one of the model's files or cannot be written, or tensors are
                asked of a recording that has none.
        """
        if keep_tensors and not self._recording.has_tensors:
            raise InputError(f"{NO_TENSORS} to keep; scan the model itself")
        whole = self._completed() if self._completed else self
        recording = whole._for_saving(keep_tensors or keep_text)
        with protecting(self._input_files):
            save_recording(Path(path), recording, keep_text)

    def emulating(self, fixed: bool = False) -> AbstractContextManager[None]:
        """Return a block within which the PyTorch model runs its layers in the scan's precision.

        With `fixed`, each layer has the settings of its own report's fix.
        """
        if self._run is None:
            raise InputError("a recording holds no model to emulate; scan the model itself")
        return self._run.network.emulating(settings_to_emulate(self.layers, fixed))

    def report(self, full: bool = False) -> str:
        """Return the text that printing gives. With `full`, every cause and layer is listed."""
        return report(self, full)

    def __str__(self) -> str:
        return self.report()

    def __repr__(self) -> str:
        return f"<Scan of {self.model}: {summary.headline(self)}>"

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{html.escape(self.report())}</pre>'


def settings_to_emulate(layers: Iterable[ScannedLayer], fixed: bool = False) -> LayerSettings:
    return {each.name: (fixed and each.report.fix) or each.settings for each in layers}


def write_fix(scan: Scan, given: str | os.PathLike[str], convert: bool = False) -> WrittenFix:
    """Do what `Scan.write_fixed` does, and also return words for the result."""
    scan = scan._completed() if scan._completed else scan
    path = Path(given)
    run = scan._run
    fix = scan.fix or guards_alone(scan._recording, scan.precision)
    as_folder = os.fspath(given).endswith(("/", os.sep)) or path.is_dir()
    checkpoint = None
    with protecting(scan._input_files):
        if run:
            checkpoint = run.network.write_fixed(path, fix, convert=convert, as_folder=as_folder)
        elif scan.framework == "onnx" or as_folder or convert:
            raise InputError("a recording holds no graph or weights to fix; scan the model itself")
        else:
            write_script(path, fix)
    unmended = _unmended(scan, fix)
    words = fix_words.about_fix(scan) if scan.fix else fix_words.about_unchecked_fix(fix, unmended)
    about, warning = _about_checkpoint(scan, checkpoint) if checkpoint else ("", "")
    wrote = f"Wrote {path}."
    whole = " ".join(part for part in [wrote, *words, about] if part)
    news = f"{wrote} {about}".strip() if scan.fix and scan.fails else whole
    return WrittenFix(unmended, whole, news, warning)


def _unmended(scan: Scan, fix: Fix) -> list[str]:
    if scan.fix:
        failing = (each for each in scan.verdicts.values() if not each.is_cured)
        causes = ([cause.name for cause in each.uncured or each.causes] for each in failing)
        return list(dict.fromkeys(name for names in causes for name in names or [scan.model]))
    broken = {layer.name: layer.report.gravest for layer in scan.layers if layer.report.gravest}
    guarded = fix.guards if FLOATING[fix.format].largest >= FLOATING["fp16"].largest else {}
    return [name for name in broken if not (name in guarded and _guard_mends(broken[name]))]


def _guard_mends(failure: Failure) -> bool:
    return failure.stage != "input" and failure.cause in ("overflow", "underflow")


def _about_checkpoint(scan: Scan, checkpoint: Network) -> tuple[str, str]:
    """Measure a checkpoint as read back. Return words for that, and a warning if it falls short."""
    if not (scan.fix and scan._run):
        return "", ""
    original = scan._run.exact()
    judge = Judge(RecordedRun.of(checkpoint), Conditions(scan.precision, scan.tolerance), original)
    in_fp32 = original.compare(judge.run.outputs())
    suffices = judge.change(in_fp32) <= UNCHANGED and not judge.fails("mixed")
    change = original.effect_in(in_fp32)
    effect = original.effect_in(judge.comparison("mixed"))
    words = fix_words.about_checkpoint(scan, change, effect, suffices)
    return words, "" if suffices else words

"""The jobs that take something out of a scan: a layer, a fix, the table or a script."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from normscope import Precision
from normscope.diagnosis.diagnose import compared
from normscope.files.writers import write_text
from normscope.formats import NATIVE, Array, native_name
from normscope.formats.numerals import number
from normscope.models.facts.assessment import Cause
from normscope.models.facts.calls import Call
from normscope.models.facts.recording import RecordedLayer
from normscope.models.results import layer_table
from normscope.models.results.cause_words import place_of
from normscope.models.results.scan import write_fix
from normscope.models.scan_settings import ScanSettings
from normscope.normalization.settings import Normalization
from normscope.normalization.source_code import plain
from normscope.settings import changes
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.layers import showing_layer
from normscope_app.jobs.model.scans import Scans
from normscope_app.state.choices import Change
from normscope_app.state.state import State


@job(Channel.FILES)
def open_layer(context: JobContext, state: State, name: str) -> Iterator[Progress | State]:
    scanner = yield from context.cache(Scans).scanner(state)
    layer = next(each for each in scanner.recording.layers if each.name == name)
    call = _worst_call(layer, state.settings.scan.precision)
    yield showing_layer(context.latest, call, name, context.scratch)


def _worst_call(layer: RecordedLayer, precision: Precision) -> Call:
    """Return a layer's first broken call, with the format `native` spelt out."""

    def calls() -> Iterator[Call]:
        for call in (part.read() for part in layer.parts):
            own = native_name(call.x.dtype.name)
            stages = {k: own if name == NATIVE else name for k, name in vars(precision).items()}
            settings: Normalization = replace(call.settings, precision=Precision(**stages))
            yield replace(call, settings=settings)

    broken = (call for call in calls() if compared(call.problem(), "cpu")[2].broken.any())
    return next(broken, None) or next(calls())


@job(Channel.FILES)
def open_cause(context: JobContext, state: State, cause: Cause) -> Iterator[Progress | Change]:
    """Show the tensor that goes wrong at a cause, or the terms of its worst running sums."""
    scanner = yield from context.cache(Scans).scanner(state)
    x = scanner.tensor_of(cause, state.settings.scan.conditions)
    name = state.settings.scan.precision.input
    settings = Normalization(operator="scale", precision=Precision(input=name, output=name))
    if cause.kind == "accumulation":  # Taking a row's mean adds up its terms in the same way.
        formats = Precision(sum=name)
        settings = Normalization(operator="center", precision=formats, lanes=1, block=0)
    call = Call(settings, np.atleast_1d(x), {})
    shown = showing_layer(context.latest, call, f"{cause.name}.{cause.operation}", context.scratch)
    yield Change(shown, _about_sums(cause, x) if cause.kind == "accumulation" else "")


def _about_sums(cause: Cause, terms: Array) -> str:
    """Return what the rows are. A sum's error can harm a model although it hardly moves a mean."""
    exact = terms[0].sum(dtype=np.float64)
    with np.errstate(all="ignore"):
        narrow = float(np.add.accumulate(terms[0].astype(np.float16))[-1])
    return (
        f"Each row has the terms of one sum in {place_of(cause.name)}. Added up in fp16, the first "
        f"gives {number(narrow)}, where {number(exact)} is right."
    )


@job(Channel.SAVING)
def write_fixed(
    context: JobContext, form: str, state: State, path: Path
) -> Iterator[Progress | str]:
    """Write the fix as a "script", a "checkpoint", a "graph" or a "converted" graph."""
    scan = yield from context.cache(Scans).whole(state)
    yield write_fix(scan, f"{path}/" if form == "checkpoint" else path, form == "converted").words


@job(Channel.SAVING)
def write_table(context: JobContext, state: State, path: Path) -> Iterator[Progress | str]:
    scan = yield from context.cache(Scans).whole(state)
    write_text(path, layer_table.as_csv(scan))
    yield f"Saved {path}."


@job(Channel.SAVING)
def write_recording(
    context: JobContext, keep_tensors: bool, state: State, path: Path
) -> Iterator[Progress | str]:
    scan = yield from context.cache(Scans).whole(state)
    scan.save(path, keep_tensors=keep_tensors)
    if keep_tensors:
        yield f"Saved {path}. Its tensors reveal the input, so mind whom you share it with."
    else:
        yield f"Saved {path}. The recording holds no tensor and no word of the input."


@job(Channel.SAVING)
def block_list(context: JobContext, state: State) -> Iterator[Progress | str]:
    scan = yield from context.cache(Scans).whole(state)
    yield repr(scan.keep_wide)


@job(Channel.SAVING)
def scan_script(_: JobContext, state: State) -> Iterator[str]:
    model = state.model
    settings = state.settings.scan
    inputs = str(model.inputs.file) if model.inputs else model.text or None
    arguments = f"{model.argument!r}, {inputs!r}, {plain(settings.precision)!r}"
    others = changes(replace(ScanSettings(), precision=settings.precision), settings)
    call = f"ns.scan({arguments}{''.join(f', {name}={value!r}' for name, value in others.items())})"
    yield f"import normscope as ns\n\nscan = {call}\nprint(scan)\n"

"""The jobs that take something out of a scan: a layer, a fix, the table or a script."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from normscope import InputError, Precision, files
from normscope.arrays import as_floats
from normscope.diagnosis.diagnose import compared
from normscope.files.writers import encoded_together, write_bytes, write_text
from normscope.formats import NATIVE, native_name
from normscope.loading.sources import Source
from normscope.loading.spec import Parameters, Preprocessing
from normscope.models import summary
from normscope.models.calls import Call
from normscope.models.recording import RecordedLayer
from normscope.normalization.settings import Normalization
from normscope.source_code import plain
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.model.scans import Scans
from normscope_app.model.labs import lab_using
from normscope_app.model.state import State


@job(Channel.FILES)
def open_layer(
    context: JobContext, state: State, name: str, folder: Path
) -> Iterator[Progress | State]:
    """Show a layer on its own. Its arrays are kept in `folder`, for sessions to refer to."""
    scanner = yield from context.cache(Scans).scanner(state)
    layer = next(each for each in scanner.recording.layers if each.name == name)
    call = _worst_call(layer, state.settings.scan.precision)
    file = _kept(call, folder, name)
    given: dict[str, Any] = {role: replace(file, name=role) for role in call.parameters}
    shown = replace(
        context.latest,
        source=replace(file, name="input"),
        parameters=Parameters(**given),
        lab=lab_using("layer"),
        device_output=None,
        truth=None,
        pinned=None,
        view=replace(state.view.for_another_shape(), patches=False),
    )
    yield shown.with_settings(normalization=call.settings, feed=Preprocessing())


def _worst_call(layer: RecordedLayer, precision: Precision) -> Call:
    """The first that is broken, with what `native` means for it spelt out."""

    def calls() -> Iterator[Call]:
        for call in (part.read() for part in layer.parts):
            own = native_name(call.x.dtype.name)
            stages = {k: own if name == NATIVE else name for k, name in vars(precision).items()}
            settings: Normalization = replace(call.settings, precision=Precision(**stages))
            yield replace(call, settings=settings)

    broken = (call for call in calls() if compared(call.problem(), "cpu")[2].broken.any())
    return next(broken, None) or next(calls())


def _kept(call: Call, folder: Path, name: str) -> Source:
    given = {"input": call.x, **call.parameters}
    arrays: dict[str, Any] = {role: as_floats(x).reshape(x.shape) for role, x in given.items()}
    digest = hashlib.sha256()
    for role, array in arrays.items():
        digest.update(f"{role}{array.shape}".encode() + array.tobytes())
    stem = re.sub(r"[^\w.-]+", ".", name).strip(".")[-100:] or "layer"
    path = folder / "layers" / digest.hexdigest()[:12] / f"{stem}.npz"
    if not path.exists():
        with files.errors_naming(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, encoded_together(arrays))
    return Source.at(path)


@job(Channel.SAVING)
def write_fixed(context: JobContext, state: State, path: Path) -> Iterator[Progress | str]:
    scan = yield from context.cache(Scans).whole(state)
    yield summary.mended(scan, path, scan.write_fixed(_unused(path, state)))


@job(Channel.SAVING)
def write_table(context: JobContext, state: State, path: Path) -> Iterator[Progress | str]:
    scan = yield from context.cache(Scans).whole(state)
    write_text(_unused(path, state), summary.as_csv(scan))
    yield f"Saved {path}."


@job(Channel.SAVING)
def write_recording(context: JobContext, state: State, path: Path) -> Iterator[Progress | str]:
    scan = yield from context.cache(Scans).whole(state)
    scan.save(_unused(path, state))
    yield f"Saved {path}."


def _unused(path: Path, state: State) -> Path:
    scanned = (each.file.resolve() for each in (state.model.source, state.model.inputs) if each)
    if path.resolve() in scanned:
        raise InputError(f"{path.name} would replace what is scanned; choose another name")
    return path


@job(Channel.SAVING)
def block_list(context: JobContext, state: State) -> Iterator[Progress | str]:
    scan = yield from context.cache(Scans).whole(state)
    yield repr(scan.keep_wide)


@job(Channel.SAVING)
def scan_script(_: JobContext, state: State) -> Iterator[str]:
    model, settings = state.model, state.settings.scan
    inputs = str(model.inputs.file) if model.inputs else model.text or None
    arguments = f"{model.argument!r}, {inputs!r}, {plain(settings.precision)!r}"
    call = f"ns.scan({arguments}, widen={settings.widen})"
    yield f"import normscope as ns\n\nscan = {call}\nprint(scan)\n"

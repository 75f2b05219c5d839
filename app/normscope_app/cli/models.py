"""The command scan."""

import argparse
import contextlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import normscope as ns
from normscope.files.guard import check_outputs, note_inputs
from normscope.loading.sources import SAMPLE, Source
from normscope.models import summary
from normscope.models.batches import Text, read_picture
from normscope.models.results import Scan
from normscope_app.cli import flags, reports

BROKEN, CANNOT_TELL = 1, 3


def add_scan(parser: argparse.ArgumentParser) -> None:
    """Diagnose every normalization layer of a model. Exits 1 if one is broken, 3 if unsure."""
    kinds = "an ONNX file, a Hugging Face name or folder, package.module:function, or a recording"
    parser.add_argument("model", metavar="MODEL", help=kinds)
    add = parser.add_mutually_exclusive_group().add_argument
    arrays = "a batch: one array, or arrays by the names of the inputs; may be repeated"
    add("--inputs", metavar="FILE", type=Path, action="append", help=arrays)
    add("--text", action="append", help="for a Hugging Face model; may be repeated")
    add("--image", metavar="FILE", action="append", help="likewise")
    add = parser.add_argument
    add("--precision", default="fp16", metavar="FORMAT|STAGE=FORMAT,...", help="(default: fp16)")
    add("--no-widen", action="store_false", dest="widen", help="find fixes that change no format")
    add("--no-effect", action="store_false", dest="effect", help="run the model only once")
    add("--fix", metavar="OUT", type=Path, help="write the mended .onnx, or a .py for PyTorch")
    add("--record", metavar="OUT", type=Path, help="write a recording, which needs no model")
    add("--keep-text", action="store_true", help="let the recording hold the start of the text")
    flags.add_limit(add)
    add("--json", action="store_true", help="print the scan as JSON")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    model = Source(arguments.model).file if arguments.model.startswith(SAMPLE) else arguments.model
    outputs = list(filter(None, (arguments.fix, arguments.record)))
    note_inputs(map(Path, (model, *(arguments.inputs or ()))))
    check_outputs(outputs)
    settings = arguments.precision, arguments.widen, arguments.effect
    with contextlib.redirect_stdout(sys.stderr):  # A model may print.
        scan = ns.scan(model, _inputs(arguments), *settings, max_values=arguments.max_values)
    print(_as_json(scan) if arguments.json else scan)
    check_outputs(outputs)  # Only now are all the files of the model known.
    if arguments.record:
        scan.save(arguments.record, keep_text=arguments.keep_text)
    if arguments.fix and scan.layers:
        said = summary.mended(scan, arguments.fix, scan.write_fixed(arguments.fix))
        print(said, file=sys.stderr if arguments.json else sys.stdout)
    if scan.keep_wide:
        return BROKEN
    return 0 if scan.is_complete else CANNOT_TELL


def _inputs(arguments: argparse.Namespace) -> list[Any] | None:
    if arguments.image:
        return [read_picture(Source(name).file, arguments.max_values) for name in arguments.image]
    return list(map(Text, arguments.text)) if arguments.text else arguments.inputs


def _as_json(scan: Scan) -> str:
    fields = reports.public_fields(scan)
    said = {"headline": summary.headline(scan), "note": summary.ONLY_THESE}
    # JSON has no infinity, and null would say that the worst of all effects was not measured.
    fields |= {name: _finite(fields[name]) for name in ("effect", "effect_when_fixed")}
    fields["layers"] = [replace(layer, effect=_finite(layer.effect)) for layer in scan.layers]
    return reports.as_json(said | fields | {"keep_wide": scan.keep_wide})


def _finite(effect: float | None) -> float | None:
    return effect and min(effect, sys.float_info.max)

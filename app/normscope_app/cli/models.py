"""The command scan."""

import argparse
import contextlib
import math
import sys
from pathlib import Path
from typing import Any

import normscope as ns
from normscope.files.overwriting import check_outputs, note_inputs
from normscope.loading.sources import SAMPLE, Source
from normscope.models.facts.losses import Loss
from normscope.models.failures import failing_as
from normscope.models.inputs.batches import Text
from normscope.models.inputs.data_sets import MediaFile
from normscope.models.inputs.user_code import imported_function
from normscope.models.results import fix_words, summary
from normscope.models.results.report import report
from normscope.models.results.scan import Scan, write_fix
from normscope.models.scan_settings import ScanSettings
from normscope_app.cli import flags, reports

FAILS = 1
CANNOT_TELL = 3


def add_scan(parser: argparse.ArgumentParser) -> None:
    """Find out whether a model works in fp16, and fix it. Exits 1 if it fails, 3 if unsure."""
    kinds = "an ONNX file, a Hugging Face name or folder, package.module:function, or a recording"
    parser.add_argument("model", metavar="MODEL", help=kinds)
    inputs = parser.add_argument_group("inputs", "Repeat one of these for several inputs.")
    add = inputs.add_mutually_exclusive_group().add_argument
    about = "a file of arrays, or a folder of such files, of images or of sounds"
    add("--inputs", metavar="PATH", type=Path, action="append", help=about)
    add("--text", action="append", help="a text, for a model with a tokenizer")
    about = "a file with a text on each line"
    add("--texts", metavar="FILE", type=Path, action="append", help=about)
    add("--image", metavar="PATH", action="append", help="an image, or a folder of them")
    about = "a sound file, or a folder of them"
    add("--audio", metavar="PATH", type=Path, action="append", help=about)
    about = "a Hugging Face name or folder with the processor, if none lies beside the model"
    inputs.add_argument("--processor", default="", metavar="NAME", help=about)
    flags.add_settings(parser, "settings", ScanSettings)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--no-effect", dest="effect", action="store_false", help="run once, and give no verdict")
    about = "weigh every broken layer by itself, not only the likeliest three"
    add("--all-effects", dest="effect", action="store_const", const="all", help=about)
    add = parser.add_argument
    about = "package.module:function that gives the loss of two outputs, the right and the narrow"
    add("--metric", metavar="FUNCTION", help=about)
    about = "write the fix: .py for PyTorch, FOLDER/ for Hugging Face, or .onnx"
    add("--fix", metavar="OUT", help=about)
    add("--convert", action="store_true", help="write the fixed ONNX model in the narrow format")
    about = "write a recording, which opens without the model and holds no tensor"
    add("--record", metavar="OUT", type=Path, help=about)
    about = "let the recording hold tensors; they reveal the input, a text word for word"
    add("--keep-tensors", action="store_true", help=about)
    about = "let the recording hold tensors, and the words and file names that the report quotes"
    add("--keep-text", action="store_true", help=about)
    flags.add_limit(add)
    add("--full", action="store_true", help="list every cause and layer, healthy ones too")
    add("--json", action="store_true", help="print the scan as JSON")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    if arguments.convert and not arguments.fix:
        raise ns.SettingsError("convert: it needs --fix, which names the file to write")
    model = Source(arguments.model).file if arguments.model.startswith(SAMPLE) else arguments.model
    outputs = list(map(Path, (each for each in (arguments.fix, arguments.record) if each)))
    note_inputs(map(Path, (model, *(arguments.inputs or ()))))
    check_outputs(outputs)
    given = {name: value for name, value in vars(arguments).items() if name in vars(ScanSettings())}
    options = {name: getattr(arguments, name) for name in ("effect", "processor", "max_values")}
    with contextlib.redirect_stdout(sys.stderr):  # A model may print.
        metric = _metric(arguments.metric) if arguments.metric else None
        scan = ns.scan(model, _inputs(arguments), metric=metric, **given, **options)
    print(_as_json(scan) if arguments.json else report(scan, arguments.full, bool(arguments.fix)))
    check_outputs(outputs)  # Only now are all the files of the model known.
    if arguments.record:
        scan.save(
            arguments.record, keep_tensors=arguments.keep_tensors, keep_text=arguments.keep_text
        )
    if arguments.fix:
        written = write_fix(scan, arguments.fix, arguments.convert)
        if arguments.json:
            print(written.words, file=sys.stderr)
        else:
            print(written.news)
    if scan.fails:
        return FAILS
    return 0 if scan.is_complete else CANNOT_TELL


def _metric(name: str) -> Any:
    if ":" not in name:
        raise ns.SettingsError(f"metric: must be package.module:function, not {name!r}")
    with failing_as(f"cannot load {name}"):
        return imported_function(name)


def _inputs(arguments: argparse.Namespace) -> list[Any] | None:
    if arguments.image:
        return [MediaFile(Source(name).file, "image") for name in arguments.image]
    if arguments.audio:
        return [MediaFile(path, "sound") for path in arguments.audio]
    if arguments.texts:
        return [MediaFile(path, "text") for path in arguments.texts]
    return list(map(Text, arguments.text)) if arguments.text else arguments.inputs


def _as_json(scan: Scan) -> str:
    """Return the scan as JSON. An infinite effect is the largest float; null means unmeasured."""
    said = {
        "headline": summary.headline(scan),
        "about_fix": fix_words.about_fix(scan),
        "note": " ".join(summary.not_checked(scan)),
    }
    fields = _with_finite_effects(scan) | {
        "layers": list(map(_with_finite_effects, scan.layers)),
        "verdicts": {target: _with_finite_effects(each) for target, each in scan.verdicts.items()},
    }
    return reports.as_json(said | fields | {"keep_wide": scan.keep_wide})


def _with_finite_effects(result: object) -> dict[str, Any]:
    fields = reports.public_fields(result)
    for name, value in fields.items():
        if isinstance(value, Loss):
            fields[name] = _with_finite_effects(value)
        elif name.startswith("effect") and value == math.inf:
            fields[name] = sys.float_info.max
    return fields

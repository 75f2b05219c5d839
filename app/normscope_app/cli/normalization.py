"""The commands normalize, diagnose and explain."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import normscope as ns
from normscope.diagnosis.diagnose import diagnose_problem
from normscope.files import advising_a_type, errors_naming
from normscope.files.writers import save_array
from normscope.formats import Array
from normscope.formats.prose import sentence
from normscope.loading import choices
from normscope.loading.inputs import Inputs
from normscope.loading.sources import SAMPLE, Source
from normscope.loading.spec import Preprocessing, ProblemSpec
from normscope.models.opening import onnx_layers
from normscope.normalization import setting_words
from normscope.normalization.problem import PARAMETERS, Problem
from normscope.normalization.run import solve_on
from normscope.normalization.sets import LabelSets
from normscope.settings import settings_of
from normscope.superpixels.images.selection import Selection
from normscope.superpixels.methods.run import checked, segment_photo
from normscope_app.cli import flags, reports
from normscope_app.state.state import State

FAILED = 1
_ROLES = {
    "weight": "multiplies the normalized values; often called gamma",
    "bias": "is added after the weight; often called beta",
    "mean": "the stored mean, for the operator running",
    "var": "the stored variance, for the operator running",
}


def add_normalize(parser: argparse.ArgumentParser) -> None:
    """Normalize a tensor and save the output."""
    _add_problem(parser)
    about = "the file to write, which ends in .npy, .tif or .csv"
    parser.add_argument("-o", "--output", type=Path, required=True, help=about)
    parser.set_defaults(run=partial(_run, _normalize))


def add_diagnose(parser: argparse.ArgumentParser) -> None:
    """Say which stage fails, why, and what to change. Exits 1 if one does."""
    _add_problem(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    no_widen = "find a fix that changes no format"
    parser.add_argument("--no-widen", action="store_false", dest="widen", help=no_widen)
    parser.add_argument("--reproducer", action="store_true", help="print a script that shows it")
    parser.set_defaults(run=partial(_run, _diagnose))


def add_explain(parser: argparse.ArgumentParser) -> None:
    """Find the recipe that turned an input into an output. Exits 1 if none fits."""
    parser.add_argument("file", metavar="INPUT", help="the file with what entered the layer")
    about = "the file with what left the layer (default: INPUT)"
    parser.add_argument("output", metavar="OUTPUT", nargs="?", help=about)
    about = "which array of OUTPUT (default: output)"
    parser.add_argument("--output-tensor", metavar="NAME", help=about)
    parser.add_argument("--output-dtype", help="read OUTPUT as a raw dump of the input's shape")
    parser.add_argument("--json", action="store_true", help="print the recipes as JSON")
    flags.add_common(parser)
    _add_parameters(parser)
    parser.set_defaults(run=partial(_run, _explain))


def _add_parameters(parser: argparse.ArgumentParser) -> Callable[..., object]:
    """Add the flags for weight, bias, mean and variance.

    Return the `add_argument` of their group.
    """
    group = parser.add_argument_group(
        "parameters", "A TENSOR is a name in the input's file, another file, or FILE:NAME."
    )
    for role in PARAMETERS:
        group.add_argument(f"--{role}", metavar="TENSOR", help=_ROLES[role])
    about = "the axis of the input along which these four lie, if they are vectors"
    group.add_argument("--parameter-axis", type=int, metavar="A", help=about)
    no_layer = "ignore the parameters and epsilon that lie beside the input in its file"
    group.add_argument("--no-layer", action="store_true", help=no_layer)
    return group.add_argument


def _add_problem(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a tensor, a table, an image or sample:NAME")
    flags.add_starting_point(parser)
    flags.add_common(parser)
    add = _add_parameters(parser)
    add("--node", metavar="MODEL[:NAME]", help="compute what a node of an ONNX model computes")
    own = "give the operator running the input's own mean and variance"
    add("--own-moments", action="store_true", help=own)
    add("--labels", metavar="TENSOR", help="normalize each label on its own")
    together = "a PetaVision connection to normalize in one group with FILE; may be repeated"
    add("--together", metavar="TENSOR", action="append", default=[], help=together)
    flags.add_settings(parser, "normalization", ns.Normalization)
    flags.add_settings(parser, "the input", Preprocessing)
    flags.add_settings(parser, "superpixels, for --per-superpixel", ns.Superpixels)
    flags.add_selection(parser)
    flags.add_guide(parser)


def _tensor(text: str, spec: ProblemSpec, inputs: Inputs, usual: str) -> Source:
    if text in inputs.files.contents(spec.source):
        return replace(spec.source, name=text)
    return flags.chosen(inputs, _in_file(text), "FILE:NAME", usual)


def _in_file(text: str) -> Source:
    """Return the source that FILE or FILE:NAME stands for.

    Both parts may hold colons themselves.
    """
    cuts = ((text[:i], text[i + 1 :]) for i, letter in enumerate(text) if letter == ":")
    found = (cut for cut in cuts if Path(cut[0]).is_file() or cut[0].startswith(SAMPLE))
    return Source.at(text) if Path(text).exists() else Source.at(*next(found, (text,)))


def _opened(arguments: argparse.Namespace, inputs: Inputs) -> choices.Chosen:
    source = Source.at(arguments.file, arguments.tensor, arguments.shape, arguments.dtype)
    with advising_a_type():
        spec = ProblemSpec(source=flags.chosen(inputs, source))
        inputs.files.input(spec.source)
    own_layer = not arguments.no_layer
    return choices.with_input(spec, spec.source, inputs, literal=True, own_layer=own_layer)


def _with_parameters(
    spec: ProblemSpec, arguments: argparse.Namespace, inputs: Inputs
) -> ProblemSpec:
    for role in PARAMETERS:
        if text := getattr(arguments, role):
            spec = choices.with_parameter(spec, role, _tensor(text, spec, inputs, role), inputs)
    if arguments.parameter_axis is None:
        return spec
    return spec.tuned("parameters", axis=arguments.parameter_axis)


def _with_node(spec: ProblemSpec, text: str, inputs: Inputs) -> ProblemSpec:
    model = _in_file(text)
    with errors_naming(model.file):
        layers = {layer.name: layer for layer in onnx_layers(model.file)}
    name = next(iter(layers)) if model.name is None and len(layers) == 1 else model.name
    if name not in layers:
        raise ns.InputError(f"choose a node with MODEL:NAME; it has {', '.join(layers) or 'none'}")
    return choices.with_onnx_layer(spec, replace(model, name=None), layers[name], inputs).spec


def _with_settings(spec: ProblemSpec, arguments: argparse.Namespace, inputs: Inputs) -> ProblemSpec:
    """Apply a preset or a settings file to the spec, then an ONNX node, then the flags."""
    if preset := flags.preset_of(arguments, ns.Normalization):
        spec = choices.with_preset(
            spec, preset, inputs.files.input(spec.source).layout, literal=True
        )
    if stored := flags.settings_file(arguments):
        spec = replace(State().with_spec(spec), settings=stored).spec
    if arguments.node:
        spec = _with_node(spec, arguments.node, inputs)
    groups = "normalization", "superpixels", "preprocessing"
    return replace(spec, **{g: flags.with_flags(getattr(spec, g), arguments) for g in groups})


def _problem(arguments: argparse.Namespace, inputs: Inputs) -> tuple[Problem, str]:
    """Return the problem, and a note on what was taken from the file unasked."""
    spec, note = _opened(arguments, inputs)
    spec = _with_settings(spec, arguments, inputs)
    joined = tuple(_tensor(text, spec, inputs, "weight") for text in arguments.together)
    spec = _with_parameters(spec.tuned("parameters", joined=joined), arguments, inputs)
    operator = spec.normalization.operator
    if spec.lacks_moments and not arguments.own_moments:
        raise ns.SettingsError(f"operator: {operator} needs --mean and --var, or --own-moments")
    if note:
        names = ", ".join(spec.parameters.given)
        note = f"Used {operator} with the file's {names}; --no-layer ignores them."
    note = " ".join([note, *setting_words.format_hints(spec.normalization)]).strip()
    return inputs.problems.problem(spec, _labels(spec, arguments, inputs)), note


def _labels(
    spec: ProblemSpec, arguments: argparse.Namespace, inputs: Inputs
) -> LabelSets | Array | None:
    if arguments.labels:
        labels = inputs.files.other(_tensor(arguments.labels, spec, inputs, "labels")).stored
        whole = labels.dtype.kind == "f" and not (labels % 1).any()  # Tables are read as floats.
        return labels.astype(int) if whole else labels
    if spec.preprocessing.per_superpixel:
        spec = _with_selection(spec, arguments)
        guide = arguments.guide and inputs.images.guide(arguments.guide)
        settings = checked(spec.superpixels, arguments.backend, guide)
        photo = inputs.images.photo(spec)
        photo = guide.applied_to(photo) if guide else photo
        segments, warnings = segment_photo(photo, settings, arguments.backend)
        for warning in warnings:
            print(sentence(warning), file=sys.stderr)
        return inputs.images.label_sets(spec, segments)
    return None


def _with_selection(spec: ProblemSpec, arguments: argparse.Namespace) -> ProblemSpec:
    fields = flags.selection_of(arguments)
    mask: Any = fields.pop("mask") or "finite"
    if mask not in settings_of(Selection)["mask"].choices:
        return replace(spec, selection=Selection(**fields), mask=_in_file(mask))
    return replace(spec, selection=Selection(mask=mask, **fields))


def _run(
    command: Callable[[argparse.Namespace, Inputs], int | None], arguments: argparse.Namespace
) -> int | None:
    inputs = Inputs(arguments.max_values)
    status = command(arguments, inputs)
    for note in inputs.files.notes():
        print(note, file=sys.stderr)
    return status


def _normalize(arguments: argparse.Namespace, inputs: Inputs) -> None:
    problem, note = _problem(arguments, inputs)
    save_array(arguments.output, solve_on(arguments.backend, problem).output)
    if note:
        print(note)


def _diagnose(arguments: argparse.Namespace, inputs: Inputs) -> int:
    problem, note = _problem(arguments, inputs)
    report = diagnose_problem(problem, arguments.backend, arguments.widen)
    if arguments.json:
        print(reports.as_json(report))
    elif arguments.reproducer and report.reproducer:
        print(report.reproducer, end="")
    else:
        print(reports.diagnosis(report, problem.settings, arguments.widen) + (note and f"\n{note}"))
    return FAILED if report.first_failure else 0


def _explain(arguments: argparse.Namespace, inputs: Inputs) -> int:
    spec = _with_parameters(_opened(arguments, inputs).spec, arguments, inputs)
    x = inputs.files.input(spec.source).stored
    raw = (x.shape, arguments.output_dtype) if arguments.output_dtype else ()
    output = Source.at(arguments.output or arguments.file, arguments.output_tensor, *raw)
    with advising_a_type("give its type with --output-dtype"):
        y = inputs.files.other(flags.chosen(inputs, output, "--output-tensor", "output")).stored
    found = ns.explain(
        x, y, **{role: each.array for role, each in inputs.problems.parameters(spec).items()}
    )
    print(reports.as_json(found) if arguments.json else reports.explanations(found))
    return 0 if found else FAILED

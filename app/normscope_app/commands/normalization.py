"""The commands normalize, diagnose and explain."""

import argparse
from dataclasses import replace
from pathlib import Path

import normscope as ns
from normscope.diagnosis.diagnose import diagnose_problem
from normscope.files import errors_naming
from normscope.files.writers import save_array
from normscope.formats import Array
from normscope.normalization.layers import PARAMETERS, onnx_layers
from normscope.normalization.problem import Problem
from normscope.normalization.run import solve_on
from normscope_app import opening
from normscope_app.commands import flags, reports
from normscope_app.inputs import Inputs, lacks_moments
from normscope_app.state import Feed, Source, State

FAILED = 1


def add_normalize(parser: argparse.ArgumentParser) -> None:
    """Normalize a tensor and save the output."""
    _add_problem(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, help=".npy, .tif or .csv")
    parser.set_defaults(run=_normalize)


def add_diagnose(parser: argparse.ArgumentParser) -> None:
    """Say which stage fails, why, and what to change. Exits 1 if one does."""
    _add_problem(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--reproducer", action="store_true", help="print a script that shows it")
    parser.set_defaults(run=_diagnose)


def add_explain(parser: argparse.ArgumentParser) -> None:
    """Find the recipe that turned an input into an output. Exits 1 if none fits."""
    parser.add_argument("file", metavar="INPUT")
    parser.add_argument("output", metavar="OUTPUT", nargs="?", help="default: the same file")
    parser.add_argument("--output-tensor", metavar="NAME", help="its array (default: output)")
    parser.add_argument("--output-dtype", help="read OUTPUT as a raw dump of the input's shape")
    parser.add_argument("--json", action="store_true", help="print the recipes as JSON")
    flags.add_common(parser)
    _add_parameters(parser)
    parser.set_defaults(run=_explain)


def _add_parameters(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group(
        "parameters", "A TENSOR is a name in the input's file, another file, or FILE:NAME."
    )
    for role in PARAMETERS:
        group.add_argument(f"--{role}", metavar="TENSOR")
    group.add_argument("--parameter-axis", type=int, metavar="A", help="where vectors lie")
    no_layer = "ignore the parameters and epsilon that lie beside the input in its file"
    group.add_argument("--no-layer", action="store_true", help=no_layer)
    return group


def _add_problem(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    flags.add_starting_point(parser)
    flags.add_common(parser)
    add = _add_parameters(parser).add_argument
    add("--node", metavar="MODEL[:NAME]", help="compute what a node of an ONNX model computes")
    add("--own-moments", action="store_true", help="give running the input's mean and variance")
    add("--labels", metavar="TENSOR", help="normalize each label on its own")
    together = "join this connection along the last axis; may be repeated"
    add("--together", metavar="TENSOR", action="append", default=[], help=together)
    flags.add_settings(parser, "normalization", ns.Normalization)
    flags.add_settings(parser, "the input", Feed)
    flags.add_settings(parser, "superpixels, for --per-superpixel", ns.Superpixels)


def _tensor(text: str, state: State, inputs: Inputs, usual: str) -> Source:
    if text in inputs.contents(state.source):
        return replace(state.source, name=text)
    return flags.chosen(inputs, _in_file(text), "FILE:NAME", usual)


def _in_file(text: str) -> Source:
    """FILE, or FILE:NAME. Both parts may hold colons themselves."""
    cuts = ((text[:i], text[i + 1 :]) for i, letter in enumerate(text) if letter == ":")
    found = (cut for cut in cuts if Path(cut[0]).is_file() or cut[0].startswith("sample:"))
    return Source.at(text) if Path(text).exists() else Source.at(*next(found, (text,)))


def _opened(arguments: argparse.Namespace, inputs: Inputs) -> opening.Change:
    source = Source.at(arguments.file, arguments.tensor, arguments.shape, arguments.dtype)
    state = State(source=flags.chosen(inputs, source), backend=arguments.backend)
    return opening.Change(state) if arguments.no_layer else opening.with_own_layer(state, inputs)


def _with_parameters(state: State, arguments: argparse.Namespace, inputs: Inputs) -> State:
    for role in PARAMETERS:
        if text := getattr(arguments, role):
            state = opening.with_parameter(state, role, _tensor(text, state, inputs, role), inputs)
    if arguments.parameter_axis is None:
        return state
    return replace(state, parameters=replace(state.parameters, axis=arguments.parameter_axis))


def _with_node(state: State, text: str, inputs: Inputs) -> State:
    model = _in_file(text)
    with errors_naming(model.file):
        layers = {layer.name: layer for layer in onnx_layers(model.file)}
    name = next(iter(layers)) if model.name is None and len(layers) == 1 else model.name
    if name not in layers:
        raise ns.InputError(f"choose a node with MODEL:NAME; it has {', '.join(layers) or 'none'}")
    return opening.with_onnx_layer(state, replace(model, name=None), layers[name], inputs).state


def _problem(arguments: argparse.Namespace) -> tuple[Problem, str]:
    """The problem, and a note on what was taken from the file unasked."""
    inputs = Inputs(arguments.max_values)
    state, note = _opened(arguments, inputs)
    if preset := flags.preset_of(arguments, ns.Normalization):
        # As in the library the axes are taken literally, unless they cannot be meant so.
        layout = replace(inputs.input(state.source).layout, is_picture=state.source.is_image)
        state = opening.with_preset(state, replace(preset, by_position=True), layout)
    state = replace(state, settings=flags.settings_file(arguments) or state.settings)
    if arguments.node:
        state = _with_node(state, arguments.node, inputs)
    groups = {
        name: flags.with_flags(each, arguments) for name, each in vars(state.settings).items()
    }
    joined = tuple(_tensor(text, state, inputs, "weight") for text in arguments.together)
    state = replace(
        state.with_settings(**groups), parameters=replace(state.parameters, joined=joined)
    )
    state = _with_parameters(state, arguments, inputs)
    if lacks_moments(state) and not arguments.own_moments:
        raise ns.SettingsError("operator: running needs --mean and --var, or --own-moments")
    if note:
        settings, names = state.settings.normalization, ", ".join(state.parameters.given)
        note = f"Used {settings.operator} with the file's {names}; --no-layer ignores them."
    return inputs.problem(state, _labels(state, arguments, inputs)), note


def _labels(state: State, arguments: argparse.Namespace, inputs: Inputs) -> Array | None:
    if arguments.labels:
        labels = inputs.other(_tensor(arguments.labels, state, inputs, "labels")).stored
        whole = labels.dtype.kind == "f" and not (labels % 1).any()  # Tables are read as floats.
        return labels.astype(int) if whole else labels
    if state.settings.feed.per_superpixel:
        image = inputs.input(state.source).stored
        return ns.segment(image, state.settings.superpixels, backend=state.backend).labels
    return None


def _normalize(arguments: argparse.Namespace) -> None:
    problem, note = _problem(arguments)
    save_array(arguments.output, solve_on(arguments.backend, problem).output)
    if note:
        print(note)


def _diagnose(arguments: argparse.Namespace) -> int:
    problem, note = _problem(arguments)
    report = diagnose_problem(problem, arguments.backend)
    if arguments.json:
        print(reports.as_json(report))
    elif arguments.reproducer and report.reproducer:
        print(report.reproducer, end="")
    else:
        print(reports.diagnosis(report, problem.settings) + (note and f"\n{note}"))
    return FAILED if report.first_failure else 0


def _explain(arguments: argparse.Namespace) -> int:
    inputs = Inputs(arguments.max_values)
    state = _with_parameters(_opened(arguments, inputs).state, arguments, inputs)
    x = inputs.input(state.source).stored
    raw = (x.shape, arguments.output_dtype) if arguments.output_dtype else ()
    output = Source.at(arguments.output or arguments.file, arguments.output_tensor, *raw)
    y = inputs.other(flags.chosen(inputs, output, "--output-tensor", "output")).stored
    found = ns.explain(x, y, **inputs.parameters(state))
    print(reports.as_json(found) if arguments.json else reports.explanations(found))
    return 0 if found else FAILED

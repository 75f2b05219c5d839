"""Command lines that give the very result of a spec."""

from dataclasses import replace

from normscope import InputError, Normalization, Superpixels
from normscope.loading.spec import Preprocessing, ProblemSpec
from normscope.models.scan_settings import ScanSettings
from normscope.normalization.source_code import plain
from normscope.settings import changes
from normscope.superpixels.images.selection import Selection
from normscope_app.state.model_choice import ModelChoice
from normscope_app.state.shell import command_line


def superpixel_command(spec: ProblemSpec) -> str:
    priors = _superpixel_flags(spec)
    return command_line(["normscope", "superpixels", *_input(spec), *priors, "-o", "superpixels"])


def normalization_command(spec: ProblemSpec) -> str:
    if spec.edits:
        raise InputError(
            "A command cannot hold the cells that you have edited. Copy as Python can."
        )
    source = spec.source
    parameters = spec.parameters
    words = [*_input(spec), *_flag("shape", source.shape), *_flag("dtype", source.dtype)]
    defaults = replace(Normalization(), axes=(99,))  # The axes are always spelt out.
    words += ["--no-layer", *_flags(defaults, spec.normalization)]
    words += _flags(Preprocessing(), spec.preprocessing)
    if spec.preprocessing.per_superpixel:
        words += _superpixel_flags(spec)
    together = (("together", each) for each in parameters.joined)
    for role, each in (*parameters.given.items(), *together):
        words += _flag(role, f"{each.path}:{each.name}" if each.name else each.path)
    words += _flag("parameter_axis", parameters.axis if parameters.given else None)
    words += _flag("own_moments", spec.lacks_moments or None)
    return command_line(["normscope", "normalize", *words, "-o", "output.npy"])


def scan_command(model: ModelChoice, settings: ScanSettings) -> str:
    words = [model.source.path if model.source else model.name, *_flag("text", model.text or None)]
    words += _flag("inputs", model.inputs and model.inputs.file)
    words += _flags(ScanSettings(), settings)
    return command_line(["normscope", "scan", *words])


def _superpixel_flags(spec: ProblemSpec) -> list[str]:
    selection = replace(spec.selection, mask="finite") if spec.mask else spec.selection
    words = _flags(Superpixels(), spec.superpixels) + _flags(Selection(), selection)
    if guide := spec.guide_in_use:  # Without a count or a side, a guide would bring its own count.
        words += _flag("guide", guide.file)
        words += [] if spec.superpixels.count else _flag("side", spec.superpixels.side)
    return [*dict.fromkeys(words), *_flag("mask", spec.mask and spec.mask.file)]


def _input(spec: ProblemSpec) -> list[str]:
    return [spec.source.path, *_flag("tensor", spec.source.name)]


def _flags(defaults: object, settings: object) -> list[str]:
    fields = changes(defaults, settings)
    return [word for name, value in fields.items() for word in _flag(name, plain(value))]


def _flag(name: str, value: object) -> list[str]:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, dict):
        value = tuple(f"{key}={entry}" for key, entry in value.items())
    if isinstance(value, tuple):
        value = ",".join(map(str, value))
    return [] if value is None else [flag] if value is True else [f"{flag}={value}"]

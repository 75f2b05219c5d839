"""Flags that several commands share, and a flag for each declared setting."""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from normscope import InputError, Precision, SettingsError, files
from normscope.kernels import NAMES
from normscope.loading.file_cache import USUAL_INPUT
from normscope.loading.inputs import Inputs
from normscope.loading.sources import Source
from normscope.normalization.precision import stages_in
from normscope.normalization.source_code import plain
from normscope.preset_table import Preset, preset_row
from normscope.ranges import ValueRange
from normscope.settings import Setting, settings_of, whole_numbers
from normscope.superpixels.images.selection import Selection
from normscope_app.state.state import Settings


def add_common(
    parser: argparse.ArgumentParser, *, raw: bool = True, has_backend: bool = True
) -> None:
    """Add the flags that say how to read the input, and where to compute."""
    add = parser.add_argument_group("input and back end").add_argument
    add("--tensor", metavar="NAME", help=f"which array of the file (default: {USUAL_INPUT})")
    if raw:
        add("--shape", type=whole_numbers, help="read a raw dump of this shape, such as 8,-1,768")
        add("--dtype", help="the type of a raw dump, such as fp16, bf16 or int8")
    add_limit(add)
    if has_backend:
        about = "compute on the CPU or on an NVIDIA GPU (default: auto)"
        add("--backend", choices=NAMES, default="auto", help=about)
    add("--threads", type=int, metavar="N", help="CPU threads (default: every core)")


def add_limit(add: Callable[..., object]) -> None:
    """Declare --max-values with a parser's or a group's `add_argument`."""
    limit = "refuse larger arrays (default: %(default)s)"
    add("--max-values", type=int, default=files.MAX_VALUES, metavar="N", help=limit)


def add_starting_point(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say where the settings come from, before other flags change them."""
    add = parser.add_mutually_exclusive_group().add_argument
    add("--preset", metavar="NAME", help="start from a preset; `normscope presets` lists them")
    add("--settings", metavar="FILE", type=Path, help="start from a settings or session file")


def add_settings(
    parser: argparse.ArgumentParser,
    title: str,
    cls: type,
    aliases: Mapping[str, tuple[str, ...]] | None = None,
    without: tuple[str, ...] = (),
) -> None:
    """Add a flag for each field of a settings dataclass."""
    group = parser.add_argument_group(title)
    for name, declared in settings_of(cls).items():
        if name in without:
            continue
        default = "" if declared.default is None else f" (default: {plain(declared.default)})"
        group.add_argument(
            f"--{name.replace('_', '-')}",
            *(aliases or {}).get(name, ()),
            default=argparse.SUPPRESS,
            help=_help_of(declared) + default,
            **_options(declared),
        )


def add_selection(parser: argparse.ArgumentParser, masks: str = "FILE") -> None:
    """Add the flags that say which part of an array is the image."""
    add = parser.add_argument_group("the pixels that superpixels cover").add_argument
    declared = settings_of(Selection)
    about = f"{_help_of(declared['mask'])} A file is 0 outside."
    add("--mask", metavar=f"finite|alpha|{masks}", help=about)
    for name in "no_data", "slice", "channel_axis":
        add(f"--{name.replace('_', '-')}", type=declared[name].kind, help=_help_of(declared[name]))
    add("--volume", action="store_true", help=_help_of(declared["volume"]))
    add("--spacing", metavar="Z,Y,X", help=_help_of(declared["spacing"]))


def add_data_set(parser: argparse.ArgumentParser, *, needs_truth: bool) -> None:
    """Add the folder of images, and that of their ground truth."""
    add = parser.add_argument
    add("images", metavar="IMAGES", type=Path, help="the folder of images")
    truths = "the ground truth, with a file of the same stem for each image"
    add("--truth", metavar="FOLDER", type=Path, required=needs_truth, help=truths)


def add_guide(parser: argparse.ArgumentParser) -> None:
    about = "steer the method merge by what `normscope learn` has fitted"
    parser.add_argument("--guide", type=Source.at, metavar="GUIDE.npz", help=about)


def selection_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the flags of `add_selection` as keyword arguments for the library."""
    return {name: getattr(arguments, name) for name in settings_of(Selection)}


def _help_of(declared: Setting) -> str:
    """Return a setting's help for argparse, which takes a single % for a format."""
    return declared.help.replace("%", "%%")


def _options(declared: Setting) -> dict[str, Any]:
    if declared.kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if declared.kind is tuple:
        return {"type": whole_numbers, "metavar": "A,B", "nargs": "+"}
    if declared.kind is Precision:
        return {"metavar": "FORMAT|STAGE=FORMAT,..."}
    if declared.kind is ValueRange:
        return {"metavar": "LOW,HIGH"}
    short = declared.choices and not declared.parse and len(declared.choices) < 8
    return {"type": declared.kind, "choices": declared.choices if short else None}


def with_flags(settings: Any, arguments: argparse.Namespace) -> Any:
    """Return the settings, changed by whatever flags were given for them."""
    fields = {name: value for name, value in vars(arguments).items() if name in vars(settings)}
    if "axes" in fields:
        fields["axes"] = sum(fields["axes"], ())
    if "precision" in fields:
        fields["precision"] = vars(settings.precision) | stages_in(fields["precision"])
    return replace(settings, **fields)


def preset_of(arguments: argparse.Namespace, cls: type) -> Preset | None:
    """Return the preset that was asked for, which must be of this kind."""
    row = preset_row(arguments.preset) if arguments.preset else None
    if row and not isinstance(row.settings, cls):
        raise SettingsError(f"preset: {row.name} is not for {cls.__name__.lower()}")
    return row


def settings_file(arguments: argparse.Namespace) -> Settings | None:
    """Return the settings in the file that was named."""
    if arguments.settings is None:
        return None
    from normscope_app.state.documents import load_settings  # cattrs is slow to import.

    return load_settings(arguments.settings)


def chosen(
    inputs: Inputs, source: Source, flag: str = "--tensor", usual: str = USUAL_INPUT
) -> Source:
    """Return the source with its array named, or an error that says how to name it."""
    entries = inputs.files.contents(source)
    if source.name is None and len(entries) > 1 and usual not in entries:
        raise InputError(
            f"{source} holds {len(entries)} tensors; choose one with {flag}, "
            f"for example {next(iter(entries))}"
        )
    return inputs.files.named(source, usual)

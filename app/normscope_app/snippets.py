"""A script or a command that gives the very result of a state."""

import shlex
from dataclasses import replace

from normscope import Superpixels
from normscope.formats import Array
from normscope.normalization.settings import without_native
from normscope.settings import changes
from normscope.source_code import plain, settings_source
from normscope.superpixels.color import image_order
from normscope_app.inputs import Inputs, lacks_moments, moments_settings
from normscope_app.state import Feed, Source, State


def as_python(state: State, inputs: Inputs) -> str:
    """A script that leaves the labels in `segments`, or the output in `result`."""
    feed, stored = state.settings.feed, inputs.input(state.source).stored
    lines = ["import numpy as np", "import normscope as ns", "", f"x = {_load(state.source)}"]
    if stored.size == 1:
        lines.append("x = np.atleast_1d(x)")
    if state.lab == "superpixels" or feed.per_superpixel:
        priors = settings_source(state.settings.superpixels)
        lines.append(f"segments = ns.segment({_image(stored)}, {priors})")
    if state.lab == "normalization":
        lines += _normalization(state, inputs)
    return "\n".join(lines) + "\n"


def _load(source: Source) -> str:
    name = [repr(source.name)] if source.name else []
    raw = [f"shape={source.shape}", f"dtype={source.dtype!r}"] if source.shape else []
    return f"ns.load({', '.join([repr(str(source.file)), *name, *raw])})"


def _image(stored: Array) -> str:
    shape, order = image_order(stored.shape)
    reshape = f".reshape{shape}" if shape != stored.shape else ""
    return f"x{reshape}" + (f".transpose{order}" if order[0] else "")


def _normalization(state: State, inputs: Inputs) -> list[str]:
    feed, lines, keywords = state.settings.feed, [], {}
    settings = without_native(state.settings.normalization, inputs.input(state.source).dtype)
    if joined := state.parameters.joined:
        lines.append(f"x = np.concatenate([x, {', '.join(map(_load, joined))}], axis=-1)")
    if (feed.gain, feed.offset) != (1, 0):
        lines.append(f"x = x.astype(np.float64) * {feed.gain!r} + {feed.offset!r}")
    if lacks_moments(state):
        lines.append(f"own = ns.normalize(x, {settings_source(moments_settings(settings))})")
        keywords = {"mean": "own.mean", "var": "own.variance"}
    for role, array in inputs.parameters(state).items():
        source = state.parameters.given[role]
        stored = inputs.other(source).stored
        repeat = f".repeat({array.size // stored.size})" if array.size > stored.size else ""
        reshape = f".reshape{array.shape}" if array.shape != stored.shape else ""
        lines.append(f"{role} = {_load(source)}{repeat}{reshape}")
        keywords[role] = role
    if feed.per_superpixel:
        keywords["labels"] = "segments.labels"
    given = "".join(f", {name}={value}" for name, value in keywords.items())
    return [
        *lines,
        f"settings = {settings_source(settings)}",
        f"result = ns.normalize(x, settings{given})",
    ]


def as_command(state: State) -> str:
    """A command line for a POSIX shell."""
    source, settings, parameters = state.source, state.settings, state.parameters
    words = [source.path, *_flag("tensor", source.name)]
    priors = _flags(Superpixels(), settings.superpixels)
    if state.lab == "superpixels":
        return shlex.join(["normscope", "superpixels", *words, *priors, "-o", "superpixels"])
    words += [*_flag("shape", source.shape), *_flag("dtype", source.dtype), "--no-layer"]
    defaults = replace(type(settings.normalization)(), axes=(99,))  # The axes are always spelt out.
    words += _flags(defaults, settings.normalization) + _flags(Feed(), settings.feed)
    words += priors if settings.feed.per_superpixel else []
    for role, each in (
        *parameters.given.items(),
        *(("together", each) for each in parameters.joined),
    ):
        words += _flag(role, f"{each.path}:{each.name}" if each.name else each.path)
    words += _flag("parameter_axis", parameters.axis if parameters.given else None)
    words += _flag("own_moments", lacks_moments(state) or None)
    return shlex.join(["normscope", "normalize", *words, "-o", "output.npy"])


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

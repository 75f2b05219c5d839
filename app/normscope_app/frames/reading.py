"""The jobs that open files."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normscope import InputError, files
from normscope.arrays import describe_shape
from normscope.files.writers import save_array
from normscope.normalization.layers import PARAMETERS, OnnxLayer, onnx_layers, parameters_by_name
from normscope.normalization.layouts import Layout
from normscope_app import opening
from normscope_app.inputs import Inputs
from normscope_app.opening import Change
from normscope_app.state import Source, State

Current = Callable[[], State]
"""Gives the session's state. Jobs ask after the slow part, so that no edit is lost meanwhile."""

_USUAL_NAMES = {"input": "input", "device_output": "output"}
_UNKNOWN_LENGTH = 4


class Listing(NamedTuple):
    """A file, and a line of text for each of its layers and arrays."""

    file: Source
    items: list[tuple[str, Source | OnnxLayer]]

    @property
    def has_layers(self) -> bool:
        return isinstance(self.items[0][1], OnnxLayer)


def open_file(
    purpose: str, source: Source, current: Current, inputs: Inputs
) -> Iterator[Listing | Change]:
    """List a file, if there is a choice in it, and use its array, if it is clear which."""
    before = inputs.last_layout(current().source)
    with inputs.rereading([source.path]):
        listing = _listing(replace(source, name=None), inputs)
        chosen = _obvious(purpose, source, inputs)
        change = chosen and use(purpose, chosen, current, inputs, before)
    if len(listing.items) > 1 or not change:
        yield listing
    if change:
        yield change


def use(
    purpose: str, source: Source, current: Current, inputs: Inputs, before: Layout | None = None
) -> Change:
    """Put an array to a purpose. One that does not fit it is refused, and nothing changes."""
    if purpose == "input":
        before = before or inputs.last_layout(current().source)
        inputs.input(source)
        return opening.with_input(current(), source, inputs, before)
    if purpose == "truth":
        inputs.truths(replace(current(), truth=source))
        return Change(replace(current(), truth=source, lab="superpixels"))
    inputs.other(source)
    state = replace(current(), lab="normalization")
    if purpose == "device_output":
        state = replace(state, device_output=source)
        inputs.device_output(state)
    elif purpose == "joined":
        joined = (*state.parameters.joined, source)
        state = replace(state, parameters=replace(state.parameters, joined=joined))
        inputs.fed(state)
    else:
        state = opening.with_parameter(state, purpose, source, inputs)
        inputs.problem(state)
    return Change(state)


def use_layer(
    model: Source, layer: OnnxLayer, current: Current, inputs: Inputs, folder: Path
) -> Change:
    """Run a node on the current input or, if that does not fit it, on noise kept in `folder`."""
    before, wanted, note = inputs.last_layout(current().source), layer.input_shape, ""
    state = current()
    if wanted and not (before and _could_be(before.shape, wanted)):
        shape = tuple(length or _UNKNOWN_LENGTH for length in wanted)
        if np.prod(shape, dtype=float) > inputs.max_values:
            raise InputError(
                f"the input of {layer.name} is over the limit of {inputs.max_values:,} values"
            )
        path = folder / f"noise-{'x'.join(map(str, shape))}.npy"
        save_array(path, np.random.default_rng(0).standard_normal(shape, np.float32))
        state = opening.with_input(state, Source.at(path), inputs, before).state
        note = " A model holds no input, so this is noise of the right shape until you open one."
    change = opening.with_onnx_layer(state, model, layer, inputs)
    return Change(change.state, change.note + note)


def reload(current: Current, inputs: Inputs) -> Change:
    """Read the state's files again."""
    state = current()
    before = inputs.last_layout(state.source)
    with inputs.rereading([source.path for source in state.sources]):
        layout = inputs.input(state.source).layout
        for source in (*state.parameters.given.values(), *state.parameters.joined):
            inputs.other(source)
    if before and before.shape != layout.shape:
        return opening.with_input(current(), state.source, inputs, before)
    return Change(current())


def _could_be(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """The batch is free, even where the model fixes it."""
    pairs = zip(shape[1:], wanted[1:], strict=False)
    return len(shape) == len(wanted) and all(other in (0, own) for own, other in pairs)


def _listing(file: Source, inputs: Inputs) -> Listing:
    items: list[tuple[str, Source | OnnxLayer]] = []
    if file.file.suffix.lower() == ".onnx":
        with files.errors_naming(file.file):
            items += [
                (f"{each.name}  {each.kind}, ε {each.eps:g}", each)
                for each in onnx_layers(file.file)
            ]
    for name, entry in inputs.contents(file).items():
        items.append(
            (
                f"{name}  {describe_shape(entry.shape)}  {entry.dtype}",
                replace(file, name=name or None),
            )
        )
    if not items:
        raise InputError(f"{file} holds no arrays")
    return Listing(file, items)


def _obvious(purpose: str, source: Source, inputs: Inputs) -> Source | None:
    entries = inputs.contents(source)
    usual = (
        parameters_by_name(entries, "").get(purpose)
        if purpose in PARAMETERS
        else _USUAL_NAMES.get(purpose)
    )
    if purpose == "truth" and any(name.endswith("Segmentation") for name in entries):
        return source
    is_model = source.file.suffix.lower() == ".onnx" and purpose == "input"
    if source.name or (not is_model and (len(entries) <= 1 or usual in entries)):
        return inputs.named(source, usual or "")
    return None

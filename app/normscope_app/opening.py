"""How a state follows a newly chosen input, parameter, layer or preset."""

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

from normscope import Normalization, Superpixels, files
from normscope.arrays import broadcasts
from normscope.formats import native_name
from normscope.normalization.layers import OnnxLayer, parameters_by_name
from normscope.normalization.layouts import Layout
from normscope.preset_table import Preset
from normscope_app.inputs import Inputs, Tensor
from normscope_app.state import Parameters, Source, State
from normscope_app.wording import number

_SELF_DESCRIBING = ("bf16", "fp8_e4m3", "fp8_e5m2")
"""Nobody stores a tensor in these by accident, so they become its input and output format."""


class Change(NamedTuple):
    """A new state, and what the user should be told about it."""

    state: State
    note: str = ""


def with_input(state: State, source: Source, inputs: Inputs, before: Layout | None) -> Change:
    """Open an input. Settings stay as far as they can mean the same as for the one `before`."""
    tensor = inputs.input(source)
    state = replace(state, source=source)
    if before is None or before.shape != tensor.layout.shape:
        view = state.view.for_another_shape()
        state = replace(state, device_output=None, truth=None, view=view)
        if not (before and _is_another_batch(state, before, tensor, inputs)):
            state = _refitted(state, tensor.layout, before)
    if (stored := native_name(tensor.dtype)) in _SELF_DESCRIBING:
        precision = replace(state.settings.normalization.precision, input=stored, output=stored)
        state = state.tuned("normalization", precision=precision)
    return with_own_layer(state, inputs)


def _refitted(state: State, layout: Layout, before: Layout | None) -> State:
    settings = state.settings.normalization
    if state.parameters.given:
        settings = replace(settings, operator="standardize", eps=Normalization().eps)
    if not before or (before.roles, before.is_picture) != (layout.roles, layout.is_picture):
        settings = replace(settings, axes=layout.usual_axes)
    state = state.with_settings(normalization=replace(settings, groups=1))
    state = state.tuned("feed", gain=1.0, offset=0.0)
    if not layout.is_picture:
        state = state.tuned("feed", per_superpixel=False)
    return replace(state, parameters=Parameters())


def _is_another_batch(state: State, before: Layout, tensor: Tensor, inputs: Inputs) -> bool:
    """Whether the layer in use still applies, because only the batch has another length."""
    parameters = [inputs.other(source).stored for source in state.parameters.given.values()]
    return (
        bool(parameters)
        and before.shape[1:] == tensor.layout.shape[1:]
        and all(each.ndim < len(before.shape) and state.parameters.axis for each in parameters)
    )


def with_own_layer(state: State, inputs: Inputs) -> Change:
    """Take the parameters that lie beside the input in its file, and the operator they imply."""
    source, tensor = state.source, inputs.input(state.source)
    entries = inputs.contents(source)
    names = parameters_by_name(entries, source.name or "")
    names = {role: name for role, name in names.items() if _fits(entries[name].shape, tensor)}
    if not names:
        return Change(state)
    running = {"mean", "var"} <= names.keys()
    layout, first = tensor.layout, entries[next(iter(names.values()))]
    axis = layout.parameter_axis(max(first.shape, default=1), running or len(layout.shape) > 3)
    fields = _layer_fields(set(names), layout, axis, len(first.shape)) | _stored_eps(source)
    given: dict[str, Any] = {role: replace(source, name=name) for role, name in names.items()}
    state = replace(state, parameters=Parameters(axis=axis, **given))
    state = state.tuned("normalization", groups=1, **fields)
    eps = f" and epsilon {number(fields['eps'])}" if "eps" in fields else ""
    note = f"Took {', '.join(names.values())}{eps} from the file."
    if fields["operator"] == "rms":
        note += " It has no bias, so it is taken for an RMS norm."
    return Change(state, note)


def _fits(shape: tuple[int, ...], tensor: Tensor) -> bool:
    own = tensor.layout.shape
    return shape[0] in own if len(shape) == 1 else broadcasts(shape, own)


def _layer_fields(roles: set[str], layout: Layout, axis: int, rank: int) -> dict[str, Any]:
    if {"mean", "var"} <= roles:
        others = tuple(other for other in range(len(layout.shape)) if other != axis)
        return {"operator": "running", "axes": others or (0,)}
    if axis < len(layout.shape) - 1 or layout.is_picture:
        return {"operator": "standardize", "axes": layout.usual_axes}
    operator = "rms" if roles == {"weight"} else "standardize"
    return {"operator": operator, "axes": tuple(range(-max(rank, 1), 0))}


def _stored_eps(source: Source) -> dict[str, float]:
    if files.reader_of(source.file) == "safetensors":
        from normscope.files.safetensors import metadata

        with contextlib.suppress(KeyError, TypeError, ValueError):
            return {"eps": Normalization(eps=float(metadata(source.file)["eps"])).eps}
    return {}


def with_parameter(state: State, role: str, source: Source, inputs: Inputs) -> State:
    """Use an array as weight, bias, mean or var, along the axis that its length suggests."""
    settings, layout = state.settings.normalization, inputs.fed(state).layout
    array, parameters = inputs.other(source).stored, state.parameters
    if array.ndim == 1 and array.size > 1 and not parameters.given.keys() - {role}:
        rows = settings.operator != "running" and settings.axes in ((-1,), (len(layout.shape) - 1,))
        per_channel = role in ("mean", "var") or not rows
        length = layout.shape[settings.axes[0]] if array.size == settings.groups else array.size
        parameters = replace(parameters, axis=layout.parameter_axis(length, per_channel))
    given: dict[str, Any] = {role: source}
    return replace(state, parameters=replace(parameters, **given))


def with_onnx_layer(state: State, model: Source, layer: OnnxLayer, inputs: Inputs) -> Change:
    """Compute what a node of a model computes."""
    stored = inputs.contents(model)
    given: dict[str, Any] = {
        role: replace(model, name=name) for role, name in layer.inputs.items() if name in stored
    }
    settings = layer.settings(len(inputs.input(state.source).layout.shape))
    state = replace(
        state, lab="normalization", parameters=Parameters(axis=layer.parameter_axis, **given)
    )
    note = f"{layer.name} is a {layer.kind} with epsilon {number(layer.eps)}."
    if missing := [role for role in layer.inputs if role not in given]:
        note += f" The model does not store its {' and '.join(missing)}."
    return Change(state.with_settings(normalization=settings), note)


def fitted(preset: Preset, layout: Layout) -> Normalization | Superpixels:
    """A preset's settings, with any axes mapped onto the input's."""
    if isinstance(preset.settings, Superpixels):
        return preset.settings
    return layout.fitted(preset.settings, preset.over, preset.by_position)


def with_preset(state: State, preset: Preset, layout: Layout) -> State:
    """Adopt a preset. One for weights shows them as patches."""
    if isinstance(preset.settings, Normalization):
        patches = preset.settings.operator in ("scale", "contrast") and not layout.is_picture
        state = state if patches == state.view.patches else state.viewed(patches=patches, zoom=None)
    return state.with_settings(**{preset.lab: fitted(preset, layout)})

"""How a spec follows a newly chosen input, parameter, layer or preset.

A command is `literal`: like the library, it takes axes and formats as they are given. The window
fits them to the input.
"""

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

from normscope import files
from normscope.arrays import broadcasts
from normscope.formats import FLOATING, native_name
from normscope.formats.numerals import number
from normscope.loading.inputs import Inputs
from normscope.loading.layers import OnnxLayer, parameters_by_name
from normscope.loading.sources import Source
from normscope.loading.spec import Parameters, ProblemSpec
from normscope.loading.tensors import Tensor
from normscope.normalization.layouts import Layout
from normscope.normalization.operators import OPERATORS
from normscope.normalization.settings import Normalization
from normscope.preset_table import Preset
from normscope.superpixels.images.selection import is_measured_volume, needs_slice
from normscope.superpixels.settings import Superpixels


class Chosen(NamedTuple):
    """A new spec, and what the user should be told about it."""

    spec: ProblemSpec
    note: str = ""


def with_input(
    spec: ProblemSpec,
    source: Source,
    inputs: Inputs,
    before: Layout | None = None,
    *,
    literal: bool = False,
    own_layer: bool = True,
) -> Chosen:
    """Open an input. Settings stay as far as they can mean the same as for the one `before`."""
    is_another = source != spec.source
    keeps_edits = spec.edits and not is_another and before == inputs.files.input(source).layout
    spec = replace(spec, source=source, edits=spec.edits if keeps_edits else ())
    if not literal:
        spec = _fitted_to(inputs.files.input(source), spec, inputs, before)
        spec = with_usual_reading(spec) if is_another else spec
    return _with_own_layer(spec, inputs) if own_layer else Chosen(spec)


def with_usual_reading(spec: ProblemSpec) -> ProblemSpec:
    """Drop the settings that say how one particular image's values are read."""
    spec = spec.tuned("superpixels", channels="auto", value_range=None)
    return spec.tuned("selection", no_data=None, spacing=None)


def with_preset(
    spec: ProblemSpec, preset: Preset, layout: Layout, *, literal: bool = False
) -> ProblemSpec:
    """Adopt a preset. Even `literal` axes are mapped by role where they cannot be meant so."""
    if literal:
        preset = replace(preset, by_position=True)
        layout = replace(layout, is_picture=spec.source.is_image)
    settings: dict[str, Any] = {preset.kind: fitted(preset, layout)}
    if preset.kind == "superpixels":  # How the values are read belongs to the image.
        reading = {name: getattr(spec.superpixels, name) for name in ("channels", "value_range")}
        settings[preset.kind] = replace(settings[preset.kind], **reading)
    return replace(spec, **settings)


def fitted(preset: Preset, layout: Layout) -> Normalization | Superpixels:
    """Return a preset's settings, with any axes mapped onto the input's."""
    if isinstance(preset.settings, Superpixels):
        return preset.settings
    return layout.fitted(preset.settings, preset.over, preset.by_position)


def with_parameter(spec: ProblemSpec, role: str, source: Source, inputs: Inputs) -> ProblemSpec:
    """Use an array as weight, bias, mean or var, along the axis that its length suggests."""
    settings = spec.normalization
    layout = inputs.problems.preprocessed(spec).layout
    array = inputs.files.other(source).stored
    if array.ndim == 1 and array.size > 1 and not spec.parameters.given.keys() - {role}:
        rows = settings.axes in ((-1,), (len(layout.shape) - 1,))
        is_moment = role in ("mean", "var") or OPERATORS[settings.operator].takes_moments
        length = layout.shape[settings.axes[0]] if array.size == settings.groups else array.size
        spec = spec.tuned("parameters", axis=layout.parameter_axis(length, is_moment or not rows))
    return spec.tuned("parameters", **{role: source})


def with_onnx_layer(spec: ProblemSpec, model: Source, layer: OnnxLayer, inputs: Inputs) -> Chosen:
    """Compute what a node of a model computes."""
    stored = inputs.files.contents(model)
    given: dict[str, Any] = {
        role: replace(model, name=name) for role, name in layer.inputs.items() if name in stored
    }
    settings = layer.settings(len(inputs.files.input(spec.source).layout.shape))
    parameters = Parameters(axis=layer.parameter_axis, **given)
    note = f"{layer.name} is a {layer.kind} with epsilon {number(layer.eps)}."
    if missing := [role for role in layer.inputs if role not in given]:
        note += f" The model does not store its {' and '.join(missing)}."
    return Chosen(replace(spec, normalization=settings, parameters=parameters), note)


def _fitted_to(
    tensor: Tensor, spec: ProblemSpec, inputs: Inputs, before: Layout | None
) -> ProblemSpec:
    same_shape = before is not None and before.shape == tensor.layout.shape
    if not (same_shape or (before and _is_another_batch(spec, before, tensor, inputs))):
        spec = _for_another_shape(spec, tensor, before)
    # Nobody stores a tensor by accident in a type that NumPy itself lacks.
    if not (stored := FLOATING[native_name(tensor.dtype)]).is_built_in:
        precision = replace(spec.normalization.precision, input=stored.name, output=stored.name)
        spec = spec.tuned("normalization", precision=precision)
    return spec


def _for_another_shape(spec: ProblemSpec, tensor: Tensor, before: Layout | None) -> ProblemSpec:
    layout = tensor.layout
    if spec.parameters.given:
        plain = Normalization()
        spec = spec.tuned("normalization", operator=plain.operator, eps=plain.eps)
    if not before or (before.roles, before.is_picture) != (layout.roles, layout.is_picture):
        spec = spec.tuned("normalization", axes=layout.usual_axes)
    spec = spec.tuned("normalization", groups=1).tuned("preprocessing", gain=1.0, offset=0.0)
    spec = spec.tuned("preprocessing", uniform_weight=1.0, uniform_bias=0.0)
    if not layout.is_picture:
        spec = spec.tuned("preprocessing", per_superpixel=False)
    is_stack = needs_slice(layout.shape, tensor.tags)
    spec = spec.tuned("selection", slice=0 if is_stack else None, channel_axis=None, volume=False)
    spec = replace(spec, parameters=Parameters(), mask=None)
    if tensor.tags.has_times:
        return spec.tuned("superpixels", method="merge")
    return as_whole_volume(spec) if is_measured_volume(layout.shape, tensor.tags) else spec


def as_whole_volume(spec: ProblemSpec) -> ProblemSpec:
    """Take a stack for one volume, with the only method that can segment one."""
    return spec.tuned("selection", slice=None, volume=True).tuned("superpixels", method="merge")


def _is_another_batch(spec: ProblemSpec, before: Layout, tensor: Tensor, inputs: Inputs) -> bool:
    """Return whether the layer in use still applies, because only the batch has another length."""
    parameters = [inputs.files.other(source).stored for source in spec.parameters.given.values()]
    return (
        bool(parameters)
        and before.shape[1:] == tensor.layout.shape[1:]
        and all(each.ndim < len(before.shape) and spec.parameters.axis for each in parameters)
    )


def _with_own_layer(spec: ProblemSpec, inputs: Inputs) -> Chosen:
    """Take the parameters that lie beside the input in its file, and the operator they imply."""
    source = spec.source
    tensor = inputs.files.input(spec.source)
    entries = inputs.files.contents(source)
    names = parameters_by_name(entries, source.name or "")
    names = {role: name for role, name in names.items() if _fits(entries[name].shape, tensor)}
    if not names:
        return Chosen(spec)
    has_moments = {"mean", "var"} <= names.keys()
    layout = tensor.layout
    first = entries[next(iter(names.values()))]
    axis = layout.parameter_axis(max(first.shape, default=1), has_moments or len(layout.shape) > 3)
    fields = _layer_fields(set(names), layout, axis, len(first.shape)) | _stored_eps(source)
    given: dict[str, Any] = {role: replace(source, name=name) for role, name in names.items()}
    spec = replace(spec, parameters=Parameters(axis=axis, **given))
    spec = spec.tuned("normalization", groups=1, **fields)
    eps = f" and epsilon {number(fields['eps'])}" if "eps" in fields else ""
    note = f"Took {', '.join(names.values())}{eps} from the file."
    if not OPERATORS[spec.normalization.operator].has_mean:
        note += " It has no bias, so it is taken for an RMS norm."
    return Chosen(spec, note)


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

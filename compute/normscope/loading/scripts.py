"""Scripts that give the very result of a spec, and use only the public interface."""

from normscope.loading.inputs import Inputs, Tensor
from normscope.loading.spec import ProblemSpec
from normscope.normalization.settings import without_native
from normscope.source_code import prescale_source, settings_source
from normscope.superpixels.truths import mask_steps


def superpixel_script(spec: ProblemSpec, inputs: Inputs) -> str:
    """It leaves the superpixels in `segments`."""
    image = inputs.input(spec.source)
    return _script(*_assignments(image), _segmenting(spec, inputs))


def normalization_script(spec: ProblemSpec, inputs: Inputs) -> str:
    """It leaves the output in `result`."""
    first, tensor = inputs.input(spec.source), inputs.preprocessed(spec)
    keywords, lines = inputs.keywords(spec), _assignments(tensor)
    lines += dict.fromkeys(each.statement for each in keywords.values())
    given = "".join(f", {role}={each.expression}" for role, each in keywords.items())
    if spec.preprocessing.per_superpixel:
        lines.insert(len(first.code), _segmenting(spec, inputs))
        given += ", labels=segments.labels"
    settings = settings_source(without_native(spec.normalization, tensor.dtype))
    lines += f"settings = {settings}", f"result = ns.normalize(x, settings{given})"
    return _script(*lines) + prescale_source(spec.normalization)


def _script(*lines: str) -> str:
    return "\n".join(["import numpy as np", "import normscope as ns", "", *lines, ""])


def _assignments(tensor: Tensor) -> list[str]:
    return [f"x = {expression}" for expression in tensor.code]


def _segmenting(spec: ProblemSpec, inputs: Inputs) -> str:
    """It leaves `x` as it is."""
    _, mask, steps = inputs.selected(spec)
    lines = [f"image = {step}" for step in ("x", *steps)] if steps else []
    if spec.mask:
        stored = inputs.other(spec.mask)
        lines += [f"mask = {step}" for step in (stored.code[0], *mask_steps(stored.stored.shape))]
    given = "" if mask is None else f", mask={'mask' if spec.mask else repr(mask)}"
    arguments = f"{'image' if steps else 'x'}, {settings_source(spec.superpixels)}{given}"
    return "\n".join([*lines, f"segments = ns.segment({arguments})"])

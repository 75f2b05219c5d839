"""Scripts that give the very result of a spec, and use only the public interface."""

from normscope.loading.inputs import Inputs
from normscope.loading.spec import ProblemSpec
from normscope.loading.tensors import Tensor
from normscope.normalization.resolved_formats import without_native
from normscope.normalization.source_code import prescale_source, settings_source


def superpixel_script(spec: ProblemSpec, inputs: Inputs) -> str:
    """Return Python code that repeats this run and stores the result in `segments`."""
    image = inputs.files.input(spec.source)
    return _script(*_assignments(image), _segmenting(spec, inputs))


def normalization_script(spec: ProblemSpec, inputs: Inputs) -> str:
    """Return Python code that repeats this run and stores the result in `result`."""
    first = inputs.files.input(spec.source)
    tensor = inputs.problems.preprocessed(spec)
    keywords = inputs.problems.keywords(spec)
    lines = _assignments(tensor)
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
    """Return the lines that find `segments`, and leave `x` as it is."""
    image, mask, steps, has_alpha, channel_axis, geometry, _ = inputs.images.selected(spec)
    is_masked = (
        inputs.files.input(spec.source).is_missing is not None and spec.selection.mask != "none"
    )
    steps = [spec.source.call("masked=True") if is_masked else "x", *steps]
    lines = [] if steps == ["x"] else [f"image = {step}" for step in steps]
    name = "image" if lines else "x"
    mask_code = _mask_code(spec, inputs)
    if has_alpha and spec.superpixels.channels == "auto":  # An array cannot declare its alpha.
        is_by_alpha = isinstance(mask, str) and mask == "alpha"
        mask_code = f"{name}[..., -1]" if is_by_alpha else mask_code
        name = f"{name}[..., :-1]"
    given = f", mask={mask_code}" if mask_code else ""
    if image.ndim > 2 and (channel_axis is None or image.ndim == 4 or image.shape[2] > 4):
        given += f", channel_axis={channel_axis}"
    if geometry.spacing and spec.superpixels.method == "merge":
        given += f", spacing={geometry.spacing}"
    if spec.guide and inputs.images.photo(spec).guidance:
        given += f", guide={str(spec.guide.file)!r}"
    call = f"ns.segment({name}, {settings_source(spec.superpixels)}{given})"
    return "\n".join([*lines, f"segments = {call}"])


def _mask_code(spec: ProblemSpec, inputs: Inputs) -> str:
    """Return the code of the mask argument.

    An image file goes by its path, since an array would lose its palette.
    """
    if not spec.mask:
        return "" if spec.selection.mask == "finite" else repr(spec.selection.mask)
    given = inputs.files.other(spec.mask)
    turn = inputs.images.target(spec).turn_of(spec.mask.file, given.stored.shape, given.tags)
    if turn and not turn.changes_nothing:
        return f"np.ma.filled({spec.mask.call('masked=True')}, 0){turn.code}"
    is_whole_image = (spec.mask.is_image or spec.mask.is_scan) and not spec.mask.name
    return repr(str(spec.mask.file)) if is_whole_image else given.code[0]

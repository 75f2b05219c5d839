"""What `explain` has found, in words."""

from normscope.arrays import describe_shape
from normscope.diagnosis.explain import Explanation
from normscope.formats.numerals import number, plural
from normscope.formats.prose import listed
from normscope.normalization.setting_words import Naming, name_of

_MOST_LISTED = 12
_MOST_PRESETS = 3
NOTHING_FITS = "Nothing fits: no known recipe turns this input into that output."


def fit(explanation: Explanation, naming: Naming) -> str:
    """Return sentences on how well a recipe fits, and what is left open."""
    text = f"{explanation.equal:.1%} of the outputs are equal in every bit, "
    text += f"and the largest difference is {number(explanation.error, 2)}."
    labels = [name_of(name, naming) for name in explanation.undetermined]
    return f"{text} The data cannot tell: {', '.join(labels)}." if labels else text


def findings(explanation: Explanation) -> list[str]:
    """Return words for what a recipe had to assume, and where it does not hold."""
    said = []
    if explanation.overflow:
        said.append(f"on the device {explanation.overflow}, so its output is wrong")
    if names := list(explanation.presets[:_MOST_PRESETS]):
        more = len(explanation.presets) - len(names)
        some = listed([*names, f"{more} more"] if more else names)
        subject = f"presets {some} give" if len(names) > 1 else f"preset {some} gives"
        said.append(f"with these axes and this epsilon, the {subject} every bit")
    if "variance" in explanation.undetermined:
        said.append("another way to compute the variance fits as well")
    if counted := explanation.counted:
        said.append(f"the device's moments count {counted:,} values a set: padding, or a lost tail")
    if misfits := explanation.misfits:
        cut = ", …" if len(misfits) > _MOST_LISTED else ""
        some = ", ".join(map(str, misfits[:_MOST_LISTED])) + cut
        verb = "do" if len(misfits) > 1 else "does"
        said.append(f"{plural(len(misfits), 'set')} {verb} not fit: {some}")
    if (weight := explanation.weight) is not None:
        what = "weight" if explanation.bias is None else "weight and bias"
        said.append(f"{what} estimated from the data, in the shape {describe_shape(weight.shape)}")
    return said

"""Words for where a cause lies, why it fails, and what the model's author could do about it."""

from typing import assert_never

from normscope.formats import FLOATING
from normscope.formats.numerals import number, plural
from normscope.formats.prose import sentence
from normscope.models.facts.assessment import Cause
from normscope.models.results.findings import Findings
from normscope.models.results.loss_words import rounded

_ADVICE = {
    "the attention scores": "scale the queries before the product, or normalize queries and keys",
    "the angles": "look the results up in a table that is computed in fp32",
    "the exponentials": "subtract the largest value before the exponential",
}
_FOR_SOFTPLUS = "write it as relu(x) + log(1 + exp(-abs(x)))"


def clause(scan: Findings, cause: Cause) -> str:
    """Return words for where a cause lies, and why it fails."""
    name = scan.precision.input
    narrow = FLOATING[scan.precision.input]
    place = place_of(cause.name)
    ends = f"{name} ends at {_size(narrow.largest, 5)}"
    layers = (each for each in scan.layers if each.name == cause.name and cause.operation == "norm")
    if failure := next((layer.report.gravest for layer in layers), None):
        norm = f"the norm {cause.name}" if cause.name else "the model's norm"
        if cause.kind == "overflow" and failure.stage in ("square", "variance"):
            return f"the squares in {norm} add up to {_size(cause.peak)}, and {ends}"
        return f"in {norm}, {failure}"
    match cause.kind:
        case "overflow":
            return f"{cause.what} in {place} reach {_size(cause.peak)}, and {ends}"
        case "constant":
            return f"a constant in {place} has the size {_size(cause.peak)}, and {ends}"
        case "underflow":
            least = number(narrow.smallest_normal, 2)
            return f"{cause.what} in {place} are too small: {name} loses digits below {least}"
        case "rounding":
            step = rounded(float(narrow.step(cause.peak)))
            sizes = f"values up to {_size(cause.peak)}, where {name} has steps of {step}"
            if cause.is_decision:
                return f"rounding changes what {cause.operation} in {place} makes of {sizes}"
            if cause.what == "the attention scores" and "attention" in cause.operation.lower():
                return f"the attention scores in {place} are too large for the steps of {name}"
            return f"{cause.operation} in {place} magnifies the rounding of {sizes}"
        case "accumulation":
            sums = f"the running sums of {cause.terms:,} terms in {place}"
            if cause.peak > narrow.largest:
                return f"{sums} reach {_size(cause.peak)} on the way, and {ends}"
            step = rounded(float(narrow.step(cause.peak)))
            return f"{sums} grow to {_size(cause.peak)}, where {name} has steps of {step}"
        case "error":
            if cause.fp32_source is None:
                return f"the error comes from {place}"
            source = (
                "there" if cause.fp32_source == cause.name else f"in {place_of(cause.fp32_source)}"
            )
            return f"{cause.operation} in {place} meets a tensor that is made in fp32 {source}"
        case _:
            assert_never(cause.kind)


def sentences(scan: Findings, cause: Cause) -> str:
    """Return a cause as a sentence, and more on where else it happens and who avoids it."""
    said = [sentence(clause(scan, cause))]
    if cause.alike:
        said.append(f"This also happens in {plural(cause.alike, 'more place')}.")
    if runtimes := cause.avoided_by:
        said.append(f"{' and '.join(runtimes)} {'avoid' if runtimes[1:] else 'avoids'} this.")
    return " ".join(said)


def advice(cause: Cause) -> str:
    """Return what could be changed in a model's code, to follow "could"."""
    if cause.kind == "error":
        return "make each new tensor in the type of the input"
    if cause.kind == "accumulation":
        return "add these terms up in parts"
    if cause.is_decision:
        return "take this decision in fp32, outside the narrow model"
    if cause.operation.lower() == "softplus":
        return _FOR_SOFTPLUS
    if cause.what == "the attention scores" and cause.kind == "rounding":
        return "normalize queries and keys"
    if cause.what in _ADVICE:
        return _ADVICE[cause.what]
    if cause.kind == "rounding":
        return "keep these values small"
    return "bring these values into range before this operation"


def place_of(name: str) -> str:
    return name or "the model's own code"


def _size(value: float, digits: int = 3) -> str:
    """Return a magnitude in a few digits, written out while that is short: 90,000 or 3.4e38."""
    return f"{float(f'{value:.{digits}g}'):,.0f}" if 1e3 <= value < 1e7 else number(value, digits)

"""Verdicts and settings without the names that code uses, for the window and for tables."""

from collections.abc import Mapping
from typing import Any

from normscope.diagnosis.explain import Explanation
from normscope.diagnosis.report import Failure, Report
from normscope.diagnosis.wording import changes_of_fix, listed, recipe_fields, sentence, value_text
from normscope.formats import hint_about
from normscope.formats.numerals import number, plural
from normscope.normalization.settings import Normalization
from normscope.settings import Setting, settings_of

ALL_RIGHT = "The output is right: it agrees with exact arithmetic, but for rounding."
_HELD_BY_STAGE = {
    "input": "the input",
    "sum": "the sum",
    "square": "a square",
    "variance": "the sum of the squares",
    "scale": "a scaled value",
    "output": "the output",
}
_CAUSES = {
    "overflow": "{held} is too large for {format}",
    "underflow": "{held} is too small for {format}",
    "input_rounding": "{format} is too coarse to keep the inputs apart",
    "cancellation": "one pass subtracts two nearly equal numbers in {format}",
    "stagnation": "{held} grows so large that {format} loses the small terms",
    "rounding": "{format} is too coarse for {held}",
    "zero_variance": "the divisor is zero",
    "non_finite": "the input holds NaN or infinity",
}


def spoken(text: str) -> str:
    """Return a format's name, or a text with such names, with spaces for its underscores."""
    return text.replace("_", " ")


def cause(failure: Failure) -> str:
    """Return why a set is wrong, as a clause such as "a square is too large for fp16"."""
    held = _HELD_BY_STAGE[failure.stage]
    if failure.at_epsilon:
        held = "epsilon" if failure.cause == "underflow" else "the variance with epsilon"
    if (failure.stage, failure.cause) == ("input", "underflow"):
        held = "part of the input"
    words = _CAUSES[failure.cause].format(held=held, format=failure.format)
    hint = hint_about(failure.format) if failure.cause == "overflow" else ""
    return spoken(f"{words} ({hint})" if hint else words)


def how_many_wrong(broken: int, sets: int, noun: str) -> str:
    """Return a clause such as "3 of 10 rows are wrong"."""
    if broken == sets:
        return f"the {noun} is wrong" if sets == 1 else f"all {plural(sets, noun)} are wrong"
    return f"{broken:,} of {plural(sets, noun)} {'is' if broken == 1 else 'are'} wrong"


def verdict(report: Report, noun: str) -> str:
    """Return a report in a sentence or two. `noun` is what a set is, such as "row"."""
    if not (failure := report.gravest or report.first_failure):
        if not (stage := report.tight_stage):
            return ALL_RIGHT
        held = _HELD_BY_STAGE[stage]
        room = report.headroom[stage]
        return f"{ALL_RIGHT} " + sentence(f"{held} could be {room:,.3g} times larger")
    wrong = how_many_wrong(report.broken, report.sets, noun)
    if failure.count >= report.broken:
        return sentence(f"{wrong}: {cause(failure)}")
    some = "one" if failure.count == 1 else f"{failure.count:,}"
    return f"{sentence(wrong)} In {some}, {cause(failure)}."


def errors(report: Report) -> str:
    """Return a sentence on how far each source of error moves the output."""
    sources = {
        "rounding the input": report.input_error,
        "the arithmetic": report.arithmetic_error,
        "epsilon": report.eps_effect,
    }
    moves = [f"{number(size, 2)} from {source}" for source, size in sources.items() if size]
    return f"Largest shifts: {listed(moves)}." if moves else "There is no error at all."


def value_of(declared: Setting, value: Any) -> str:
    """Return a setting's value as its control shows it."""
    is_choice = value in declared.choices and not isinstance(value, bool)
    return declared.title_of(value) if is_choice else spoken(value_text(value))


def fix(report: Report, settings: Normalization) -> str:
    """Return what to change, as a clause."""
    if report.fix is None:
        return report.obstacle or "none was found"
    stages, fields = changes_of_fix(settings, report.fix)
    widened = (f"keep the {listed(each)} in {spoken(name)}" for name, each in stages.items())
    return "; ".join([*widened, *_labelled(fields, "set {} to {}")])


def recipe(settings: Normalization) -> str:
    """Return the settings that matter, in one line."""
    return " · ".join(_labelled(recipe_fields(settings), "{}: {}"))


def fit(explanation: Explanation) -> str:
    """Return sentences on how well a recipe fits, and what is left open."""
    text = f"{explanation.equal:.1%} of the outputs are equal in every bit, "
    text += f"and the largest difference is {number(explanation.error, 2)}."
    labels = [settings_of(Normalization)[name].label for name in explanation.undetermined]
    return f"{text} The data cannot tell: {', '.join(labels)}." if labels else text


def _labelled(fields: Mapping[str, Any], form: str) -> list[str]:
    declared = settings_of(Normalization)
    return [
        form.format(declared[name].label, value_of(declared[name], value))
        for name, value in fields.items()
    ]

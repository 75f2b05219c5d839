"""A diagnosis in words."""

from normscope.diagnosis.report import Failure, Report
from normscope.formats import hint_about
from normscope.formats.numerals import number, plural
from normscope.formats.prose import listed, sentence, spoken
from normscope.normalization.setting_words import Naming, what_to_change
from normscope.normalization.settings import Normalization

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


def fix(report: Report, settings: Normalization, naming: Naming, widen: bool = True) -> str:
    """Return what to change, as a clause."""
    if report.fix:
        return what_to_change(settings, report.fix, naming)
    if naming == "window":
        return report.obstacle or "none was found"
    means = "formats" if widen else "prescale"
    return report.obstacle or f"no change of {means}, algorithm, lanes, block or epsilon mends it"

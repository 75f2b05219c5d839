"""Words for what an output loses."""

import math
from dataclasses import replace

from normscope.arrays import describe_shape
from normscope.formats.numerals import number, plural
from normscope.models.facts.losses import Loss, Shape
from normscope.models.facts.outputs import WHOLE, Metric

METRICS: dict[Metric, str] = {
    "kl": "the KL divergence of the logits, in nats",
    "rms": "the RMS change of the output, as a share of its RMS",
    "share": "the share of the output's values that change",
}


def amount(effect: float, metric: Metric) -> str:
    """Return an effect with its unit, to follow "loses"."""
    if math.isinf(effect):
        return "its whole output"
    if metric == "kl":
        return f"{rounded(effect)} nats"
    if metric == "own":
        return f"{rounded(effect)} by your metric"
    percent = f"{rounded(100 * effect)}%"
    return f"{percent} of its decisions" if metric == "share" else f"{percent} RMS"


def rounded(value: float) -> str:
    """Return a number in two digits, written out from 10 to ten million: 0.62, 120 or 3.4e38."""
    return f"{value:,.0f}" if 10 <= abs(value) < 1e7 else number(value, 2)


def breakdown(loss: Loss) -> str:
    """Return words for an error or a changed shape; nothing for any other loss."""
    if loss.error:
        return f"it stops with the error {loss.error!r}"
    if loss.shapes:
        before, after = map(_shape, loss.shapes)
        return f"{_output(loss)} changes shape, from {before} to {after}"
    return ""


def clause(loss: Loss, tolerance: float | None) -> str:
    """Return a clause that names the output, and the rule by which it fails if it does."""
    if words := breakdown(loss):
        return words
    output = _output(loss)
    if math.isinf(loss.effect):
        return f"{'your metric' if loss.metric == 'own' else output} gets NaN or infinity"
    if loss.effect <= loss.tolerance(tolerance):
        if loss.worst_row > loss.row_tolerance(tolerance):
            return f"one row of {output} loses {amount(loss.worst_row, loss.metric)}"
        if loss.changed_choices:
            return (
                f"a clear top choice changes in {plural(loss.changed_choices, 'row')} of {output}"
            )
    subject = "it" if loss.output in (WHOLE, "logits") else output
    return f"{subject} loses {amount(loss.effect, loss.metric)}"


def fails_only_by_choices(loss: Loss, tolerance: float | None) -> bool:
    return loss.excess(tolerance) > 1 >= replace(loss, changed_choices=0).excess(tolerance)


def with_limit(loss: Loss, tolerance: float | None) -> str:
    """Return the clause, and what is allowed if the effect is more than that."""
    allowed = loss.tolerance(tolerance)
    if not allowed < loss.effect < math.inf:
        return clause(loss, tolerance)
    is_share = loss.metric in ("rms", "share")
    limit = f"{number(100 * allowed)}%" if is_share else number(allowed)
    return f"{clause(loss, tolerance)}, where {limit} is allowed"


def _output(loss: Loss) -> str:
    if loss.output == WHOLE or loss.output.startswith(f"{WHOLE}["):
        return f"its {loss.output}"
    return f'its output "{loss.output}"'


def _shape(shape: Shape | None) -> str:
    if shape is None:
        return "nothing"
    return describe_shape(shape) if shape else "one number"

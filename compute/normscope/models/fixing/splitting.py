"""Which running sums a fix takes in parts, or scales down."""

import math
from collections.abc import Iterator

from normscope.models.facts.fix import Limits, SumInParts
from normscope.models.facts.operations import Operation, OperationTrace, SumFacts

ERRORS = 0.03, 0.008, 0.002
"""A fix splits the sums that err by the first share, and goes on down only while that is needed."""
_TERMS_IN_A_PART = 96
_FEWEST_PARTS = 4
_MOST_PARTS = 64


def sums_to_split(trace: OperationTrace, limits: Limits, least_error: float) -> list[SumInParts]:
    """Return the sums that err by this share, and those that come near overflowing on the way."""
    found: dict[tuple[str, str], SumInParts] = {}
    for each in _of_operations(trace, limits, least_error):
        known = found.get((each.place, each.kind), each)
        blocks = [block for block in (known.block, each.block) if block]
        block = min(blocks, default=0)
        exponent = max(known.exponent, each.exponent)
        found[each.place, each.kind] = SumInParts(each.place, each.kind, block, exponent)
    return list(found.values())


def _of_operations(
    trace: OperationTrace, limits: Limits, least_error: float
) -> Iterator[SumInParts]:
    for operation in trace.operations:
        is_in_norm = operation.layer is not None or operation.is_guard
        if not (sums := operation.sums) or is_in_norm or not operation.can_split:
            continue
        errs = sums.error >= least_error and sums.peak <= limits.largest
        exponent = _exponent(operation, sums, trace, limits)
        if not (errs or exponent):
            continue
        if sums.kind in ("product", "convolution"):
            parts = min(max(math.ceil(sums.length / _TERMS_IN_A_PART), _FEWEST_PARTS), _MOST_PARTS)
            is_long = sums.length > _TERMS_IN_A_PART
            block = math.ceil(sums.length / parts) if errs or is_long else 0
            yield SumInParts(operation.place, "product", block, exponent)
        else:
            yield SumInParts(operation.place, "row" if sums.kind == "row" else "mean", 0, exponent)


def _exponent(operation: Operation, sums: SumFacts, trace: OperationTrace, limits: Limits) -> int:
    """Return the power of two by which a sum is too large on the way.

    A sum that is just as large in the end is left to the rescaling of the weights.
    """
    peak = max(sums.peak, operation.total)
    is_passing = peak > 1.5 * max(trace.peak_of(operation.outputs), operation.inner_peak)
    if not (is_passing and limits.constant < peak < math.inf):
        return 0
    return math.ceil(math.log2(peak / limits.constant))

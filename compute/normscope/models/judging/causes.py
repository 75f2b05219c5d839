"""The causes of a model's failure on a target."""

from collections.abc import Hashable
from dataclasses import replace

from normscope.models.facts.assessment import Cause
from normscope.models.facts.operations import Exemptions, NarrowDevice, Target
from normscope.models.judging.judge import Judge
from normscope.models.judging.recorded_run import Comparison
from normscope.models.judging.runtimes import avoiding, avoiding_in_norm
from normscope.models.judging.search import Culprit, culprits
from normscope.models.judging.suspects import LEAST_ERROR, Suspects
from normscope.models.network import Stop


def causes_of(judge: Judge, target: Target) -> list[Cause]:
    """Return the few places that explain a failure, the most harmful first."""
    if not judge.fails(target):
        return []
    real = judge.comparison(target)
    device, rounded = _device_for_search(judge, target)
    found = []
    if judge.excess(rounded) > 1:
        trace = judge.probed(target)
        suspects = Suspects(trace, device, judge.own_wide(target), judge.reports(target))

        def trial(exempt: Exemptions) -> float:
            return judge.excess(judge.rounded(device, exempt))

        searched = culprits(suspects, trial, judge.excess(rounded))
        found = [_cause(judge, target, culprit, suspects) for culprit in searched]
    # An error that the stand-in raises too is only the consequence of what was found.
    if real.stop and not (rounded.stop and found):
        first = _cause_of_stop(judge, real.stop)
        return [first, *(each for each in found if not _is_same(each, first))]
    return found


def _device_for_search(judge: Judge, target: Target) -> tuple[NarrowDevice, Comparison]:
    """Return the device on which the search runs, and what the model loses on that.

    A rounded fp32 run stands in for a converted model. Each try is a run, so only the suspects'
    running sums are narrow, unless it takes all the others to make the model fail.
    """
    device = judge.device(target)
    if target == "strict" and not device.has_narrow_sums:
        return device, judge.comparison(target)
    quick = device._replace(least_sum_error=LEAST_ERROR)
    rounded = judge.rounded(quick, Exemptions())
    if target == "strict" and judge.excess(rounded) <= 1:
        return device, judge.comparison(target)
    return quick, rounded


def _cause(judge: Judge, target: Target, culprit: Culprit, suspects: Suspects) -> Cause:
    suspect = culprit.suspect
    operation = suspects.operation(suspect)
    places = {suspects.operation(each).place for each in culprit.group}
    names = (name for region in culprit.regions for name in judge.run.network.names_of(region))
    cause = Cause(
        name=(operation.layer or "") if suspect.is_layer else operation.place,
        operation="norm" if suspect.is_layer else operation.name,
        peak=suspect.peak,
        kind=suspect.kind,
        what=suspects.what(suspect),
        layer=operation.layer,
        alike=len(places) - 1,
        position=_position(judge, operation.key, operation.place),
        region=list(dict.fromkeys(names)),
        is_decision=operation.is_decision and suspect.kind == "rounding",
        terms=operation.sums.length if operation.sums and suspect.kind == "accumulation" else 0,
    )
    if target != "strict" or judge.format.name != "fp16":
        return cause
    if suspect.is_layer:
        is_one_pass = judge.layers[cause.name].variance == "one_pass"
        return replace(cause, avoided_by=avoiding_in_norm(cause, operation, is_one_pass))
    runtimes = avoiding(cause, operation, suspects.trace, judge.format.largest)
    return replace(cause, avoided_by=runtimes)


def _cause_of_stop(judge: Judge, stop: Stop) -> Cause:
    operation = stop.operation
    constants = operation.constants if operation else []
    return Cause(
        name=stop.place,
        operation=operation.name if operation else "forward",
        peak=max((each.peak for each in constants), default=0.0),
        kind="constant" if constants else "error",
        what="a constant" if constants else "the operands",
        alike=max(len(stop.region) - 1, 0),
        position=_position(judge, operation.key if operation else None, stop.place),
        region=stop.region,
        fp32_source=stop.fp32_source,
    )


def _is_same(cause: Cause, other: Cause) -> bool:
    return (cause.position, cause.kind) == (other.position, other.kind)


def _position(judge: Judge, key: Hashable, place: str) -> int:
    """Return where an operation is among the peaks, or else where its module starts."""
    if key in judge.peaks:
        return list(judge.peaks).index(key)
    return next((i for i, each in enumerate(judge.peaks.values()) if each.name == place), 0)

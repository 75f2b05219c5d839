"""Choosing a fix that keeps the model's function, and measuring it on every batch."""

from dataclasses import replace
from typing import NamedTuple

from normscope.errors import InputError
from normscope.models.facts.assessment import Cause
from normscope.models.facts.fix import Fix
from normscope.models.facts.losses import Loss, decisive
from normscope.models.facts.operations import TARGETS, Target
from normscope.models.fixing.plans import plans
from normscope.models.judging.causes import causes_of
from normscope.models.judging.judge import Judge
from normscope.models.judging.recorded_run import RecordedRun

UNCHANGED = 0.01
"""The share of the tolerance by which a fix may move the output in fp32."""
_WIDENINGS = 3
"""A converted model stops at its first error, so a later cause shows only once that is cured."""


class CheckedFix(NamedTuple):
    """A fix, with what it loses on each target and the causes that remain there."""

    fix: Fix
    losses: dict[Target, list[Loss]]
    uncured: dict[Target, list[Cause]]


class _Tried(NamedTuple):
    """A fix, and the judge of the model that it gives."""

    fix: Fix
    judge: Judge


def checked_fix(judge: Judge, causes: list[Cause]) -> CheckedFix:
    """Plan a fix, and measure it on all batches with subnormals flushed.

    The last batch is kept out of the planning, as a test of the fix on new data. If the fix fails
    that test, it is planned again on all batches.
    """
    if judge.run.network.batch_count > 1:
        planning = Judge(judge.run.on_batches(slice(-1)), judge.conditions)
        has_constants = any(cause.kind == "constant" for cause in causes)
        known = _all_causes(planning) if has_constants else []
        held_out = _tried(replace(_planned(planning, known).fix, is_held_out=True), judge)
        if held_out and not any(held_out.judge.fails(target) for target in TARGETS):
            return _measured(held_out)
    return _measured(_planned(judge, causes))


def _all_causes(judge: Judge) -> list[Cause]:
    return [cause for target in TARGETS for cause in causes_of(judge, target)]


def _planned(judge: Judge, causes: list[Cause]) -> _Tried:
    """Return the fullest fix that keeps the function, with what must stay in fp32."""
    constants = (each for each in causes if each.kind == "constant")
    harmful = {place for each in constants for place in (each.name, *each.region)}
    dropped: list[Fix] = []
    for fix in plans(judge.run.recording, judge.trace, judge.format.name, harmful):
        if fix in dropped:
            continue
        if tried := _tried(replace(fix, is_reduced=bool(dropped)), judge):
            return _with_wide_regions(tried, judge)
        dropped.append(fix)
    # Even the unchanged model differs from run to run, so no change to it can be vouched for.
    unchanged = Fix(format=judge.format.name, is_reduced=True)
    return _Tried(unchanged, _judge_of(unchanged, judge))


def _tried(fix: Fix, original: Judge) -> _Tried | None:
    """Return a fix with its judge; None if the fixed model fails to run or moves in fp32."""
    try:
        fixed = _judge_of(fix, original)
    except InputError:
        return None
    change = original.excess(original.run.compare(fixed.run.outputs()))
    return _Tried(fix, fixed) if change <= UNCHANGED else None


def _judge_of(fix: Fix, original: Judge) -> Judge:
    run = RecordedRun.of(original.run.network.with_fix(fix))
    return Judge(run, original.conditions._replace(flush_to_zero=True), original.run)


def _with_wide_regions(narrow: _Tried, original: Judge) -> _Tried:
    tried = narrow
    for _ in range(_WIDENINGS):
        regions = [name for cause in causes_of(tried.judge, "mixed") for name in cause.region]
        wide = list(dict.fromkeys([*tried.fix.wide, *regions]))
        if wide == tried.fix.wide:
            break
        fix = replace(tried.fix, wide=wide)
        judge = _judge_of(fix, original)
        tried = _Tried(replace(fix, narrow_share=judge.run.network.narrow_share()), judge)
    # A model that fails only with subnormals flushed is not worth leaving in fp32.
    return tried if tried.fix.is_mostly_narrow or original.fails("mixed") else narrow


def _measured(tried: _Tried) -> CheckedFix:
    fix, judge = tried
    network = judge.run.network
    losses: dict[Target, list[Loss]] = {}
    for target in TARGETS:
        losses[target] = judge.comparison(target).losses
        written = network.run_written(convert=target == "mixed")
        if written is not None and not judge.fails(target):
            losses[target] = decisive(losses[target] + judge.reference.compare(written).losses)
    fix = replace(
        fix,
        fp32_effect=judge.reference.effect_in(judge.reference.compare(judge.run.outputs())),
        narrow_share=network.narrow_share(),
    )
    return CheckedFix(fix, losses, {target: causes_of(judge, target) for target in TARGETS})

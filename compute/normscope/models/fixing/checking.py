"""Choosing a fix that keeps the model's function, and measuring it on every batch."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from normscope.errors import InputError
from normscope.models.facts.assessment import Cause
from normscope.models.facts.fix import Fix, Limits
from normscope.models.facts.losses import Loss, decisive
from normscope.models.facts.operations import TARGETS, Exemptions, Target
from normscope.models.fixing.plans import plans
from normscope.models.fixing.splitting import ERRORS, sums_to_split
from normscope.models.judging.causes import causes_of
from normscope.models.judging.judge import Judge
from normscope.models.judging.recorded_run import Comparison, RecordedRun

UNCHANGED = 0.01
"""The share of the tolerance by which a fix may move the output in fp32."""
_SAFE = 0.2
"""The share of the tolerance that a fixed model may use before more of its sums are split."""
_WIDENINGS = 3
"""A converted model stops at its first error, so a later cause shows only once that is cured."""


class CheckedFix(NamedTuple):
    """A fix, with what it loses on each target and the causes that remain there."""

    fix: Fix
    losses: dict[Target, list[Loss]]
    uncured: dict[Target, list[Cause]]


class _FixedModel:
    """The model that a fix gives. Each thing about it is measured once, when it is first needed."""

    def __init__(self, fix: Fix, original: Judge) -> None:
        self.fix = fix
        self._original = original
        run = RecordedRun.of(original.run.network.with_fix(fix))
        self.judge = Judge(run, original.conditions._replace(flush_to_zero=True), original.run)
        self._causes: dict[Target, list[Cause]] = {}

    @cached_property
    def in_fp32(self) -> Comparison:
        """What the fix alone does to the outputs, before anything is narrow."""
        return self._original.run.compare(self.judge.run.outputs())

    @cached_property
    def measured_fix(self) -> Fix:
        """The fix, with its cost in fp32 and the share of the weights that it leaves narrow."""
        return replace(
            self.fix,
            fp32_effect=self._original.run.effect_in(self.in_fp32),
            operations=(self._original.run.operations, self.judge.run.operations),
            narrow_share=self.judge.run.network.narrow_share(),
        )

    @property
    def strict_excess(self) -> float:
        return self.judge.excess(self.judge.comparison("strict"))

    def causes(self, target: Target) -> list[Cause]:
        if target not in self._causes:
            self._causes[target] = causes_of(self.judge, target)
        return self._causes[target]


def checked_fix(judge: Judge, causes: list[Cause]) -> CheckedFix:
    """Plan a fix, and measure it on all batches with subnormals flushed.

    The last batch is kept out of the planning, as a test of the fix on new data. If the fix fails
    that test, it is planned again on all batches.
    """
    if (count := judge.run.network.batch_count) > 1:
        planning = Judge(judge.run.on_batches(range(count - 1)), judge.conditions)
        has_constants = any(cause.kind == "constant" for cause in causes)
        known = all_causes(planning) if has_constants else []
        held_out = _tried(replace(_planned(planning, known).fix, is_held_out=True), judge)
        if held_out and not any(held_out.judge.fails(target) for target in TARGETS):
            return _measured(held_out)
    return _measured(_planned(judge, causes))


def fix_for_all(judge: Judge, causes: list[Cause]) -> CheckedFix:
    """Plan a fix on all the batches of a judge, which are a few of a data set's."""
    checked = _measured(_planned(judge, causes))
    return checked._replace(fix=replace(checked.fix, planned_on=judge.run.network.batch_count))


def all_causes(judge: Judge) -> list[Cause]:
    return [cause for target in TARGETS for cause in causes_of(judge, target)]


def _planned(judge: Judge, causes: list[Cause]) -> _FixedModel:
    """Return the fullest fix that keeps the function, with what must stay in fp32."""
    constants = (each for each in causes if each.kind == "constant")
    harmful = {place for each in constants for place in (each.name, *each.region)}
    dropped: list[Fix] = []
    for fix in plans(judge.run.recording, judge.trace, judge.format.name, harmful):
        if fix in dropped:
            continue
        if tried := _tried(replace(fix, is_reduced=bool(dropped)), judge):
            return _with_wide_regions(_with_more_parts(tried, judge), judge)
        dropped.append(fix)
    # Even the unchanged model differs from run to run, so no change to it can be vouched for.
    unchanged = Fix(format=judge.format.name, is_reduced=True)
    return _FixedModel(unchanged, judge)


def _tried(fix: Fix, original: Judge) -> _FixedModel | None:
    """Return the model that a fix gives; None if that fails to run or moves in fp32."""
    try:
        fixed = _FixedModel(fix, original)
    except InputError:
        return None
    return fixed if original.change(fixed.in_fp32) <= UNCHANGED else None


def _with_more_parts(first: _FixedModel, original: Judge) -> _FixedModel:
    """Split more of the running sums, for as long as they use up the margin for other inputs."""
    device = first.judge.device("strict")
    best = first
    if not device.has_narrow_sums or first.strict_excess <= _SAFE:
        return first
    with_wide_sums = first.judge.excess(first.judge.rounded(device.with_wide_sums, Exemptions()))
    goal = max(_SAFE, 1.5 * with_wide_sums)
    tried = first.fix.sums
    for least_error in ERRORS[1:]:
        sums = sums_to_split(original.trace, Limits.of(first.fix.format), least_error)
        if best.strict_excess <= goal or sums == tried:
            continue
        tried = sums
        fixed = _tried(replace(first.fix, sums=sums), original)
        if fixed and fixed.strict_excess < 0.8 * best.strict_excess:
            best = fixed
    return best


def _with_wide_regions(narrow: _FixedModel, original: Judge) -> _FixedModel:
    fixed = narrow
    for _ in range(_WIDENINGS):
        regions = [name for cause in fixed.causes("mixed") for name in cause.region]
        wide = list(dict.fromkeys([*fixed.fix.wide, *regions]))
        if wide == fixed.fix.wide:
            break
        fixed = _FixedModel(replace(fixed.fix, wide=wide), original)
    if fixed is narrow or original.fails("mixed"):
        return fixed
    # A model that fails only with subnormals flushed is not worth leaving in fp32.
    return fixed if fixed.measured_fix.is_mostly_narrow else narrow


def _measured(fixed: _FixedModel) -> CheckedFix:
    judge = fixed.judge
    losses: dict[Target, list[Loss]] = {}
    for target in TARGETS:
        losses[target] = judge.comparison(target).losses
        written = judge.run.network.run_written(convert=target == "mixed")
        if written is not None and not judge.fails(target):
            losses[target] = losses[target] + judge.reference.compare(written).losses
        losses[target] = decisive(losses[target])
    uncured = {target: fixed.causes(target) for target in TARGETS}
    return CheckedFix(fixed.measured_fix, losses, uncured)

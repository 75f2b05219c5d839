"""Planning a fix from the cheapest cure on, and measuring it on the model that it gives."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from normscope.diagnosis.together import diagnose_together
from normscope.formats import FLOATING
from normscope.models.facts.fix import Fix, Guard, Limits, guard_for
from normscope.models.facts.operations import TARGETS, Target, Trace
from normscope.models.facts.recording import RecordedLayer
from normscope.models.facts.verdict import Cause
from normscope.models.fixing.rescaling import Exponents, rescaling
from normscope.models.judging.effects import ChangedShapeError
from normscope.models.judging.judge import Judge
from normscope.models.judging.recorded_run import RecordedRun
from normscope.normalization.operators import OPERATORS
from normscope.normalization.precision import Precision

_WIDE_RANGE = 1e30
"""A format that reaches this far gains nothing from clamps, rescaling or guards."""
UNCHANGED = 0.01
"""The share of the tolerance by which a fix may move the output in fp32."""


class CheckedFix(NamedTuple):
    """A fix, with its effect on each target and the causes that remain there."""

    fix: Fix
    effects: dict[Target, float]
    uncured: dict[Target, list[Cause]]


def guards_alone(layers: list[RecordedLayer], precision: Precision) -> Fix:
    """Return the fix that needs no run of the model, for the stage with the least range."""
    own = (FLOATING[name] for name in vars(precision).values() if name in FLOATING)
    name = min(own, key=lambda each: each.largest, default=FLOATING["fp16"]).name
    return Fix(format=name, guards=_guards(layers, name, {}))


def checked_fix(judge: Judge, causes: list[Cause]) -> CheckedFix:
    """Plan a fix on all batches but the last, and measure it on the last, subnormals flushed."""
    whole, is_held_out = judge.run, judge.run.network.batch_count > 1
    planning = Judge(whole.on_batches(slice(-1)), judge.conditions) if is_held_out else judge
    fix, planned = _keeping_the_function(planning, causes)
    effect, _ = planned.measure("mixed")
    if effect > judge.tolerance:
        fix = replace(fix, wide=_wide_regions(planned, effect))
    held_out = whole.on_batches(slice(-1, None)) if is_held_out else whole
    is_measured = not (is_held_out or fix.wide)
    fixed = planned if is_measured else _judge_of(fix, held_out, judge)
    effects, uncured = {}, {}
    for target in TARGETS:
        effects[target] = effect if is_measured and target == "mixed" else fixed.measure(target)[0]
        uncured[target] = _causes(fixed, target, effects[target])
    change = _fp32_effect(fixed, held_out)
    return CheckedFix(replace(fix, fp32_effect=change, is_held_out=is_held_out), effects, uncured)


def _keeping_the_function(judge: Judge, causes: list[Cause]) -> tuple[Fix, Judge]:
    """Return the fullest fix that leaves the fp32 output as it was, and the judge of its model."""
    tried: list[Fix] = []
    for fix in (fix for fix in _plans(judge, causes) if fix not in tried):
        tried.append(fix)
        fixed = _judge_of(fix, judge.run, judge)
        if _fp32_effect(fixed, judge.run) <= UNCHANGED * judge.tolerance:
            break
    return tried[-1], fixed


def _plans(judge: Judge, causes: list[Cause]) -> Iterator[Fix]:
    """Yield fixes from the fullest to the guards alone."""
    name, layers, trace = judge.format.name, judge.run.recording.layers, judge.trace
    guards = _guards(layers, name, {})
    if judge.format.largest > _WIDE_RANGE:
        yield Fix(format=name)
        return
    # A part that never ran would not be rescaled with the rest.
    can_rescale = not trace.unseen
    adjustable = [each.name for each in layers if each.name in guards and _can_follow(each)]
    found = rescaling(trace, Limits.of(name), adjustable) if can_rescale else Exponents({}, {})
    rescaled = Fix(
        format=name,
        exponents=found.weights,
        offsets=_offsets(trace, layers, found.weights),
        layer_exponents=found.layers,
        guards=_guards(layers, name, found.layers),
    )
    constants = (each for each in causes if each.kind == "constant")
    harmful = {place for each in constants for place in (each.name, *each.region)}
    for fix in rescaled, Fix(format=name, guards=guards):
        yield _with_clamps(fix, trace, harmful, all_stored=True)
        yield _with_clamps(fix, trace, harmful, all_stored=False)
        yield fix


def _with_clamps(fix: Fix, trace: Trace, harmful: set[str], all_stored: bool) -> Fix:
    constants = dict.fromkeys(
        (constant.place, constant.is_stored)
        for operation in trace.operations
        for constant in operation.constants
        if operation.place in harmful or (all_stored and constant.is_stored)
    )
    stored = [place for place, is_stored in constants if is_stored]
    return replace(
        fix,
        clamped=[place for place in stored if place not in fix.exponents],
        clamped_in_code=[place for place, is_stored in constants if not is_stored],
    )


def _can_follow(layer: RecordedLayer) -> bool:
    """Return whether a layer's epsilon can follow a rescaled input."""
    return layer.access.has_eps or not layer.settings.eps


def _guards(
    layers: list[RecordedLayer], name: str, exponents: Mapping[str, int]
) -> dict[str, Guard]:
    guards = {}
    for layer in layers if FLOATING[name].largest < _WIDE_RANGE else ():
        access, settings = layer.access, layer.settings
        is_uniform = all(part.settings == settings for part in layer.parts)
        if OPERATORS[settings.operator].has_prescale and is_uniform and not access.is_closed:
            guard = guard_for(
                settings,
                max(part.set_size for part in layer.parts),
                name,
                exponent=exponents.get(layer.name, 0),
                can_change_eps=access.has_eps,
                is_written_out=access.can_be_written_out,
            )
            guards[layer.name] = replace(guard, eps_attribute=access.eps_attribute)
    return guards


def _offsets(
    trace: Trace, layers: list[RecordedLayer], exponents: Mapping[str, int]
) -> dict[str, float]:
    offsets = {layer.name: layer.settings.weight_offset for layer in layers}
    calls = (call for call in trace.layer_calls if "weight" in call.parameters)
    named = ((trace.values[call.parameters["weight"]].weight, offsets[call.name]) for call in calls)
    return {weight: offset for weight, offset in named if offset and weight and weight in exponents}


def _judge_of(fix: Fix, original: RecordedRun, like: Judge) -> Judge:
    run = RecordedRun.of(original.network.with_fix(fix))
    return Judge(run, like.conditions._replace(flush_to_zero=True), original)


def _fp32_effect(fixed: Judge, original: RecordedRun) -> float:
    try:
        return original.effect_of(fixed.run.outputs())
    except ChangedShapeError:
        return math.inf


def _causes(judge: Judge, target: Target, effect: float) -> list[Cause]:
    if effect <= judge.tolerance:
        return []
    reports = {
        layer.name: diagnose_together(layer.problems(judge.conditions.on(layer.settings)), True)
        for layer in (judge.run.recording.layers if target == "strict" else ())
    }
    return judge.causes(target, effect, reports)


def _wide_regions(judge: Judge, effect: float) -> list[str]:
    names = [name for cause in _causes(judge, "mixed", effect) for name in cause.region]
    if not names and judge.stopped_at:
        names = judge.run.network.names_of([judge.stopped_at])
    return list(dict.fromkeys(names))

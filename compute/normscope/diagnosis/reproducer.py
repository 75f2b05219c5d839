"""A short script that shows a failure on as few values as will still fail."""

from dataclasses import replace

from normscope.diagnosis.accuracy import exact_settings
from normscope.diagnosis.causes import stage_and_cause
from normscope.diagnosis.report import Failure
from normscope.diagnosis.trials import Trials, for_one_set
from normscope.normalization.problem import Problem, axis_sets
from normscope.normalization.resolved_formats import without_native
from normscope.normalization.settings import Normalization
from normscope.normalization.source_code import array_source, prescale_source, settings_source

FEWEST_VALUES = 8
MOST_VALUES = 1 << 14

_SCRIPT = """\
# {story}
import numpy as np
import normscope as ns

{arrays}
settings = {settings}
exact = {exact}
print("got  ", ns.normalize(x, settings{keywords}).output[:8])
print("right", ns.normalize(x, exact{keywords}).output[:8])
print(ns.diagnose(x, settings{keywords}))
"""
_FIX = """
fix = {settings}
print("fixed", ns.normalize(x, fix{keywords}).output[:8])
"""


def reproducer(alone: Trials, first: Failure, fix: Normalization | None) -> str | None:
    """Return the script for a broken set; None if it is too long, or does not fail alone."""
    failure = first.stage, first.cause
    if alone.problem.kept_scales:
        alone = Trials(replace(alone.problem, kept_scales={}))
        if not _fails_so(alone, failure):
            return None
    problem = _smallest(alone, failure).problem
    if problem.values.size > MOST_VALUES:
        return None
    given = problem.parameters
    arrays = {"x": problem.values.ravel(), **given}
    keywords = "".join(f", {name}={name}" for name in given)
    script = _SCRIPT.format(
        story=first,
        arrays="\n".join(f"{name} = {array_source(array)}" for name, array in arrays.items()),
        settings=_source(problem.settings, problem),
        exact=_source(exact_settings(problem.settings), problem),
        keywords=keywords,
    )
    if fix is None:
        return script
    mended = _FIX.format(settings=_source(fix, problem), keywords=keywords)
    return script + mended + prescale_source(fix)


def _source(settings: Normalization, alone: Problem) -> str:
    """Return code for one set's settings.

    The values of the set are written as floats, so `native` is spelt out.
    """
    return settings_source(without_native(for_one_set(settings, alone), alone.dtype_name))


def _smallest(alone: Trials, failure: tuple[str, str]) -> Trials:
    """Halve the set for as long as one half fails at the same stage, of the same cause."""
    while (n := alone.problem.values.size) >= 2 * FEWEST_VALUES:
        halves = (Trials(_part(alone.problem, part)) for part in (slice(n // 2), slice(n // 2, n)))
        half = next((half for half in halves if _fails_so(half, failure)), None)
        if half is None:
            break
        alone = half
    return alone


def _fails_so(alone: Trials, failure: tuple[str, str]) -> bool:
    broken = alone.judge(alone.problem.settings, alone.problem.formats).broken.any()
    return bool(broken) and stage_and_cause(alone) == failure


def _part(alone: Problem, part: slice) -> Problem:
    values = alone.values[:, part]
    cut = {name: each if each.size == 1 else each[part] for name, each in alone.parameters.items()}
    return replace(alone, values=values, sets=axis_sets((values.size,), (0,), 1), **cut)

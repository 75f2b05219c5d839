"""The cases to try: a way to cut the tensor into sets, and what is assumed about the device."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from normscope.diagnosis.explain.affine import with_estimates
from normscope.diagnosis.explain.divisors import PLAUSIBLE
from normscope.diagnosis.explain.inverse_curves import could_come_from
from normscope.diagnosis.explain.moments import Miscount, miscounts
from normscope.diagnosis.explain.observation import Observation
from normscope.diagnosis.explain.recipes import guesses_for, inputs_of
from normscope.diagnosis.explain.slopes import ScatterPoints
from normscope.diagnosis.explain.structures import Structure, few_values, sample, structures
from normscope.formats import HALVES
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.operators import OPERATORS
from normscope.running.cancelling import cancellable

_FEW_SETS = 8
_MOST_MISCOUNTS = 4


class Case(NamedTuple):
    seen: Observation
    structure: Structure


def exact_cases(seen: Observation) -> Iterator[Iterator[Case]]:
    """Yield groups of cases with the given parameters: a sound kernel, then a miscounting one."""
    offsets = (0.0,) if seen.weight is None else (0.0, 1.0)
    views = [each.assuming(weight_offset=offset) for each in _curves(seen) for offset in offsets]
    cases = [Case(view, structure) for view in views for structure in _straight_structures(view)]
    yield iter(cases)
    if seen.mean is None:
        whole = [case for case in cases if case.structure.groups == 1]
        spans = [set(case.structure.axes) for case in whole]
        largest = (case for case in whole if not any({*case.structure.axes} < b for b in spans))
        yield (each for case in largest for each in _miscounted(case))


def estimated_cases(seen: Observation) -> Iterator[Case]:
    """Yield the cases with an estimated weight and bias, if no weight was given."""
    if seen.weight is None and seen.mean is None:
        for view in _curves(seen):
            for structure in cancellable(structures(seen.x.shape)):
                yield from (Case(each, structure) for each in with_estimates(view, structure))


def _curves(seen: Observation) -> Iterator[Observation]:
    """Yield the observation with no smooth activation, and with each one that could fit."""
    yield seen
    for row in ACTIVATIONS.values():
        if row.curve and could_come_from(seen.lowest, row.curve):
            yield seen.assuming(activation=row.name)


def _straight_structures(seen: Observation) -> Iterator[Structure]:
    if seen.mean is not None and seen.var is not None:
        strides = zip(seen.mean.strides, seen.var.strides, strict=True)
        if axes := tuple(axis for axis, both in enumerate(strides) if not any(both)):
            yield Structure(axes)
        return
    # The largest sets come first, because their parts lie on lines too and can then be skipped.
    shape = seen.x.shape
    for structure in cancellable(sorted(structures(shape), key=lambda each: each.sizes(shape))):
        few = few_values(seen, structure)
        points = (ScatterPoints(few, x, OPERATORS["standardize"]) for _, x in inputs_of(few))
        if any(each.lines(HALVES[-1], slack=1e4).straight for each in points):
            yield structure


def _miscounted(case: Case) -> Iterator[Case]:
    """Yield the ways to miscount that explain a few sets best, and better than counting rightly."""
    seen, structure = case
    few = sample(seen, structure, _FEW_SETS)
    n = few.x.shape[1]
    to_beat = _least_surprise(few.assuming(miscount=Miscount.none(n))) - PLAUSIBLE
    surprises = {m: _least_surprise(few.assuming(miscount=m)) for m in cancellable(miscounts(n))}
    for miscount in sorted(surprises, key=surprises.__getitem__)[:_MOST_MISCOUNTS]:
        if surprises[miscount] < to_beat:
            yield Case(seen.assuming(miscount=miscount), structure)


def _least_surprise(sets: Observation) -> float:
    return min((guess.surprise for guess in guesses_for(sets)), default=math.inf)

"""The cheapest change of settings after which no set is broken.

The search decides one thing at a time in the order of the pipeline, cheapest first, with the stages
still undecided in fp64: a choice that fails even then is dropped with all that would follow it.
Choices are tried on a few broken sets only. One that mends those is run on the whole tensor, and
if a set is still broken, it joins the few.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from normscope.diagnosis.trials import Trials, exact_after, first_broken, for_one_set, stage_fields
from normscope.formats import FP32, FP64, Format, StageFormats
from normscope.normalization.precision import STAGES
from normscope.normalization.resolved_formats import stage_formats
from normscope.normalization.settings import OPTIONAL_FORMATS, Normalization, applies

# Doubling the width of an inner stage costs 1.
STORED_STAGE_COST = 16.0
"""Input and output are what memory holds and what other layers see, so they are widened last."""
TWO_PASS_COST = 0.75
EPS_COST = 0.5
ORDER_COST = 0.25
STORE_WIDE_COST = 0.4
"""The cost of keeping a moment in the format in which it was computed."""
_EPSILONS = tuple(float(f"1e{power}") for power in (-12, -8, -7, -6, -5, -4, -3, -2, -1))
_COST_OF_NEXT_EPSILON = 0.01

Options = Iterator[tuple[float, Normalization]]
Decision = Callable[[Normalization, StageFormats], Options]


def _widen(stage: str, settings: Normalization, formats: StageFormats) -> Options:
    current = getattr(formats, stage)
    weight = STORED_STAGE_COST if stage in ("input", "output") else 1.0
    optional = (name for name, field in OPTIONAL_FORMATS.items() if field in stage_fields(stage))
    in_use: dict[str, Any] = {name: None for name in optional if getattr(settings, name)}
    starts = [(0.0, settings)]
    if in_use:
        starts.append((STORE_WIDE_COST, replace(settings, **in_use)))
        yield starts[-1]
    for (cost, start), wider in itertools.product(starts, current.wider()):
        doublings = math.log2(wider.bits / current.bits)
        yield cost + weight * doublings, _in_format(start, stage, wider.name)


@lru_cache(1024)
def _in_format(settings: Normalization, stage: str, name: str) -> Normalization:
    """Return the settings with one stage in another format.

    A model's layers repeat the same few.
    """
    return replace(settings, precision=replace(settings.precision, **{stage: name}))


def two_passes(settings: Normalization, _: StageFormats) -> Options:
    if applies("variance", settings) and settings.variance != "two_pass":
        yield TWO_PASS_COST, replace(settings, variance="two_pass")


def more_lanes(settings: Normalization, _: StageFormats) -> Options:
    if applies("lanes", settings) and settings.lanes < 32:
        block = settings.block and max(32, settings.block)
        yield ORDER_COST, replace(settings, lanes=32, block=block)


def shorter_blocks(settings: Normalization, _: StageFormats) -> Options:
    block = 4 * settings.lanes
    if applies("block", settings) and not 0 < settings.block <= block:
        yield ORDER_COST, replace(settings, block=block)


def larger_epsilons(settings: Normalization, _: StageFormats) -> Options:
    larger = (eps for eps in _EPSILONS if eps > settings.eps and applies("eps", settings))
    for rank, eps in enumerate(larger):
        yield EPS_COST + rank * _COST_OF_NEXT_EPSILON, replace(settings, eps=eps)


def _mend_epsilon(settings: Normalization, formats: StageFormats) -> Options:
    yield from larger_epsilons(settings, formats)
    for wider in formats.eps.wider() if settings.eps_format and applies("eps", settings) else ():
        yield math.log2(wider.bits / formats.eps.bits), replace(settings, eps_format=wider.name)


# Each decision, and how many stages are settled once it is taken.
_DECISIONS: tuple[tuple[Decision, int], ...] = (
    (partial(_widen, "input"), 1),
    (two_passes, 0),
    (more_lanes, 0),
    (shorter_blocks, 0),
    (partial(_widen, "sum"), 2),
    (partial(_widen, "square"), 3),
    (partial(_widen, "variance"), 4),
    (_mend_epsilon, 4),
    (partial(_widen, "scale"), 5),
    (partial(_widen, "output"), 6),
)
_EPSILON_DECIDED = 1 + [decision for decision, _ in _DECISIONS].index(_mend_epsilon)


def cheapest_fix(wholes: Sequence[Trials], witness: Trials) -> Normalization | None:
    """Return the cheapest settings that mend every set, if any do. `witness` is one broken set."""
    whole = wholes[0]
    witnesses = [witness]
    order = itertools.count()
    queue = [(0.0, next(order), 0, whole.problem.settings)]
    while queue:
        cost, _, taken, settings = heapq.heappop(queue)
        formats = stage_formats(settings, whole.problem.dtype_name)
        if taken and not all(_may_mend(each, settings, formats, taken) for each in witnesses):
            continue
        if taken < len(_DECISIONS):
            for extra, option in _options(settings, formats, taken):
                heapq.heappush(queue, (cost + extra, next(order), taken + 1, option))
            continue
        if not (another := first_broken(wholes, settings, formats)):
            return settings
        witnesses.insert(0, another)
    return None


@lru_cache(1024)
def _options(
    settings: Normalization, formats: StageFormats, taken: int
) -> tuple[tuple[float, Normalization], ...]:
    """Return each choice that the next decision offers for these settings, with its cost."""
    return (0.0, settings), *_DECISIONS[taken][0](settings, formats)


def _may_mend(alone: Trials, settings: Normalization, formats: StageFormats, taken: int) -> bool:
    """Return whether a set comes out right if the undecided stages do their very best."""
    if not _DECISIONS[taken - 1][1]:
        return True
    trial = _at_best(for_one_set(settings, alone.problem), formats, taken)
    return not alone.judge(*trial).broken.any()


@lru_cache(1024)
def _at_best(
    settings: Normalization, formats: StageFormats, taken: int
) -> tuple[Normalization, StageFormats, Format | None]:
    """Return the arguments of `Trials.judge` for the best that the undecided stages could do."""
    settled = _DECISIONS[taken - 1][1]
    formats = exact_after(formats, settled)
    if taken < _EPSILON_DECIDED:
        settings = settings if settings.eps >= 1e-100 else replace(settings, eps=1e-100)
        formats = formats if formats.eps is FP64 else replace(formats, eps=FP64)
    if taken == 1 and settings.variance != "two_pass":
        settings = replace(settings, variance="two_pass")
    if formats.output.scaled:  # A scaled format's scales depend on the whole fixed output.
        return settings, replace(formats, output=FP32), None
    return settings, formats, formats.output if settled == len(STAGES) else None

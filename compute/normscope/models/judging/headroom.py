"""How many times larger a model's values could be. Below 1, something that matters overflows."""

import math
from typing import NamedTuple

from normscope.formats import FLOATING
from normscope.models.facts.operations import Exemptions, Target
from normscope.models.judging.judge import Judge
from normscope.models.judging.suspects import Suspect, Suspects

_UNNOTICED = 0.002
"""An overflow is harmless if by itself it moves the outputs by less than this of the tolerance."""


class Room(NamedTuple):
    """A headroom, and the module or node that has it."""

    times: float
    place: str


def headroom(judge: Judge, target: Target) -> Room:
    """Return the least room of any tensor on a target. Harmless overflows are left out."""
    rooms = _rooms_that_fit(judge, target)
    reports = judge.reports(target).items()
    rooms += [Room(min(report.headroom.values()), name) for name, report in reports]
    least = min(rooms, default=Room(math.inf, ""))
    return _harmful_overflow(judge, target, least.times) or least


def _rooms_that_fit(judge: Judge, target: Target) -> list[Room]:
    trace = judge.trace
    largest = judge.format.largest
    is_strict = target == "strict"
    rooms = []
    for each in trace.operations:
        is_narrow = each.layer is None if is_strict else each.key not in judge.own_wide(target)
        peak = trace.peak_of(each.outputs)
        if is_strict:
            peak = max(peak, each.total, each.inner_peak, each.sums.peak if each.sums else 0)
        # A model may clamp to the format's own limit, which says nothing about its room.
        if is_narrow and not each.is_guard and 0 < peak < largest:
            rooms.append(Room(largest / peak, each.place))
    return rooms


def _harmful_overflow(judge: Judge, target: Target, below: float) -> Room | None:
    """Return the largest overflow that shows in the outputs, if its room is below some bound.

    GELU's cube and a mask overflow without a trace. To tell those apart, the model runs with no
    rounding at all, and with infinity only where the overflows in question make it.
    """
    device = judge.device(target)._replace(flushes=False, only_overflows=True)
    suspects = Suspects(judge.trace, device, judge.own_wide(target), {})
    everything = frozenset(each.key for each in judge.trace.operations)

    def is_harmful(group: list[Suspect]) -> bool:
        narrow = {each.key for suspect in group for each in suspects.region(suspect, depth=0)}
        comparison = judge.rounded(device, Exemptions(wide=everything - narrow))
        return judge.change(comparison) > _UNNOTICED

    def room_of(group: list[Suspect]) -> Room:
        worst = max(group, key=lambda suspect: suspect.peak)
        place = judge.trace.operations[worst.position].place
        return Room(judge.format.largest / worst.peak, place)

    groups = [group for group in suspects.groups() if room_of(group).times < min(below, 1)]
    if target == "mixed":  # Code that asks for its type's limit gets one that fits, once converted.
        groups = [group for group in groups if group[0].peak < FLOATING["fp32"].largest / 2]
    if not groups or not is_harmful([suspect for group in groups for suspect in group]):
        return None
    *larger, smallest = sorted(groups, key=room_of)
    return room_of(next((group for group in larger if is_harmful(group)), smallest))

"""The search for the few suspects that explain a failure. Each try costs a run of the model.

Suspects are tried in groups, one for each kind of place, so the runs do not grow with the depth.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from normscope.models.facts.operations import Exemptions, Operation
from normscope.models.judging.suspects import Suspect, Suspects

_DEPTHS = 1, 3, 9, 27
_DEPTH_OF_DECISIONS = 9
_LIKELIEST_LAST = "rounding", "accumulation", "underflow", "constant", "overflow"
_GROUPS_TO_BISECT = 2

Group = list[Suspect]
TrialRun = Callable[[Exemptions], float]
"""Runs the model with some operations exempt, and returns how far it exceeds its tolerance."""


class Culprit(NamedTuple):
    """A suspect that is needed to explain a failure, with its group and the regions of all."""

    suspect: Suspect
    group: Group
    regions: list[list[Operation]]


def culprits(suspects: Suspects, trial: TrialRun, excess: float) -> list[Culprit]:
    """Return the culprits, the most harmful first; none if no suspects explain the excess.

    Decisions are suspected last, since replaying one also hides whatever went wrong before it.
    """
    groups = _likeliest_last(suspects.groups())
    known = {Exemptions(): excess}

    def remembered(exempt: Exemptions) -> float:
        if exempt not in known:
            known[exempt] = trial(exempt)
        return known[exempt]

    attempts = [(groups, depth) for depth in _DEPTHS]
    attempts.append((_likeliest_last(suspects.groups(with_slight_errors=True)), _DEPTHS[0]))
    # Of two decisions that each explain the failure, the later is dropped: it only passes it on.
    attempts.append(([*suspects.decisions()[::-1], *groups], _DEPTHS[-1]))
    searches = []
    for tried, depth in attempts:
        searches.append(_Search(suspects, remembered, tried, depth))
        if searches[-1].least <= 1:
            break
    best = min(searches, key=lambda search: search.least)
    return best.culprits() if best.least <= 1 or best.least < excess / 4 else []


def _likeliest_last(groups: list[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: _LIKELIEST_LAST.index(group[0].kind))


class _Search:
    """A search among some groups, whose regions reach back to some depth.

    Attributes:
        least: The excess with all these groups exempt.
    """

    def __init__(
        self, suspects: Suspects, trial: TrialRun, groups: list[Group], depth: int
    ) -> None:
        self._suspects = suspects
        self._trial = trial
        self._groups = groups
        self._regions = {
            each: suspects.region(each, _DEPTH_OF_DECISIONS if each.is_decision else depth)
            for group in groups
            for each in group
        }
        self.least = self._excess(self._regions)
        self._goal = 1.0 if self.least <= 1 else 2 * self.least

    def culprits(self) -> list[Culprit]:
        everyone = list(range(len(self._groups)))
        harm = self._needed(everyone, others=[])
        ranked = sorted(harm, key=lambda number: (-harm[number], self._groups[number][0].position))
        found = []
        for rank, number in enumerate(ranked):
            group = self._groups[number]
            named = max(group, key=lambda each: each.peak)
            if rank < _GROUPS_TO_BISECT and not named.is_layer:
                named = self._needed_member(group, self._members(set(ranked) - {number}))
            found.append(Culprit(named, group, [self._regions[each] for each in group]))
        return found

    def _needed(self, numbers: list[int], others: list[int]) -> dict[int, float]:
        """Return the groups that are needed beside the others, and the excess without each."""
        excess = self._excess(self._members(others))
        if excess <= self._goal:
            return {}
        if len(numbers) == 1:
            return {numbers[0]: excess}
        first = numbers[: len(numbers) // 2]
        second = numbers[len(numbers) // 2 :]
        needed = self._needed(first, [*others, *second])
        return needed | self._needed(second, [*others, *needed])

    def _needed_member(self, group: Group, others: Group) -> Suspect:
        """Return the first member of a group that cannot be left narrow with those before it."""
        cured_from = 0
        failing_from = len(group)
        while failing_from - cured_from > 1:
            middle = (cured_from + failing_from) // 2
            if self._excess(others + group[middle:]) <= self._goal:
                cured_from = middle
            else:
                failing_from = middle
        return group[cured_from]

    def _members(self, numbers: Iterable[int]) -> Group:
        return [suspect for number in numbers for suspect in self._groups[number]]

    def _excess(self, exempt: Iterable[Suspect]) -> float:
        wide = set()
        replayed = set()
        for suspect in exempt:
            if suspect.is_decision:
                replayed.add(self._suspects.operation(suspect).key)
            else:
                wide |= {each.key for each in self._regions[suspect]}
        return self._trial(Exemptions(wide=frozenset(wide), replayed=frozenset(replayed)))

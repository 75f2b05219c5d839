"""The search for the few suspects that explain a failure. Each try costs a run of the model.

Suspects are tried in groups, one for each kind of place, so the runs do not grow with the depth.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from normscope.models.facts.operations import Keys, Operation
from normscope.models.judging.suspects import Suspect, Suspects

_DEPTHS = 1, 3, 9, 27
_LIKELIEST_LAST = "rounding", "underflow", "constant", "overflow"
_GROUPS_TO_BISECT = 2


class Culprit(NamedTuple):
    """A suspect that is needed to explain a failure, with its group and the regions of all."""

    suspect: Suspect
    group: list[Suspect]
    regions: list[list[Operation]]


class CauseSearch:
    """One search. `effect_with` runs the model with some operations wide, and gives the effect."""

    def __init__(self, suspects: Suspects, effect_with: Callable[[Keys], float]) -> None:
        self._suspects, self._effect_with = suspects, effect_with
        self._groups = sorted(suspects.groups(), key=lambda g: _LIKELIEST_LAST.index(g[0].kind))
        self._regions: dict[Suspect, list[Operation]] = {}
        self._effects: dict[Keys, float] = {}
        self._kept = list(range(len(self._groups)))
        self._harm: dict[int, float] = {}
        self._goal = 0.0

    def culprits(self, effect: float, tolerance: float) -> list[Culprit]:
        """Return the culprits, the most harmful first; none if no suspects explain the effect."""
        self._effects[frozenset()] = effect
        least = self._least_effect(tolerance)
        if least > tolerance and not least < effect / 4:
            return []
        self._goal = tolerance if least <= tolerance else 2 * least
        self._drop_unneeded(list(self._kept))
        ranked = sorted(self._kept, key=lambda g: (-self._harm[g], self._groups[g][0].position))
        return [
            self._culprit(number, rank < _GROUPS_TO_BISECT) for rank, number in enumerate(ranked)
        ]

    def _least_effect(self, tolerance: float) -> float:
        """Keep all regions wide, and deepen them until that cures the failure."""
        everyone = self._members(self._kept)
        for depth in _DEPTHS:
            self._regions = {each: self._suspects.region(each, depth) for each in everyone}
            if (least := self._effect(everyone)) <= tolerance:
                break
        return least

    def _drop_unneeded(self, groups: list[int]) -> None:
        rest = [number for number in self._kept if number not in groups]
        effect = self._effect(self._members(rest))
        if effect <= self._goal:
            self._kept = rest
        elif len(groups) == 1:
            self._harm[groups[0]] = effect
        else:
            self._drop_unneeded(groups[: len(groups) // 2])
            self._drop_unneeded(groups[len(groups) // 2 :])

    def _culprit(self, number: int, bisect: bool) -> Culprit:
        """Name a group after a member that is needed, or else after its largest."""
        group = self._groups[number]
        named = max(group, key=lambda each: each.peak)
        if bisect and not named.is_layer:
            others = self._members(other for other in self._kept if other != number)
            cured_from, failing_from = 0, len(group)
            while failing_from - cured_from > 1:
                middle = (cured_from + failing_from) // 2
                if self._effect(others + group[middle:]) <= self._goal:
                    cured_from = middle
                else:
                    failing_from = middle
            named = group[cured_from]
        return Culprit(named, group, [self._regions[each] for each in group])

    def _members(self, groups: Iterable[int]) -> list[Suspect]:
        return [suspect for number in groups for suspect in self._groups[number]]

    def _effect(self, wide: list[Suspect]) -> float:
        keys = frozenset(each.key for suspect in wide for each in self._regions[suspect])
        if keys not in self._effects:
            self._effects[keys] = self._effect_with(keys)
        return self._effects[keys]

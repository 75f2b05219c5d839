"""A fix that changes no format, for hardware that has no wider one.

Such a fix changes the order of additions, the variance's algorithm, epsilon or the prescale. As in
`fix.py`, a choice is tried on a few broken sets before it is run on the whole tensor.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from normscope.diagnosis.fix import larger_epsilons, more_lanes, shorter_blocks, two_passes
from normscope.diagnosis.trials import Trials, first_broken, for_one_set
from normscope.formats import FP32, FP64, Format, StageFormats
from normscope.normalization.settings import Normalization, prescaled_eps
from normscope.settings import settings_of

PRESCALE_COST = 0.6


def fix_in_place(
    wholes: Sequence[Trials], witness: Trials, *, reorder: bool = True
) -> Normalization | None:
    """Return the cheapest settings in the same formats that mend every set.

    `witness` is a broken set.

    Without `reorder`, only epsilon and the prescale change: all that a model's author can reach.
    """
    judge = _Judge(wholes, witness)
    options = _options(wholes[0], reorder)
    for _, settings, with_prescale in sorted(options, key=lambda option: option[0]):
        if with_prescale and (found := _middle_prescale(settings, judge)):
            return found
        if not with_prescale and judge.mends_all(settings):
            return settings
    return None


def _options(whole: Trials, reorder: bool) -> Iterator[tuple[float, Normalization, bool]]:
    """Return settings to try, each with its cost and whether a prescale is still to be chosen."""
    formats = whole.problem.formats
    orders = [(0.0, whole.problem.settings)]
    for change in (two_passes, more_lanes, shorter_blocks) if reorder else ():
        orders += [(cost + more, new) for cost, old in orders for more, new in change(old, formats)]
    for cost, settings in orders:
        yield cost, settings, False
        yield from ((cost + more, new, False) for more, new in larger_epsilons(settings, formats))
        if whole.problem.operator.has_prescale:
            yield cost + PRESCALE_COST, settings, True


class _Judge:
    """Tries fixes, first on the sets that have defeated earlier ones."""

    def __init__(self, wholes: Sequence[Trials], witness: Trials) -> None:
        self.whole = wholes[0]
        self._wholes = wholes
        self._witnesses = [witness]
        self._mends: dict[Normalization, bool] = {}

    def may_mend(self, settings: Normalization, formats: StageFormats | None = None) -> bool:
        formats = formats or self.whole.problem.formats
        if formats.output.scaled:  # A scaled format's scales depend on the whole fixed output.
            formats = replace(formats, output=FP32)
        own = ((each, for_one_set(settings, each.problem)) for each in self._witnesses)
        return not any(each.judge(alone, formats).broken.any() for each, alone in own)

    def mends_all(self, settings: Normalization) -> bool:
        if settings not in self._mends:
            self._mends[settings] = self.may_mend(settings) and self._mends_whole(settings)
        return self._mends[settings]

    def _mends_whole(self, settings: Normalization) -> bool:
        if another := first_broken(self._wholes, settings, self.whole.problem.formats):
            self._witnesses.insert(0, another)
        return not another


def _middle_prescale(settings: Normalization, judge: _Judge) -> Normalization | None:
    """Return the middle of the prescales that work, which leaves room on both sides."""
    endless = judge.whole.problem.formats.mapped(_endless)
    if not judge.may_mend(replace(settings, eps=max(settings.eps, 1e-100)), endless):
        return None
    declared = settings_of(Normalization)["prescale"]
    powers = range(int(declared.low), int(declared.high) + 1)
    options = [_prescaled(settings, k, judge.whole) for k in powers]
    lowest = next((each for each in options if judge.mends_all(each)), None)
    if lowest is None:
        return None
    highest = next(each for each in reversed(options) if judge.mends_all(each))
    middle = (lowest.prescale + highest.prescale) // 2
    options.sort(key=lambda each: abs(each.prescale - middle))
    return next(each for each in options if judge.mends_all(each))


def _endless(number_format: Format) -> Format:
    """Return a format with the same digits at any size, which no choice of prescale can beat."""
    endless = number_format.without_overflow().without_underflow()
    return endless if number_format.has_exponent else FP64


def _prescaled(settings: Normalization, k: int, whole: Trials) -> Normalization:
    """Return the settings with a prescale of 2 to the power of -k.

    Epsilon must outlast the prescale, or a constant set such as a padding row gives NaN.
    """
    settings = replace(settings, prescale=k)
    count = float(whole.problem.sets.sizes.max()) if settings.eps_over_root_n else 1.0
    least = whole.problem.formats.eps.smallest * math.sqrt(count)
    return replace(settings, eps=max(settings.eps, least / prescaled_eps(replace(settings, eps=1))))

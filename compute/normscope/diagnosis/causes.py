"""Why one set is broken: the stage whose rounding first breaks it, and what goes wrong there."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import methodcaller

import numpy as np
from numpy.typing import ArrayLike

from normscope.diagnosis.trials import Trials, narrowest_format, stage_fields
from normscope.formats import FP64, Array, Fixed, Format, StageFormats
from normscope.normalization import reference as twin
from normscope.normalization.precision import STAGES
from normscope.normalization.settings import Normalization, prescaled_eps

_WITHOUT_OVERFLOW = methodcaller("without_overflow")
_WITHOUT_UNDERFLOW = methodcaller("without_underflow")


def stage_and_cause(alone: Trials) -> tuple[str, str]:
    """Diagnose a broken set, given as a problem of its own."""
    if alone.reference.is_non_finite:
        return "input", "non_finite"
    if alone.reference.zero_divisor:
        return "scale", "zero_variance"
    trials = ((stage, alone.keeping(kept)) for kept, stage in enumerate(STAGES, 1))
    stage, trial = next(
        (stage, trial)
        for stage, trial in trials
        if stage == "output" or alone.judge(*trial).broken.any()
    )
    return stage, _cause(alone, stage, *trial)


def fails_at_epsilon(alone: Trials, stage: str) -> bool:
    """Return whether the format of epsilon is all that breaks a stage."""
    settings, formats = alone.keeping(STAGES.index("variance") + 1)
    if stage != "variance" or not alone.problem.operator.has_eps:
        return False
    is_lost = settings.eps > 0 and formats.eps.round(prescaled_eps(settings)) == 0
    if formats.eps == formats.variance and not is_lost:
        return False
    return not alone.judge(settings, replace(formats, eps=FP64)).broken.any()


def _cause(alone: Trials, stage: str, settings: Normalization, formats: StageFormats) -> str:
    if _overflows(alone, stage, settings, formats):
        return "overflow"
    if _underflows(alone, stage, settings, formats):
        return "underflow"
    if stage == "input":
        return "input_rounding"
    two_pass = replace(settings, variance="two_pass")
    if settings.variance == "one_pass" and not alone.judge(two_pass, formats).broken.any():
        return "cancellation"
    is_in_the_sum = narrowest_format(formats, stage) == getattr(formats, stage)
    if stage in ("sum", "variance") and alone.problem.operator.has_sums and is_in_the_sum:
        return "stagnation"
    return "rounding"


@lru_cache(256)
def _changed(formats: StageFormats, stage: str, change: Callable[[Format], Format]) -> StageFormats:
    return formats.mapped(change, stage_fields(stage))


def _overflows(alone: Trials, stage: str, settings: Normalization, formats: StageFormats) -> bool:
    """Return whether a stage overflows.

    If nothing leaves the range, a format with the same steps and no end gives the same bits.
    """
    endless = _changed(formats, stage, _WITHOUT_OVERFLOW)
    plain = [] if settings.activation == "none" else [replace(settings, activation="none")]
    runs = [(alone.run(each, formats), alone.run(each, endless)) for each in (settings, *plain)]
    return not all(
        ours is None or np.array_equal(ours, getattr(other, name), equal_nan=True)
        for result, other in runs
        for name, ours in vars(result).items()
    )


@dataclass(frozen=True)
class _LossCounting(Fixed):
    """Fixed point that notes whenever it rounds something to nothing."""

    losses: list[bool] = field(compare=False)

    def round(self, values: ArrayLike) -> Array:
        rounded = super().round(values)
        self.losses.append(bool(np.any((rounded == 0) & (np.abs(values) > 0))))
        return rounded


def _underflows(alone: Trials, stage: str, settings: Normalization, formats: StageFormats) -> bool:
    bottomless = _changed(formats, stage, _WITHOUT_UNDERFLOW)
    if not alone.judge(settings, bottomless).broken.any():
        return True
    losses: list[bool] = []

    def watched(number_format: Format) -> Format:
        if number_format.has_exponent:
            return number_format
        return _LossCounting(**vars(number_format), losses=losses)

    if (watching := _changed(formats, stage, watched)) != formats:
        twin.normalize(replace(alone.problem, settings=settings, formats=watching))
    return any(losses)

"""Running one problem again and again under other formats, against one reference."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from normscope.diagnosis.accuracy import Accuracy, Reference
from normscope.formats import FP32, FP64, Array, Format, StageFormats
from normscope.kernels import cpu_backend
from normscope.normalization.pipeline import Pipeline
from normscope.normalization.precision import STAGES
from normscope.normalization.problem import Normalized, Problem, axis_sets
from normscope.normalization.run import solve
from normscope.normalization.settings import Normalization
from normscope.normalization.small import small_plan

STORED_IN_STAGE = {"sum": "stored_mean", "variance": "stored_variance", "scale": "stored_factor"}
"""The field of `StageFormats` in which each stage's result may be stored."""


def stage_fields(stage: str) -> tuple[str, ...]:
    """Return the names of a stage's formats.

    The formats of epsilon and of the scalar steps count as part of the variance.
    """
    own = stage, STORED_IN_STAGE.get(stage, stage)
    return (*own, "eps", "scalar") if stage == "variance" else own


def narrowest_format(formats: StageFormats, stage: str) -> Format:
    """Return a stage's format, or the one in which its result is stored if that is narrower."""
    both = (getattr(formats, name) for name in (stage, STORED_IN_STAGE.get(stage, stage)))
    return min((each for each in both if each), key=lambda each: each.bits)


@lru_cache(256)
def exact_after(formats: StageFormats, kept: int) -> StageFormats:
    """Return the first `kept` stages as they are, and the others in fp64."""
    later = [name for stage in STAGES[kept:] for name in stage_fields(stage)]
    return formats.mapped(lambda _: FP64, later)


class Trials:
    """A problem and its reference."""

    def __init__(self, problem: Problem, reference: Reference | None = None) -> None:
        self.problem = problem
        self.reference = reference or Reference(problem)

    def run(self, settings: Normalization, formats: StageFormats) -> Normalized:
        """Return the result under other settings and formats."""
        problem = self.problem
        if plan := small_plan(problem, settings, formats):
            return plan.run(problem.values, problem.weight, problem.bias)
        return solve(replace(problem, settings=settings, formats=formats), cpu_backend())

    def judge(
        self, settings: Normalization, formats: StageFormats, output_format: Format | None = None
    ) -> Accuracy:
        """Return the accuracy under other settings, by the limit of an output format."""
        output = self.run(settings, formats).output
        scales = None if output_format else self._scales.get("output")
        output_format = output_format or self.problem.formats.output
        return self.reference.compare(output, output_format, keep_error=False, scales=scales)

    @cached_property
    def _scales(self) -> dict[str, Array]:
        """The scales of the problem's own run, for each stage that has a scaled format."""
        problem = self.problem
        scales = {}
        if problem.formats.input.scaled:
            scales["input"] = problem.scales("input", problem.values)
        if problem.formats.output.scaled:
            unscaled = self.run(problem.settings, replace(problem.formats, output=FP32)).output
            scales["output"] = problem.scales("output", unscaled)
        return scales

    def keeping(self, kept: int) -> tuple[Normalization, StageFormats]:
        """Return the trial that keeps the first stages as chosen.

        The very first uses two passes.
        """
        settings = self.problem.settings
        if kept <= 1 and settings.variance != "two_pass":
            settings = replace(settings, variance="two_pass")
        return settings, exact_after(self.problem.formats, kept)

    def only(self, numbers: int | Array) -> "Trials":
        """Return the trials of one set, as a vector, or of several along axes, as rows.

        The sets have already had their cutoff, and keep the scales of the whole.
        """
        problem = self.problem
        sets = self.problem.sets
        has_cutoff = problem.settings.cutoff > 0
        values = Pipeline(problem, cpu_backend()).loaded if has_cutoff else problem.values
        alone = _alone(problem, values, numbers)
        kept = {}
        for stage, scales in self._scales.items():
            own = sets.gather(np.broadcast_to(scales, sets.split_shape), numbers)
            kept[stage] = own.reshape(alone.values.shape)
        exact = _alone(self.problem, self.reference.pipeline.values, numbers)
        return Trials(replace(alone, kept_scales=kept), Reference(exact))


def first_broken(
    wholes: Sequence[Trials], settings: Normalization, formats: StageFormats
) -> Trials | None:
    """Return the first set of these tensors that other settings leave broken, or None."""
    for whole in wholes:
        if (broken := whole.judge(settings, formats, formats.output).broken).any():
            return whole.only(int(np.argmax(broken)))
    return None


def _alone(problem: Problem, values: Array, numbers: int | Array) -> Problem:
    sets = problem.sets

    def picked(parameter: Array) -> Any:
        entries = sets.gather(np.broadcast_to(sets.split(parameter), sets.split_shape), numbers)
        return entries.flat[:1] if (entries == entries.flat[0]).all() else entries

    rows = sets.gather(values, numbers)
    own_sets = axis_sets(rows.shape, (-1,), 1)
    parameters = {name: picked(each) for name, each in problem.parameters.items()}
    alone = replace(problem, values=rows.reshape(own_sets.split_shape), sets=own_sets, **parameters)
    return replace(alone, settings=for_one_set(problem.settings, alone))


def for_one_set(settings: Normalization, alone: Problem) -> Normalization:
    """Return what settings mean for a set that has been taken out of its tensor."""
    ddof = settings.ddof if alone.values.shape[-1] > 1 else 0
    if (settings.axes, settings.groups, settings.cutoff, settings.ddof) == ((-1,), 1, 0, ddof):
        return settings
    return replace(settings, axes=(-1,), groups=1, cutoff=0.0, ddof=ddof)

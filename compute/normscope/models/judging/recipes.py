"""The two ways in which known devices compute a norm in fp16, and the worse of them."""

from dataclasses import replace

import numpy as np

from normscope.diagnosis.report import Report
from normscope.diagnosis.together import examine_together
from normscope.models.facts.recording import RecordedLayer
from normscope.normalization.problem import Problem
from normscope.normalization.settings import Normalization
from normscope.preset_table import preset
from normscope.settings import changes

_HARMLESS_OFFSET = 2
"""A one-pass variance loses under 0.5% where the mean is within so many standard deviations."""


def one_pass(settings: Normalization) -> Normalization:
    """Return a layer's settings as OpenVINO computes it on Arm."""
    recipe = changes(Normalization(), preset("openvino-layer-norm-f16"))
    return replace(settings, **recipe)


def worse_recipe(layer: RecordedLayer, narrow: Normalization) -> Normalization:
    """Return the settings with every stage narrow, unless a one-pass variance does worse."""
    is_known_recipe = narrow.operator == "standardize" and narrow.precision.uniform == "fp16"
    if not (is_known_recipe and any(map(_is_far_from_zero, layer.problems(narrow)))):
        return narrow
    recipes = narrow, one_pass(narrow)
    return max(recipes, key=lambda recipe: _harm(examine_together(layer.problems(recipe))))


def _harm(report: Report) -> tuple[int, float]:
    return report.broken, float(np.nan_to_num(report.arithmetic_error, nan=np.inf))


@np.errstate(all="ignore")
def _is_far_from_zero(problem: Problem) -> bool:
    settings = problem.settings
    x = problem.values.reshape(problem.sets.tensor_shape)
    first, *others = (axis % x.ndim for axis in settings.axes)
    sets = np.moveaxis(x, [first, *others], range(-len(settings.axes), 0))
    rows = sets.reshape(-1, int(np.prod(sets.shape[-len(settings.axes) :])) // settings.groups)
    return bool((np.abs(rows.mean(axis=1)) > _HARMLESS_OFFSET * rows.std(axis=1)).any())

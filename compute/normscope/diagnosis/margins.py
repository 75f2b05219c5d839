"""Where the error of an output comes from, and how much room each stage has left."""

import math
from dataclasses import replace

import numpy as np

from normscope.diagnosis.accuracy import Accuracy, Reference
from normscope.diagnosis.trials import Trials
from normscope.formats import Array
from normscope.kernels import cpu_backend
from normscope.kernels.protocol import LazyOutput, Transform
from normscope.normalization.pipeline import Pipeline


def _largest(per_set: Array, accuracy: Accuracy) -> float:
    finite = ~accuracy.non_finite
    return float(np.broadcast_to(per_set, finite.shape).max(where=finite, initial=0.0))


def split_error(whole: Trials, output: Array, accuracy: Accuracy) -> tuple[float, float]:
    """Return what rounding the input alone does to the output, and what the other stages add."""
    problem = whole.problem
    uncut = replace(problem, settings=replace(problem.settings, cutoff=0.0))
    loaded = Pipeline(uncut, cpu_backend()).loaded
    rounded = cpu_backend().transform(loaded, Transform.loading(problem.formats))
    # Most inputs that change at all do so in their first few values.
    if all(np.array_equal(rounded.ravel()[:n], problem.values.ravel()[:n]) for n in (64, None)):
        return 0.0, _largest(accuracy.worst, accuracy)
    from_rounded = Reference(replace(problem, values=rounded))
    return (
        _largest(whole.reference.distance(from_rounded).worst, accuracy),
        _largest(from_rounded.distance(output).worst, accuracy),
    )


def eps_effect(reference: Reference) -> float:
    """Return how far epsilon moves the exact output."""
    problem = reference.problem
    without = problem.with_settings(replace(problem.settings, eps=0.0))
    difference = reference.distance(Reference(without, reference.moments))
    return _largest(difference.worst, difference)


def headroom(whole: Trials, accuracy: Accuracy) -> dict[str, float]:
    """Return, for each stage in use, how many times larger its values could be and still fit."""
    formats = whole.problem.formats
    needs = {stage: _largest(need, accuracy) for stage, need in _needs(whole, accuracy).items()}
    rooms = {
        stage: getattr(formats, stage).largest / need if need else math.inf
        for stage, need in needs.items()
    }
    if (stored := formats.stored_variance) and (v := whole.reference.moments.variance) is not None:
        need = _largest(v, accuracy) * 4.0**-whole.problem.prescale
        rooms["variance"] = min(rooms["variance"], stored.largest / need if need else math.inf)
    return rooms


def _needs(whole: Trials, accuracy: Accuracy) -> dict[str, Array]:
    """Return, for each stage in use, the largest magnitude that it must hold, from exact values."""
    settings = whole.problem.settings
    sets = whole.problem.sets
    reference = whole.reference
    m = reference.moments.mean
    v = reference.moments.variance
    values = reference.pipeline.values
    # One pass finds both: with the output bounded to zero, the error is the value itself.
    centre = reference.steps.centre
    lookup = reference.steps.lookup
    centred = Transform(reference.problem.formats, centre, lower=0.0, upper=0.0, lookup=lookup)
    _, d, x = cpu_backend().compare(LazyOutput(values, centred), values, sets.shape, sets.lookup)
    operator = whole.problem.operator
    gain = 2.0**-whole.problem.prescale
    needs = {"input": x * max(gain, 1)}
    if m is not None and operator.has_own_moments:
        adds_up = operator.has_own_mean and not (operator.spread and settings.variance == "welford")
        one_pass = operator.has_algorithm and settings.variance == "one_pass"
        if operator.centre:
            needs["sum"] = gain * np.abs(m) * (sets.sizes if adds_up else 1)
        if operator.has_own_squares:
            needs["square"] = (gain * (x if one_pass else d)) ** 2
        if v is not None and operator.spread:
            count = sets.sizes if operator.spread.is_mean else 1
            needs["variance"] = gain**2 * count * (v + one_pass * m**2)
    return needs | {"scale": np.maximum(gain * d, accuracy.peak), "output": accuracy.peak}

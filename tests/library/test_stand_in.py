"""What is shown while the kernels compile must be what they would have given."""

import numpy as np
import pytest

import normscope as ns
from drawing import assert_same_result, draw_problem, draw_segmentation, every_row, problems_with
from normscope.diagnosis.accuracy import Reference
from normscope.formats import FP16
from normscope.kernels import cpu_backend, standing_in
from normscope.kernels.protocol import ABSOLUTE, MEAN, RELATIVE, Measure
from normscope.normalization.problem import Problem
from normscope.normalization.run import solve_on
from normscope.warmup.stand_in import STAND_IN, is_quick


def both_ways(work):
    with standing_in(STAND_IN):
        by_twins = work()
    return by_twins, work()


def assert_same_outcome(x, settings, given):
    problem = Problem.of(x, settings, **given)

    def outcome():
        result = solve_on("cpu", problem)
        return result, Reference(problem).compare(result.output, problem.formats.output)

    for ours, theirs in zip(*both_ways(outcome), strict=True):
        assert_same_result(ours, theirs)


@pytest.mark.parametrize("seed", range(30))
def test_outputs_and_errors_have_the_bits_of_the_kernels(seed):
    assert_same_outcome(*draw_problem(seed))


@pytest.mark.parametrize("fields", every_row())
def test_so_they_have_for_every_operator_activation_and_format(fields):
    for problem in problems_with(fields, 1):
        assert_same_outcome(*problem)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "measure", [Measure(MEAN), Measure(ABSOLUTE), Measure(RELATIVE, 1e-30), Measure.steps_of(FP16)]
)
def test_pictures_have_the_same_colours(measure, channels):
    rng = np.random.default_rng(0)
    values, output = rng.standard_normal((2, 40, 50, channels), np.float32)
    values[5, 5] = np.nan
    values[9, 20] = np.inf
    values[9, 21] = -np.inf
    edges = np.arange(3, 38, 2), np.arange(2, 48, 3)
    table = rng.integers(0, 256, (258, 4), np.uint8)
    output = None if measure.kind in (MEAN, ABSOLUTE) else output
    ours, theirs = both_ways(lambda: cpu_backend().shrink(values, *edges, measure, output))
    np.testing.assert_allclose(ours, theirs, rtol=1e-12, strict=True)
    painted = both_ways(lambda: cpu_backend().colorize(theirs, -1.0, 3.0, table))
    np.testing.assert_array_equal(*painted, strict=True)


@pytest.mark.parametrize("seed", range(4))
def test_superpixels_have_the_same_labels(seed):
    image, settings = draw_segmentation(seed, (40, 30))
    np.testing.assert_array_equal(*both_ways(lambda: ns.segment(image, settings).labels))


def test_one_long_serial_sum_is_left_to_the_kernels():
    x = np.zeros(100_000, np.float32)
    assert is_quick(Problem.of(x, ns.Normalization()))
    assert not is_quick(Problem.of(x, ns.Normalization(lanes=1, block=0)))

"""Tensors with far more sets than the search samples, which are then confirmed in parts."""

import numpy as np
import pytest

import normscope as ns
from normscope.diagnosis.explain.least_squares import LineSums
from normscope.diagnosis.explain.observation import observe
from normscope.diagnosis.explain.residuals import residuals, residuals_of_all
from normscope.diagnosis.explain.structures import Structure
from normscope.normalization.problem import Problem


def layer(rows, dtype=np.float32):
    rng = np.random.default_rng(rows)
    x = rng.standard_normal((rows, 67)) * rng.permutation(np.geomspace(0.003, 3, rows))[:, None]
    x, weight, bias = (each.astype(dtype) for each in (x, *rng.uniform(0.5, 1.5, (2, 67))))
    wide = x.astype(np.float32)
    z = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    return x, (z * weight + bias).astype(dtype), {"weight": weight, "bias": bias}


def test_one_slightly_wrong_value_in_the_last_of_many_sets_is_found():
    x, y, given = layer(9001)
    y[9000, 5] += 1e-4
    y[4321] = np.nan
    best = ns.explain(x, y, **given)[0]
    assert (best.settings.eps, best.misfits) == (1e-5, (4321, 9000))


def test_a_weight_is_estimated_from_all_parts():
    x, y, given = layer(9001)
    best = ns.explain(x, y)[0]
    np.testing.assert_allclose(best.weight, given["weight"], atol=2e-7)
    np.testing.assert_allclose(best.bias, given["bias"], atol=2e-7)


@pytest.mark.parametrize(("dtype", "name"), [(np.float32, "fp32"), (np.float16, "fp16")])
@np.errstate(all="ignore")
def test_the_kernel_that_screens_the_sets_changes_no_verdict(dtype, name):
    x, y, given = layer(400, dtype)
    y[:300, 3] += np.geomspace(1e-8, 3, 300)
    y[300:303, 0] = np.nan, np.inf, -np.inf
    x[303, 0] = np.inf
    settings = ns.Normalization(precision=ns.Precision(input=name, output=name))
    seen = observe(Problem.of(x, settings, **given), y)
    rows = Structure((1,))
    slow = residuals(seen.rows(rows.places(x.shape, np.arange(400))), settings)
    assert 0 < slow.far_off.sum() < slow.misfit.sum() < 300
    for name, entries in vars(residuals_of_all(seen, rows, settings)).items():
        np.testing.assert_allclose(entries, getattr(slow, name), rtol=1e-12)


def test_lines_through_joined_points_are_those_of_numpy():
    x, y, weights = np.random.default_rng(0).uniform(1, 2, (3, 50))
    first, second = (
        LineSums.of(x[part], y[part], weights[part], lambda each: each.sum(keepdims=True))
        for part in (slice(20), slice(20, None))
    )
    both = first.joined(second)
    (slope, offset), left, *_ = np.polyfit(x, y, 1, w=np.sqrt(weights), full=True)
    np.testing.assert_allclose([*both.line()[:2], both.least], [[slope], [offset], left])
    np.testing.assert_allclose(both.line(leeway=0)[0], (weights * x) @ y / ((weights * x) @ x))

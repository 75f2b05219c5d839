"""What the tables say of each operator and activation is what it does."""

import math
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

import normscope as ns
from normscope.normalization.activations import ACTIVATIONS, ActivationName
from normscope.normalization.operators import OPERATORS, OperatorName

X = np.random.default_rng(0).normal(3, 2, (4, 50))

CURVES = {
    "gelu": np.vectorize(lambda y: y / 2 * math.erfc(-y / math.sqrt(2))),
    "gelu_tanh": lambda y: y / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (y + 0.044715 * y**3))),
    "silu": lambda y: y / (1 + np.exp(-y)),
}


@pytest.fixture(params=OPERATORS)
def operator(request):
    return OPERATORS[request.param]


def result(operator, x=X, mean=0.5, **fields):
    settings = ns.Normalization(operator=operator.name, precision="fp64", eps=0)
    return ns.normalize(x, replace(settings, **fields), mean=mean, var=2)


def changes(operator, **how):
    return not np.allclose(result(operator).output, result(operator, **how).output, 1e-9, 1e-9)


def test_every_name_has_a_row():
    assert (*OPERATORS,) == get_args(OperatorName)
    assert (*ACTIVATIONS,) == get_args(ActivationName)


def test_an_operator_heeds_the_settings_that_its_row_says(operator):
    assert changes(operator, eps=0.5) == operator.has_eps
    assert changes(operator, strength=3) == operator.has_strength
    assert changes(operator, ddof=1) == operator.has_algorithm
    assert changes(operator, min_sum=1e9) == operator.skips_sets
    assert changes(operator, mean=7) == operator.takes_moments


def test_an_operator_ignores_the_changes_of_input_that_its_row_says(operator):
    assert changes(operator, x=5 * X) != operator.is_scale_invariant
    assert changes(operator, x=X + 5) != bool(operator.centre and operator.has_own_moments)
    assert (result(operator).variance is None) == (operator.spread is None)


@pytest.mark.parametrize("activation", ACTIVATIONS.values(), ids=ACTIVATIONS)
def test_an_activation_is_its_formula(activation):
    y = np.linspace(-4, 4, 33)
    formula = activation.formula.format(y="y", lower=-1, upper=2)
    curves = CURVES | {"gelu": CURVES["gelu_tanh"]} if activation.name == "gelu_tanh" else CURVES
    expected = eval(formula, {"y": y, "max": np.maximum, "clip": np.clip, **curves})
    settings = ns.Normalization(operator="scale", activation=activation.name, lower=-1, upper=2)
    np.testing.assert_allclose(ns.normalize(y, settings).output, expected, atol=1e-6)


@pytest.mark.parametrize(("name", "reach"), [("gelu", 37), ("gelu_tanh", 10), ("silu", 700)])
def test_a_curve_is_within_1e_13_of_the_c_librarys(name, reach):
    y = np.append(np.linspace(-reach, reach, 20_001), np.linspace(-3, 3, 5000))
    settings = ns.Normalization(operator="scale", activation=name, precision="fp64")
    np.testing.assert_allclose(ns.normalize(y, settings).output, CURVES[name](y), rtol=1e-13)
    extremes = ns.normalize([-1e30, 1e30, np.inf, np.nan], settings).output
    np.testing.assert_array_equal(extremes, [0, 1e30, np.inf, np.nan])


def test_a_prescale_changes_no_exact_result(operator):
    for eps_at in "inside", "outside", "floor":
        plain, scaled = (result(operator, eps=3, eps_at=eps_at, prescale=k) for k in (0, 7))
        np.testing.assert_array_equal(scaled.output, plain.output)
        if operator.spread:
            np.testing.assert_array_equal(
                scaled.variance * 4 ** (7 * operator.has_prescale), plain.variance
            )

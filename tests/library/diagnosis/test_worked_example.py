"""The worked example, against arithmetic that is done by hand."""

import ast
import itertools
import operator

import ml_dtypes
import numpy as np
import pytest

import normscope as ns
from normscope.diagnosis.accuracy import Reference
from normscope.diagnosis.trials import Trials
from normscope.diagnosis.worked_example import is_small, worked_example
from normscope.normalization.operators import OPERATORS
from normscope.normalization.problem import Problem

TABLE = np.array([[1.0, 9, 3, 3], [11, 9, 3, 17], [15, 3, 15, 19]])


def worked(x=TABLE, given=None, **settings):
    settings = ns.Normalization(**settings)
    given = given or {}
    problem = Problem.of(x, settings, **given)
    output = ns.normalize(x, settings, **given).output
    example = worked_example(Trials(problem, Reference(problem)), x, output)
    return {step.title: step for step in example.steps}


def value_of(arithmetic):
    """What a line of the table comes to, if a person works it out."""
    signs = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
    signs |= {ast.Div: operator.truediv, ast.Pow: operator.pow, ast.MatMult: lambda _, b: b**0.5}

    def value(node):
        match node:
            case ast.Constant():
                return node.value
            case ast.UnaryOp():
                return -value(node.operand)
            case ast.Call():
                return max(map(value, node.args))
        return signs[type(node.op)](value(node.left), value(node.right))

    spelling = {"\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*", "²": "**2", "√": "0@"}
    return value(ast.parse(arithmetic.translate(str.maketrans(spelling)), mode="eval").body)


def test_layer_norm_by_hand():
    lines = {title: step.equation((1, 3)) for title, step in worked(eps=0).items()}
    assert lines == {
        "Input": "",
        "Mean": "(11 + 9 + 3 + 17) / 4 = 10",
        "Differences": "17 \N{MINUS SIGN} 10 = 7",
        "Squares": "7² = 49",
        "Variance": "(1 + 1 + 49 + 49) / 4 = 25",
        "Root": "√25 = 5",
        "Output": "7 / 5 = 1.4",
    }


def test_batch_norm_takes_the_columns():
    mean = worked(axes=(0,))["Mean"]
    assert mean.equation((2, 0)) == "(1 + 11 + 15) / 3 = 9"
    assert (mean.values == [9, 7, 7, 13]).all()


def test_fp8_shows_each_rounding_and_fp32_none():
    assert not any(step.is_rounded.any() for step in worked().values())
    steps = worked(precision="fp8_e4m3")
    for title in "Input as stored", "Differences", "Squares", "1 / root", "Output":
        rounded = steps[title].unrounded.astype(ml_dtypes.float8_e4m3fn).astype(float)
        assert (steps[title].values == rounded).all()
    assert steps["Squares"].equation((0, 1)) == "5² = 25 → 24"
    assert TABLE[steps["Input as stored"].is_rounded].tolist() == [17, 19]


@pytest.mark.parametrize("name", OPERATORS)
def test_every_line_adds_up_for_every_operator_and_option(name):
    x = np.random.default_rng(0).integers(-9, 20, (2, 2, 4)).astype(float)
    given = {"weight": np.arange(1.0, 5), "bias": np.array(-2.0)}
    given |= {"mean": np.array(3.0), "var": np.arange(4.0, 8)} if name == "running" else {}
    options = (
        {"eps_at": "outside", "variance": "one_pass", "ddof": 1, "activation": "relu"},
        {"eps_at": "floor", "variance": "welford", "strength": 2},
        {"groups": 2},
        {"axes": (0,), "prescale": 2, "variance": "one_pass"},
    )
    for more, precision in itertools.product(options, ("fp32", "bf16")):
        steps = worked(x, given, operator=name, eps=0.25, precision=precision, **more)
        for step in steps.values():
            for arithmetic, exact in zip(step.arithmetic, step.unrounded.flat, strict=True):
                assert not arithmetic or value_of(arithmetic) == pytest.approx(exact, 5e-3, 5e-3)
            assert precision != "fp32" or np.allclose(step.values, step.unrounded, atol=1e-4)


def test_only_what_fits_a_table_is_small():
    assert all(map(is_small, [(1,), (12,), (3, 4), (5, 6), (2, 3, 4)]))
    assert not any(map(is_small, [(13,), (6, 6), (15, 2), (4, 4, 1)]))

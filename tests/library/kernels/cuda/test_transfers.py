"""What crosses between the host and the GPU."""

from dataclasses import replace

import numpy as np
import pytest

import normscope as ns
from drawing import assert_same_result
from normscope.normalization.problem import Problem
from normscope.normalization.run import downloaded, solve

X, WEIGHT, BIAS = np.random.default_rng(0).standard_normal((3, 2, 3000), np.float32)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"precision": "fp16"},
        {"precision": "output=int8"},
        {"precision": "input=int8"},
        {"cutoff": 0.1},
    ],
    ids=str,
)
def test_a_tensor_goes_up_once_and_its_result_comes_down_once(simulated, fields):
    solve(Problem.of(X, ns.Normalization(**fields)), simulated)
    assert simulated.device.bytes_up / X.nbytes == pytest.approx(1, abs=0.1)
    assert simulated.device.bytes_down / X.nbytes == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "fields", [{}, {"precision": "fp16"}, {"precision": "bf16", "weight_offset": 1.0}], ids=str
)
def test_a_tensor_and_parameters_that_are_on_the_gpu_stay_there(simulated, fields, dtype):
    weight = WEIGHT[0].astype(dtype) / 3
    bias = BIAS[0].astype(dtype) * 1e-39
    settings = ns.Normalization(**fields)
    problem = Problem.of(X, settings, weight=weight, bias=bias)
    there = {
        name: simulated.upload(getattr(problem, name)) for name in ("values", "weight", "bias")
    }
    before = simulated.device.bytes_up
    result = solve(replace(problem, **there), simulated, leave=True)
    assert simulated.device.bytes_up - before + simulated.device.bytes_down < weight.nbytes / 5
    expected = ns.normalize(X, settings, weight=weight, bias=bias, backend="cpu")
    assert_same_result(downloaded(result, simulated), expected)

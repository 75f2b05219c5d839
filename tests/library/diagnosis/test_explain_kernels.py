"""Outputs as today's models and faulty kernels give them, computed here in NumPy."""

import math
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import normscope as ns

DTYPES = {"fp32": np.float32, "fp16": np.float16, "bf16": ml_dtypes.bfloat16}
ROWS = 20
N = 100
EPS = 3e-4


@pytest.fixture(params=DTYPES)
def device(request):
    return Device(request.param)


class Device:
    def __init__(self, name):
        rng = np.random.default_rng(1)
        self.name = name
        spreads = rng.permutation(np.geomspace(0.004, 6, ROWS))[:, None]
        self.x = self.stored((rng.normal(size=(ROWS, N)) + rng.normal(size=(ROWS, 1))) * spreads)
        self.weight, self.bias = self.stored(rng.normal([[1], [0]], 0.3, (2, N)))
        self.z = self.by_moments_of(self.x)
        self.rms = self.x / np.sqrt(np.mean(self.x**2, 1, keepdims=True) + np.float32(EPS))

    def stored(self, values):
        return np.asarray(values).astype(DTYPES[self.name]).astype(np.float32)

    def by_moments_of(self, counted):
        mean = counted.mean(1, keepdims=True)
        variance = counted.var(1, keepdims=True)
        return (self.x - mean) / np.sqrt(variance + np.float32(EPS))

    def explain(self, y, **given):
        return ns.explain(self.x, self.stored(y), **given)

    def best(self, y, eps=EPS, **given):
        best = self.explain(y, **given)[0]
        formats = set(vars(best.settings.precision).values())
        assert (best.settings.precision.output, formats <= {self.name, "fp32", "fp64"}) == (
            self.name,
            True,
        )
        assert eps is None or best.settings.eps == pytest.approx(eps, rel=0.2)
        return best


def test_l2_and_min_max(device):
    x = device.x
    unit = device.best(x / np.linalg.norm(x, axis=1, keepdims=True), None)
    stretched = device.best((x - x.min(1, keepdims=True)) / np.ptp(x, 1, keepdims=True), None)
    assert (unit.settings.operator, stretched.settings.operator) == ("l2", "min_max")
    assert "eps" in unit.undetermined


def test_a_weight_that_is_stored_less_one(device):
    best = device.best(device.rms * (1 + device.bias), weight=device.bias)
    assert (best.settings.operator, best.settings.weight_offset) == ("rms", 1)


@pytest.mark.parametrize("first", [False, True])
def test_where_the_cast_stands(first):
    device = Device("bf16")
    y = (device.stored(device.rms) if first else device.rms) * device.weight
    best = device.best(y, weight=device.weight)
    assert (best.settings.round_before_weight, best.equal > 0.99) == (first, True)


@pytest.mark.parametrize(
    ("name", "curve"),
    [
        ("gelu", np.vectorize(lambda y: y / 2 * (1 + math.erf(y / math.sqrt(2))))),
        ("gelu_tanh", lambda y: y / 2 * (1 + np.tanh(0.7978845608 * (y + 0.044715 * y**3)))),
        ("silu", lambda y: y / (1 + np.exp(-y))),
    ],
)
def test_a_smooth_activation(name, curve):
    device = Device("fp32")
    y = curve(device.z * device.weight + device.bias)
    assert device.best(y, weight=device.weight, bias=device.bias).settings.activation == name


def test_a_weight_and_a_bias_that_were_not_given_are_estimated(device):
    best = device.best(device.z * device.weight + device.bias)
    np.testing.assert_allclose([best.weight, best.bias], [device.weight, device.bias], atol=0.01)
    assert "ddof" in best.undetermined
    assert device.best(device.rms * device.weight).bias is None
    assert device.best(device.z).weight is None


@pytest.mark.parametrize("counted", [128, 96])
def test_moments_that_count_padding_or_miss_a_tail(device, counted):
    y = device.by_moments_of(np.pad(device.x, [(0, 0), (0, 28)])[:, :counted])
    assert (device.best(y).counted, device.best(device.z).counted) == (counted, None)


def test_sets_that_are_unwritten_or_not_finite(device):
    y = device.z.copy()
    y[-2:] = 0
    y[3, 7] = np.inf
    y[8, 50:] = 0
    best = device.best(y)
    assert (best.misfits, best.error < 0.02) == ((3, 8, ROWS - 2, ROWS - 1), True)


def test_another_spread_is_not_blamed_on_a_narrow_format(device):
    tame = device.stored(np.random.default_rng(0).normal(size=(12, 770)))
    for x in device.x, tame:
        d = x - x.mean(1, keepdims=True)
        y = d / (np.abs(d).mean(1, keepdims=True) * math.sqrt(math.pi / 2))
        assert ns.explain(x, device.stored(y)) == []


def test_a_weight_and_a_bias_alone_are_no_normalization(device):
    assert device.explain(device.x * device.weight + device.bias) == []
    assert device.explain(device.x / np.abs(device.x).sum(1, keepdims=True)) == []


def test_bf16_data_is_not_called_fp16():
    device = Device("bf16")
    x = np.where(np.abs(device.x) < 1e-3, 0, device.x)  # What is left is on fp16's grid as well.
    y = ((x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)).astype(np.float16)
    assert ns.explain(x, y)[0].settings.precision.input == "bf16"


def test_dumps_of_faulty_kernels(shared):
    check = [sys.executable, shared / "kernels/check.py"]
    assert (
        subprocess.run(check, capture_output=True, text=True, check=False).stdout
        == "14 of 14 right\n"
    )

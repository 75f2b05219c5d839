"""Presets against the outputs of compiled kernels, and against their arithmetic in NumPy."""

import functools
import runpy
import sys

import numpy as np
import pytest

import normscope as ns

h = np.float16
f = np.float32
ARM = ["acl-msdn-f16", "acl-msdn-f16-2024", "acl-msdn-f16-narrow", "acl-msdn-f16-opencl"]


def lane_sum(terms, lanes, dtype, in_pairs=True):
    """Add float64 terms as a vector loop over whole eights does, and then the rest in fp32."""
    body = len(terms) // 8 * 8
    partial = np.zeros(lanes, dtype)
    for row in terms[:body].reshape(-1, lanes):
        partial = (partial + row).astype(dtype)
    while in_pairs and len(partial) > 1:
        partial = partial[::2] + partial[1::2]
    total = functools.reduce(np.add, partial)
    return float(functools.reduce(lambda a, b: dtype(f(float(a) + b)), terms[body:], total))


@np.errstate(all="ignore")
def on_arm(name, row):
    x = row.astype(float)
    n = len(row)
    variant = name.rpartition("-")[2]
    is_opencl = variant == "opencl"
    is_narrow = variant == "narrow"
    m = float(h(f(lane_sum(x, 8, f if variant == "2024" else h, not is_opencl) / n)))
    if is_opencl:
        v = h(f(lane_sum(h(x * x).astype(float), 8, f, False) / n) - f(h(m * m)))
        return (row - h(m)) * h(f(1) / np.sqrt(f(v) + f(1e-8)))
    v = f(lane_sum(x * x, 8 if is_narrow else 4, h if is_narrow else f) / n) - f(m * m)
    r = h(1 / np.sqrt(float(f(h(v) if is_narrow else v) + f(1e-8))))
    return np.where(np.arange(n) < n // 8 * 8, (row - h(m)) * r, h((f(row) - f(m)) * f(r)))


def rows(width, scale, offset=0.0, seed=0, count=24):
    return (np.random.default_rng(seed).normal(offset, 1, (count, width)) * scale).astype(h)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, 0), (300, 0), (1, 30), (20, 9)])
@pytest.mark.parametrize("width", [5, 64, 77, 700])
@pytest.mark.parametrize("name", ARM)
def test_an_arm_preset_gives_every_bit(name, width, scale, offset):
    x = rows(width, scale, offset)
    right = [on_arm(name, row) for row in x]
    np.testing.assert_array_equal(ns.normalize(x, ns.preset(name)).output, right)


def test_ggmls_preset_gives_every_bit():
    x = np.random.default_rng(0).normal(0, 3, (40, 77)).astype(f)
    v = f(np.cumsum(x * x, axis=1, dtype=float)[:, -1:] / 77)
    right = x * (f(1) / np.sqrt(v + f(1e-6)))
    np.testing.assert_array_equal(ns.normalize(x, ns.preset("ggml-rms-norm")).output, right)


def test_the_outputs_of_the_compiled_kernels(shared, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["check.py"])
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(shared / "real-kernels/check.py", run_name="__main__")
    assert not ended.value.code


def test_a_variance_that_is_stored_in_fp16_is_blamed_and_mended():
    x = rows(64, 300)
    settings = ns.Normalization(stored_variance="fp16")
    report = ns.diagnose(x, settings)
    assert (report.first_failure.cause, report.first_failure.format) == ("overflow", "fp16")
    assert report.headroom["variance"] < 1
    assert report.fix == ns.Normalization()


@pytest.mark.parametrize("name", ARM)
def test_explain_names_the_preset_and_any_overflow(name):
    x = rows(256, 300)
    best = ns.explain(x, np.array([on_arm(name, row) for row in x]))[0]
    assert name in best.presets
    assert (best.equal, best.misfits) == (1, ())
    overflows = name.endswith(("narrow", "opencl"))
    assert best.overflow == ("the squares overflowed fp16" if overflows else None)


def test_explain_says_when_two_ways_to_the_variance_fit():
    x = rows(64, 1).astype(f)
    y = ((x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + f(1e-5))).astype(h)
    assert "variance" in ns.explain(x, y)[0].undetermined


@pytest.mark.parametrize("seed", range(24))
def test_no_recipe_misses_a_set_outside_its_misfits(seed):
    rng = np.random.default_rng(seed)
    width = rng.choice([24, 61, 256])
    offset = rng.choice([0, 0, 3, 40])
    x = (
        rows(width, 1, offset, seed) * rng.choice([1e-3, 1, 12, 300], (rng.choice([1, 24]), 1))
    ).astype(h)
    y = np.array([on_arm(ARM[seed % 4], row) for row in x])
    # The last bits are disturbed in half the cases, so that no preset can simply be replayed.
    y = y * h(1 + (seed // 4 % 2) * rng.choice([-1e-3, 0, 1e-3], y.shape))
    for recipe in ns.explain(x, y):
        output = ns.normalize(x, recipe.settings, weight=recipe.weight, bias=recipe.bias).output
        peak = np.abs(np.nan_to_num(y, posinf=0, neginf=0)).max(axis=1, keepdims=True).clip(0.01)
        agrees = np.isclose(output, y, rtol=0, atol=0.011 * peak, equal_nan=True).all(axis=1)
        assert set(np.flatnonzero(~agrees)) <= set(recipe.misfits)

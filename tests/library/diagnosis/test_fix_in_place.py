from dataclasses import replace

import numpy as np
import pytest

import normscope as ns
from drawing import draw_problem

FP16 = ns.Normalization(precision="fp16")
X = np.random.default_rng(0).normal(0, 1, (8, 256)) * np.geomspace(5, 900, 8)[:, None]


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def test_it_takes_the_middle_of_the_prescales_that_work():
    def works(k):
        settings = replace(FP16, prescale=k, eps=max(1e-5, 2.0**-24 * 4**k))
        errors = np.abs(ns.normalize(X, settings).output - standardized(X)).max(1)
        return np.all(errors <= 0.01 * np.abs(standardized(X)).max(1))

    working = [k for k in range(30) if works(k)]
    fix = ns.diagnose(X, FP16, widen=False).fix
    assert len(working) > 2
    assert (fix.prescale, fix.precision) == ((working[0] + working[-1]) // 2, FP16.precision)


def test_epsilon_is_raised_so_that_a_padding_row_stays_finite():
    fix = ns.diagnose(X, FP16, widen=False).fix
    assert fix.eps * 4.0**-fix.prescale == 2.0**-24
    assert not ns.normalize(np.zeros(256), fix).output.any()


def test_its_script_shows_two_lines_that_mend_a_real_layer(capsys):
    script = ns.diagnose(X, FP16, widen=False).reproducer
    exec(script, {})
    assert "fixed" in capsys.readouterr().out
    layer = {"x": X.astype(np.float16)}
    exec("\n".join(line.lstrip("# ") for line in script.splitlines()[-2:]), layer)
    d = layer["x"] - layer["x"].mean(1, keepdims=True)
    y = d / np.sqrt((d * d).mean(1, keepdims=True) + np.float16(layer["eps"]))
    np.testing.assert_allclose(y, standardized(X), atol=0.02)


def test_faint_inputs_are_scaled_up():
    fix = ns.diagnose(X * 1e-6, replace(FP16, eps=0), widen=False).fix
    assert fix.prescale < 0


def test_nothing_is_scaled_where_something_simpler_will_do():
    settings = ns.Normalization(variance="one_pass")
    assert ns.diagnose(X / 900 + 1000, settings, widen=False).fix == ns.Normalization()


def test_an_input_that_overflows_is_said_to_lie_before_the_layer():
    report = ns.diagnose(X * np.array([[1]] * 7 + [[100]]), FP16, widen=False)
    assert (report.first_failure.stage != "input", report.fix) == (True, None)
    assert "before the layer" in str(report)


@pytest.mark.parametrize("seed", range(30))
def test_any_fix_in_place_changes_no_format_and_mends(seed):
    x, settings, given = draw_problem(seed)
    fix = ns.diagnose(x, settings, **given, widen=False).fix or settings
    assert (fix.precision, fix.eps_format) == (settings.precision, settings.eps_format)
    assert fix is settings or not ns.diagnose(x, fix, **given).broken


@pytest.mark.parametrize(
    ("name", "fields"),
    [("distilgpt2_layer_norm", {}), ("t5_small_rms_norm", {"operator": "rms", "eps": 1e-6})],
)
def test_real_transformers_are_healed_in_fp16(shared, name, fields):
    path = shared / f"activations/{name}.safetensors"
    x = ns.load(path, "input").squeeze()
    x = np.vstack([x, 0 * x[0]])
    given = {"weight": ns.load(path, "weight")}
    report = ns.diagnose(x, replace(FP16, **fields), **given, widen=False)
    assert (report.broken > 0, report.fix.precision) == (True, FP16.precision)
    assert not ns.diagnose(x, report.fix, **given).broken

from dataclasses import replace

import numpy as np
import pytest

import normscope as ns
from drawing import draw_problem, photograph, pick
from normscope.diagnosis.accuracy import Reference
from normscope.diagnosis.trace import trace
from normscope.diagnosis.trials import Trials
from normscope.formats import parse_format
from normscope.normalization.precision import STAGES
from normscope.normalization.problem import Problem

FP16 = ns.Normalization(precision="fp16")


def rows(*spikes):
    x = np.random.default_rng(0).normal(size=(8, 64))
    for index in spikes:
        x[index] = 300
    return x


def exact(x, eps=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


def test_fp16_squares_overflow_and_silence_the_row():
    x = rows((2, 9), (5, 40))
    assert not ns.normalize(x, FP16).output[2].any()
    report = ns.diagnose(x, FP16)
    failure = report.first_failure
    assert (failure.stage, failure.cause, failure.index[0], failure.count) == (
        "square",
        "overflow",
        2,
        2,
    )
    assert str(report) == "square overflows fp16 in 2 of 8 sets"
    assert report.worst_index in ((2, 9), (5, 40))


def test_the_fix_is_right_and_nothing_in_it_is_spare():
    x = rows((2, 9))
    fix = ns.diagnose(x, FP16).fix
    assert fix == replace(
        FP16, precision={**vars(FP16.precision), "square": "fp32", "variance": "fp32"}
    )
    np.testing.assert_allclose(ns.normalize(x, fix).output, exact(x), atol=0.01)
    for stage in "square", "variance":
        assert ns.diagnose(
            x, replace(fix, precision=replace(fix.precision, **{stage: "fp16"}))
        ).broken


def test_a_fix_mends_sets_that_break_in_different_ways():
    x = np.vstack([np.tile([300.0, -300], 1024), np.tile([96.0, 104], 1024)])
    report = ns.diagnose(x, FP16)
    assert (report.broken, report.first_failure.count) == (2, 1)
    np.testing.assert_allclose(ns.normalize(x, report.fix).output, exact(x), atol=0.01)


def test_a_bounded_relu_does_not_hide_an_infinity():
    settings = replace(FP16, eps=1e-12, activation="brelu")
    x = np.tile([1e-4, -1e-4], 8)
    assert ns.normalize(x, settings).output.tolist() == [6, 0] * 8
    assert ns.diagnose(x, settings).first_failure.cause == "underflow"


def test_a_huge_epsilon_never_passes_as_a_fix():
    x = np.tile([1e-4, -1e-4], 8)
    fix = ns.diagnose(x, replace(FP16, eps=1e-12)).fix
    np.testing.assert_allclose(ns.normalize(x, fix).output, exact(x, 1e-12), atol=0.01)


@pytest.mark.parametrize("given", [{}, {"weight": [1, np.inf]}, {"var": np.inf, "mean": 0}])
def test_nan_or_infinity_that_was_given_has_no_fix(given):
    x = [[1, 2], [3, 4 if given else np.nan]]
    report = ns.diagnose(
        x, ns.Normalization(operator="running" if "var" in given else "standardize"), **given
    )
    assert (report.first_failure.stage, report.first_failure.cause, report.fix) == (
        "input",
        "non_finite",
        None,
    )


def test_a_constant_float64_set_has_that_constant_as_its_reference_mean():
    report = ns.diagnose(np.full(1000, 0.1), ns.Normalization(eps=0))
    assert report.first_failure.cause == "zero_variance"
    reference = Reference(Problem.of(np.full(1000, 0.1), ns.Normalization(eps=0)))
    assert not reference.at(np.arange(1000)).any()


def test_healthy_data_gets_no_alarm_and_its_headroom():
    x = np.tile([-16.0, 16.0], 8)
    report = ns.diagnose(x, FP16)
    assert report.first_failure is report.fix is report.reproducer is None
    assert report.headroom["square"] == 65504 / 256
    assert report.headroom["variance"] == 65504 / (16 * 256)
    assert "16 times, in variance" in str(report)


def test_the_three_sources_of_error_are_told_apart():
    x = rows()
    rounded = x.astype(np.float16).astype(float)
    report = ns.diagnose(x, replace(FP16, eps=0.01))
    output = ns.normalize(x, replace(FP16, eps=0.01)).output
    assert report.input_error == pytest.approx(np.abs(exact(rounded, 0.01) - exact(x, 0.01)).max())
    assert report.arithmetic_error == pytest.approx(np.abs(output - exact(rounded, 0.01)).max())
    assert report.eps_effect == pytest.approx(np.abs(exact(x, 0.01) - exact(x, 0)).max())


def test_failures_are_located_in_groups_and_labels():
    x = np.zeros((6, 4, 2)) + rows()[:6, :8].reshape(6, 4, 2)
    x[4, 1, 1] = 900
    labels = np.arange(24).reshape(6, 4) // 8
    assert ns.diagnose(x, FP16, labels=labels).first_failure.index == (4, 0, 1)
    assert ns.diagnose(x, replace(FP16, axes=(0, 1), groups=2)).first_failure.index == (3, 0, 1)


@pytest.mark.parametrize("seed", range(80))
def test_large_errors_are_always_reported_and_small_ones_never(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(
        pick(rng, [0, 5, 300]), pick(rng, [0.01, 1, 100]), (4, pick(rng, [8, 100, 2000]))
    )
    names = ["fp32", "fp32", "fp16", "bf16", "tf32", "q7.8"]
    precision = {stage: pick(rng, names) for stage in STAGES}
    settings = ns.Normalization(
        precision=precision,
        variance=pick(rng, ["two_pass", "one_pass", "welford"]),
        lanes=pick(rng, [1, 32]),
    )
    peak = np.abs(exact(x)).max(-1)
    limit = np.maximum(0.01 * peak, 4 * parse_format(precision["output"]).step(peak))

    def broken(settings):
        return ~(np.abs(ns.normalize(x, settings).output - exact(x)).max(-1) <= limit)

    report = ns.diagnose(x, settings)
    assert report.broken == broken(settings).sum()
    if report.broken:
        assert report.first_failure.index[0] == np.argmax(broken(settings))
        assert not broken(report.fix).any()


@pytest.mark.parametrize("seed", range(40))
def test_any_problem_can_be_diagnosed_and_traced(seed):
    x, settings, given = draw_problem(seed)
    report = ns.diagnose(x, settings, **given)
    whole = Trials(Problem.of(x, settings, **given))
    index = report.first_failure.index if report.first_failure else report.worst_index
    found = trace(whole, whole.problem.sets.number_at(np.ravel_multi_index(index, x.shape)))
    first = report.first_failure
    stage = first and ("variance" if first.cause == "cancellation" else first.stage)
    assert found.failure == (first and (stage, first.cause))


def test_the_trace_shows_a_sum_that_stalls():
    settings = ns.Normalization(operator="center", precision="bf16", lanes=1, block=0)
    found = trace(Trials(Problem.of(np.tile([0.25, 0.75], 1000), settings)), 0)
    assert (found.running_sum.value[-1], found.running_sum.exact[-1]) == (256, 1000)
    assert [(s.value, s.exact) for s in found.stages if s.stage == "sum"] == [(0.1279296875, 0.5)]


def test_one_pass_squares_stand_beside_exact_squares_of_the_same_values():
    found = trace(Trials(Problem.of([1000.0, 1001.0], ns.Normalization(variance="one_pass"))), 0)
    assert [(s.value, s.exact) for s in found.stages if s.stage == "square"] == [(1001**2,) * 2]


def test_the_reproducer_is_short_and_shows_the_failure(capsys):
    script = ns.diagnose(rows((2, 9)), FP16, weight=np.linspace(1, 2, 64)).reproducer
    variables = {}
    exec(script, variables)
    assert variables["x"].size <= 16
    assert "square overflows fp16 in 1 of 1 set" in capsys.readouterr().out


def test_a_photograph_in_fp32_raises_no_alarm():
    assert ns.diagnose(photograph(), ns.Normalization(axes=(0, 1))).broken == 0


@pytest.mark.parametrize(
    ("file", "fields", "broken"),
    [("distilgpt2_layer_norm", {}, 1), ("t5_small_rms_norm", {"operator": "rms", "eps": 1e-6}, 38)],
)
def test_real_transformers_overflow_and_keep_their_fp16_ends(shared, file, fields, broken):
    path = shared / f"activations/{file}.safetensors"
    x = ns.load(path, "input")
    weight = ns.load(path, "weight")
    assert ns.diagnose(x, ns.Normalization(**fields), weight=weight).first_failure is None
    report = ns.diagnose(x, replace(FP16, **fields), weight=weight)
    assert (report.first_failure.cause, report.broken) == ("overflow", broken)
    assert (report.fix.precision.input, report.fix.precision.output) == ("fp16", "fp16")


def test_a_real_batch_norm_raises_no_alarm(shared):
    path = shared / "activations/resnet50_batch_norm_relu.safetensors"
    given = {
        name: ns.load(path, name).reshape(-1, 1, 1) for name in ("weight", "bias", "mean", "var")
    }
    assert (
        ns.diagnose(
            ns.load(path, "input"), ns.Normalization(operator="running", axes=(0, 2, 3)), **given
        ).broken
        == 0
    )


def test_a_sweep_maps_the_error_in_the_order_given():
    x = rows()
    found = ns.sweep(x, precision=["fp32", "fp16"], gain=[1, 10, 1000])
    assert found.broken.tolist() == [[0, 0, 0], [0, 0, 1]]
    error = np.abs(ns.normalize(10 * x, FP16).output - exact(10 * x)).max(-1) / np.abs(
        exact(10 * x)
    ).max(-1)
    assert found.error[1, 1] == pytest.approx(error.max())


@pytest.mark.parametrize(
    "grid",
    [
        {},
        {"lanes": [1]},
        {"eps": []},
        {"eps": [-1]},
        {"gain": 2},
        {"eps": [0], "gain": [1], "offset": [0]},
    ],
)
def test_bad_grids_are_refused(grid):
    with pytest.raises(ns.SettingsError, match=r"sweep|eps"):
        ns.sweep(rows(), **grid)


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 2)])
def test_a_few_broken_sets_are_counted_by_stage_in_any_layout(axes):
    x = np.random.default_rng(0).normal(size=(40, 40, 40))
    sets_first = np.moveaxis(x, axes, range(-len(axes), 0))
    for number, outlier in (2, 1e3), (5, 1e6), (7, 1e3), (11, 1e3):  # 1e6 fails at the input.
        sets_first[np.unravel_index(number, sets_first.shape[: -len(axes)])].flat[3] = outlier
    weight = np.linspace(1, 2, 40)
    report = ns.diagnose(x, replace(FP16, axes=axes), weight=weight)
    assert (report.first_failure.stage, report.first_failure.count) == ("square", 3)
    assert report.broken == 4


def test_an_input_that_overflows_does_not_hide_behind_a_square():
    x = np.tile([[-1.0, 1.0]], (5, 4)) * np.array([[1], [300], [300], [1e5], [1]])
    report = ns.diagnose(x, ns.Normalization(precision="fp16"))
    assert (report.first_failure.stage, report.first_failure.index) == ("square", (1, 0))
    assert (report.gravest.stage, report.gravest.cause, report.gravest.index) == (
        "input",
        "overflow",
        (3, 0),
    )
    assert str(report) == "square overflows fp16 in 2 of 5 sets; input overflows fp16 in 1"
    alike = ns.diagnose(x[:3], ns.Normalization(precision="fp16"))
    assert (alike.gravest, ns.diagnose(x).gravest) == (alike.first_failure, None)


def test_the_gravest_failure_may_be_given_nan_but_not_a_zero_divisor():
    x = np.array([[5.0, 5], [-300, 300], [np.nan, 1]])
    settings = ns.Normalization(precision="fp16", eps=0)
    assert ns.diagnose(x, settings).gravest.cause == "non_finite"
    assert ns.diagnose(x[:2], settings).gravest.stage == "square"
    assert ns.diagnose(x[1::-1], settings).gravest.stage == "square"


def test_epsilon_is_named_where_its_format_fails():
    failure = ns.diagnose(np.float16([[0, 0]]), ns.preset("torch-normalize")).first_failure
    assert (str(failure), failure.stage) == ("epsilon underflows fp16", "variance")


def test_an_overflow_of_a_bare_e4m3_points_to_its_namesake():
    report = ns.diagnose([1, 300], ns.Normalization(precision="input=e4m3"))
    assert "e4m3 ends at 240, but fp8_e4m3 at 448" in str(report)


@pytest.mark.parametrize("stage", ["input", "output"])
def test_one_outlier_starves_the_other_rows_of_a_shared_scale(stage):
    x = np.random.default_rng(0).normal(size=(6, 64))
    x[4, 0] = 2000
    shared_scale = ns.Normalization(operator="center", precision={stage: "int8"})
    report = ns.diagnose(x, shared_scale)
    failure = report.first_failure
    assert (report.broken, failure.stage, failure.cause, failure.format) == (
        5,
        stage,
        "underflow",
        "int8",
    )
    assert report.fix.precision == ns.Precision(**{stage: "fp16"})
    assert not ns.diagnose(x, replace(shared_scale, precision="output=int8_rows")).broken

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, asdict, replace

import numpy as np
import pytest

import normscope as ns
from drawing import assert_same_result, draw_problem, every_row, pick, problems_with
from normscope.normalization import reference
from normscope.normalization.operators import OPERATORS
from normscope.normalization.problem import Problem
from normscope.normalization.small import small_plan
from normscope.running.cancelling import CancelledError, stoppable

FUSED = [row for row in OPERATORS.values() if row.is_fused]
rng = np.random.default_rng(0)
X = rng.normal(2, 3, (2, 6, 5, 4)).astype(np.float32)


def standardized(x, axes, eps=1e-5):
    x = x.astype(float)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


@pytest.mark.parametrize("first_seed", range(0, 600, 50))
def test_kernels_equal_their_twin_on_any_number_of_threads(first_seed, many_threads):
    for seed in range(first_seed, first_seed + 50):
        x, settings, given = draw_problem(seed)
        many_threads(1 + seed % 5)
        assert_same_result(
            ns.normalize(x, settings, **given),
            reference.normalize(Problem.of(x, settings, **given)),
        )


@pytest.mark.parametrize("n", range(1, 33))
def test_short_rows_of_every_length_equal_the_twin(n, many_threads):
    rng = np.random.default_rng(n)
    many_threads(1 + n % 3)
    for count in 1, 32, 333:
        x = rng.standard_normal((count, n), np.float32) * np.float32(pick(rng, [1, 1e-20, 1e-40]))
        x[count // 2 :: 50, n // 2] = pick(rng, [np.nan, np.inf, 0])
        given = dict(zip(("weight", "bias"), rng.standard_normal((n % 3, n)), strict=False))
        settings = ns.Normalization(operator=pick(rng, ["standardize", "rms"]), activation="brelu")
        assert_same_result(
            ns.normalize(x, settings, **given),
            reference.normalize(Problem.of(x, settings, **given)),
        )


def test_the_kernel_for_small_tensors_equals_the_twin():
    planned = 0
    for x, settings, given in map(draw_problem, range(2400)):
        if small_plan(problem := Problem.of(x, settings, **given)):
            planned += 1
            assert_same_result(ns.normalize(x, settings, **given), reference.normalize(problem))
    assert planned > 100


@pytest.mark.parametrize("shape", [(1,), (768,), (3, 5), (2, 3, 32), (70, 33), (2, 3000)])
@pytest.mark.parametrize("operator", ["standardize", "rms"])
def test_small_rows_in_fp32_equal_the_twin_on_every_thread(shape, operator):
    settings = ns.Normalization(operator=operator, activation="relu")

    def check(seed):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal(shape[::-1], np.float32).T
        weight, bias = rng.standard_normal((2, shape[-1]), np.float32)
        assert_same_result(
            ns.normalize(x, settings, weight=weight, bias=bias),
            reference.normalize(Problem.of(x, settings, weight=weight, bias=bias)),
        )

    with ThreadPoolExecutor(3) as callers:
        assert len(list(callers.map(check, range(12)))) == 12


def test_a_plan_serves_the_next_call_and_no_result_shares_its_memory():
    first = ns.normalize(X)
    kept = first.output.copy(), first.mean.copy()
    np.testing.assert_allclose(ns.normalize(-X[::-1]).output, -kept[0][::-1], atol=1e-6)
    assert (np.array_equal(first.output, kept[0]), np.array_equal(first.mean, kept[1])) == (
        True,
        True,
    )


@pytest.mark.parametrize("fields", every_row())
@pytest.mark.parametrize("as_large", [False, True])
def test_every_row_of_the_tables_equals_the_twin(fields, as_large, request):
    if as_large:
        request.getfixturevalue("many_threads")
    for x, settings, given in problems_with(fields):
        assert_same_result(
            ns.normalize(x, settings, **given),
            reference.normalize(Problem.of(x, settings, **given)),
        )


@pytest.mark.parametrize("seed", range(60))
def test_the_fused_fp32_kernel_equals_the_twin(seed, many_threads):
    rng = np.random.default_rng(seed)
    n = pick(rng, [2, 7, 31, 32, 33, 64, 100, 768, 1024, 1025, 3000, 5120])
    x = rng.normal(
        pick(rng, [0, 100]), pick(rng, [1e-20, 1, 1e19]), (rng.integers(1, 70), n)
    ).astype(np.float32)
    settings = ns.Normalization(
        operator=pick(rng, [row.name for row in FUSED if not row.takes_moments]),
        ddof=pick(rng, [0, 1]),
        block=pick(rng, [0, 32, 1024]),
        activation=pick(rng, ["none", "relu", "lu_brelu"]),
    )
    given = {name: rng.normal(size=n) for name in ("weight", "bias") if rng.random() < 0.5}
    many_threads(1 + seed % 3)
    assert_same_result(
        ns.normalize(x, settings, **given), reference.normalize(Problem.of(x, settings, **given))
    )


@pytest.mark.parametrize("seed", range(80))
def test_fused_batch_instance_and_group_norms_equal_the_twin(seed, many_threads):
    rng = np.random.default_rng(seed)
    shape = pick(rng, [1, 3]), 6, pick(rng, [9, 16, 37]), pick(rng, [16, 31])
    x = (rng.normal(1, 2, shape) * pick(rng, [1e-41, 1e-21, 1, 1])).astype(np.float32)
    axes, groups = pick(rng, [((2, 3), 1), ((0, 2, 3), 1), ((1, 2, 3), 1), ((1, 2, 3), 3)])
    operator = pick(rng, ["standardize", *(row.name for row in FUSED)])
    settings = ns.Normalization(
        operator=operator,
        axes=axes,
        groups=groups,
        block=pick(rng, [0, 64, 1024]),
        activation="brelu",
    )
    names = [name for name in ("weight", "bias") if rng.random() < 0.6] + ["mean", "var"]
    given = {name: rng.uniform(-0.2, 2, (6, 1, 1)) for name in names}
    many_threads(1 + seed % 3)
    assert_same_result(
        ns.normalize(x, settings, **given), reference.normalize(Problem.of(x, settings, **given))
    )


@pytest.mark.parametrize("seed", range(60))
def test_fused_columns_equal_the_twin(seed, many_threads):
    rng = np.random.default_rng(seed)
    width = pick(rng, [2, 3, 31, 32, 50, 128, 129, 1024, 1025, 2100])
    n = pick(rng, [5, 32, 170] if width > 50 else [130, 1024, 2500])
    x = rng.normal(1, 2, (pick(rng, [1, 3]), n, width)) * pick(rng, [1e-41, 1e-21, 1, 1, 1e19])
    x[0, :, 0] = pick(rng, [-0.0, np.inf, 7])
    x = x.astype(np.float32)
    settings = ns.Normalization(
        operator=pick(rng, [row.name for row in FUSED if not row.takes_moments]),
        axes=pick(rng, [(1,), (0, 1)]),
        ddof=pick(rng, [0, 1]),
        block=pick(rng, [0, 32, 1024]),
        activation=pick(rng, ["none", "brelu"]),
    )
    given = {name: rng.normal(size=width) for name in ("weight", "bias") if rng.random() < 0.5}
    many_threads(1 + seed % 3)
    assert_same_result(
        ns.normalize(x, settings, **given), reference.normalize(Problem.of(x, settings, **given))
    )


@pytest.mark.parametrize("seed", range(150))
def test_narrow_formats_beside_fp32_are_rounded_only_once(seed):
    rng = np.random.default_rng(seed)
    narrow = pick(rng, ["fp16", "fp16", "fp8_e4m3", "fp8_e5m2"])
    count = rng.integers(1, 7)
    stages = rng.permutation(6) < count if seed % 2 else np.arange(6) < count
    settings = ns.Normalization(
        precision=ns.Precision(*np.where(stages, narrow, "fp32").tolist()),
        eps_at=pick(rng, ["inside", "outside"]),
        flush_to_zero=rng.random() < 0.2,
        lanes=pick(rng, [1, 32]),
    )
    x = rng.normal(1, 1, (400, 70)) * 10.0 ** rng.integers(-6, 3, (400, 1))
    given = {"weight": x[0] / x[0].std(), "bias": 0.3}
    x = x.astype(pick(rng, ["f4", "f4", "f8"]))
    assert_same_result(
        ns.normalize(x, settings, **given), reference.normalize(Problem.of(x, settings, **given))
    )


@pytest.mark.parametrize("lanes", [1, 8, 32, 512])
@pytest.mark.parametrize("channels", [2, 3, 20, 32, 45])
def test_sets_that_are_neighbours_in_memory_equal_the_twin(channels, lanes, many_threads):
    x = np.random.default_rng(lanes).normal(1, 2, (2, 1300, channels)).astype(np.float32)
    many_threads(3)
    for variance in "two_pass", "welford":
        settings = ns.Normalization(axes=(1,), lanes=lanes, variance=variance)
        assert_same_result(ns.normalize(x, settings), reference.normalize(Problem.of(x, settings)))


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3, 70001), (1,)),
        ((270, 480, 3), (0, 1)),
        ((5, 40, 33, 35), (0, 2, 3)),
        ((1500, 200), (0,)),
        ((300000,), (0,)),
        ((4, 9, 8, 10, 7), (0, 2, 4)),
    ],
)
def test_large_layouts_equal_the_twin(shape, axes, precision):
    x = np.random.default_rng(1).normal(1, 2, shape).astype(np.float32)
    settings = ns.Normalization(axes=axes, precision=precision, activation="relu")
    assert_same_result(ns.normalize(x, settings), reference.normalize(Problem.of(x, settings)))


@pytest.mark.parametrize("axes", [(-1,), (0,), (2, 3), (0, 2, 3), (3, 1)])
def test_standardize_is_the_textbook_formula(axes):
    result = ns.normalize(X, ns.Normalization(axes=axes))
    np.testing.assert_allclose(result.output, standardized(X, axes), atol=2e-5)
    np.testing.assert_allclose(result.mean, X.mean(axes, keepdims=True), atol=1e-5, strict=True)
    np.testing.assert_allclose(result.variance, X.var(axes, keepdims=True), rtol=1e-4, strict=True)


def test_groups_cut_the_first_listed_axis_in_either_layout():
    expected = standardized(X.reshape(2, 3, -1), 2).reshape(X.shape)
    first = ns.normalize(X, ns.Normalization(axes=(1, 2, 3), groups=3))
    last = ns.normalize(X.transpose(0, 2, 3, 1), ns.Normalization(axes=(3, 1, 2), groups=3))
    np.testing.assert_allclose(first.output, expected, atol=1e-5)
    np.testing.assert_allclose(last.output.transpose(0, 3, 1, 2), expected, atol=1e-5)
    assert (first.mean.shape, last.mean.shape) == ((2, 3, 1, 1), (2, 1, 1, 3))


def test_each_label_is_normalized_alone_in_each_channel():
    image = X[0]
    labels = np.array([[7, 7, -2, -2, 40]] * 5 + [[7, 7, -2, -2, 99]])
    result = ns.normalize(image, ns.Normalization(), labels=labels)
    for rank, label in enumerate([-2, 7, 40, 99]):
        pixels = image[labels == label]
        np.testing.assert_allclose(
            result.output[labels == label], standardized(pixels, 0), atol=1e-5
        )
        np.testing.assert_allclose(result.mean[rank], pixels.mean(0), atol=1e-5)
    assert (
        ns.normalize(image, ns.Normalization(ddof=1), labels=labels).variance[3].tolist() == [0] * 4
    )


def test_moments_that_an_operator_lacks_are_none():
    center, scale = (
        ns.normalize(X, ns.Normalization(operator=name)) for name in ("center", "scale")
    )
    assert center.variance is scale.mean is scale.variance is None


@pytest.mark.parametrize(
    "variant",
    [
        np.asfortranarray,
        lambda x: x.astype(">f4"),
        lambda x: x.astype(">i2"),
        lambda x: x.astype(np.int64),
        lambda x: np.repeat(x, 2, -1)[..., ::2],
        np.ndarray.tolist,
    ],
)
def test_storage_does_not_change_the_result_or_the_input(variant):
    whole = np.rint(X)
    x = variant(whole)
    before = np.array(x)
    settings = ns.Normalization(axes=(1, 3), cutoff=0.1)
    assert_same_result(ns.normalize(x, settings), ns.normalize(whole, settings))
    np.testing.assert_array_equal(x, before, strict=True)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([3, 3, 3], [0, 0, 0]),
        ([7], [0]),
        ([np.nan] * 2, [np.nan] * 2),
        ([True, False], [1, -1]),
        ([[1, np.inf], [1, 3]], [[np.nan] * 2, [-1, 1]]),
    ],
)
def test_degenerate_inputs_have_a_defined_result(x, expected):
    np.testing.assert_allclose(ns.normalize(x).output, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("x", "given", "message"),
    [
        (np.zeros((0, 3)), {}, "empty"),
        (X * 1j, {}, "complex"),
        (["a"], {}, "not numbers"),
        ([[1, 2], [3]], {}, "not an array"),
        (X, {"weight": np.ones(6)}, r"weight has shape \(6,\)"),
        (X[0, 0, 0], {"bias": np.ones((2, 4))}, "bias has shape"),
        (X[0], {"labels": np.zeros((5, 6), int)}, "labels have shape"),
        (X[0], {"labels": np.zeros((6, 5))}, "must be integers"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(x, given, message):
    with pytest.raises(ns.InputError, match=message):
        ns.normalize(x, **given)


@pytest.mark.parametrize(
    "fields",
    [
        {"axes": (4,)},
        {"axes": (3, -1)},
        {"axes": ()},
        {"axes": "rows"},
        {"groups": 3},
        {"groups": 0},
        {"ddof": 2},
        {"ddof": 1, "axes": (0,), "groups": 2},
        {"lanes": 3},
        {"lanes": 2048},
        {"block": 16},
        {"block": 1000},
        {"eps": -1},
        {"eps": np.nan},
        {"eps": "small"},
        {"min_sum": np.inf},
        {"cutoff": -0.1},
        {"operator": "running"},
        {"operator": "layer"},
        {"upper": -1, "activation": "brelu"},
        {"lower": 7, "activation": "lu_brelu"},
        {"precision": "fp12"},
        {"precision": "q16.16"},
        {"precision": {"mean": "fp16"}},
        {"eps_format": "halve"},
        {"eps_format": "int8"},
        {"precision": "int8"},
        {"precision": {"sum": "mxfp8"}},
        {"precision": np.int8},
        {"precision": "e9m3"},
        {"prescale": 65},
        {"prescale": 0.5},
        {"flush_to_zero": "yes"},
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(fields):
    with pytest.raises(ns.SettingsError, match=f"^{next(iter(fields))}: "):
        ns.normalize(X, ns.Normalization(**fields))


def test_settings_are_frozen_values_that_survive_json():
    settings = ns.Normalization(axes=[1, 2], precision={"square": "fp16"}, eps=np.float32(0.5))
    assert (settings.axes, settings.precision.square, settings.precision.sum) == (
        (1, 2),
        "fp16",
        "fp32",
    )
    assert ns.Normalization(**asdict(settings)) == settings
    assert replace(settings, precision="bf16").precision == ns.Precision(*["bf16"] * 6)
    with pytest.raises(FrozenInstanceError):
        settings.eps = 1


def test_unknown_presets_back_ends_and_thread_counts_are_refused():
    with pytest.raises(ns.SettingsError, match="did you mean caffe-mvn"):
        ns.preset("cafe-mvn")
    with pytest.raises(ns.SettingsError, match="backend"):
        ns.normalize(X, backend="metal")
    with pytest.raises(ns.SettingsError, match="threads"):
        ns.set_threads(0)


def test_many_callers_at_once_get_the_same_bits(many_threads):
    many_threads(3)
    settings = ns.Normalization(axes=(0, 2), precision="fp16")
    with ThreadPoolExecutor(6) as callers:
        for result in callers.map(lambda _: ns.normalize(X, settings), range(40)):
            assert_same_result(result, reference.normalize(Problem.of(X, settings)))


def test_work_can_be_stopped():
    stop = threading.Event()
    stop.set()
    with stoppable(stop), pytest.raises(CancelledError):
        ns.normalize(X)


def test_importing_the_library_loads_nothing_heavy():
    script = "import sys, normscope; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"PySide6", "PIL", "tifffile", "numba", "ml_dtypes"} & set(loaded.stdout.split())


@pytest.mark.parametrize(
    ("file", "fields", "shape", "stored"),
    [
        ("distilgpt2_layer_norm", {}, (-1,), "output"),
        ("t5_small_rms_norm", {"operator": "rms", "eps": 1e-6}, (-1,), "output"),
        ("resnet50_batch_norm_relu", {"operator": "running"}, (-1, 1, 1), "output"),
        (
            "resnet50_batch_norm_relu",
            {"operator": "running", "activation": "relu"},
            (-1, 1, 1),
            "output_relu",
        ),
    ],
)
def test_real_layers_give_what_pytorch_stored(shared, file, fields, shape, stored):
    from safetensors.numpy import load_file

    tensors = load_file(shared / f"activations/{file}.safetensors")
    given = {
        name: tensors[name].reshape(shape)
        for name in tensors.keys() & {"weight", "bias", "mean", "var"}
    }
    output = ns.normalize(tensors["input"], ns.Normalization(**fields), **given).output
    np.testing.assert_allclose(output, tensors[stored], atol=5e-6)

"""Hand-checkable cases: what each modelled system gives, and where it breaks."""

import json
from dataclasses import replace

import numpy as np
import pytest

import normscope as ns
from normscope.formats import parse_format
from normscope.normalization import reference
from normscope.normalization.problem import Problem

NAN = np.nan
FOUR = np.arange(1.0, 5.0)
STANDARD = [-1.34164071, -0.44721359, 0.44721359, 1.34164071]
MSDN = ["acl-msdn-f16", "acl-msdn-f16-opencl", "acl-msdn-f16-narrow"]
BATCH = [-3, 0.3, 2, 7.5]
GIVEN = {"mean": 0.5, "var": 2, "weight": 1.5, "bias": 0.25}

L2 = {"operator": "l2", "eps": 1e-12, "eps_at": "floor"}
RMS = {"operator": "rms", "eps": 0}


def case(preset, x, first, verdict=None, given=None, **fields):
    settings = replace(ns.preset(preset), **fields) if preset else ns.Normalization(**fields)
    return pytest.param(settings, x, given or {}, first, verdict, id=f"{preset}-{x[0]}-{len(x)}")


CASES = [
    *(case("caffe-mvn", FOUR + offset, STANDARD) for offset in (0, 9999, 4095, 39999)),
    case("caffe-mvn", FOUR, [-1.5, -0.5, 0.5, 1.5], operator="center"),
    case("caffe-mvn-one-pass", FOUR + 4095, [-1.06066024], ("cancellation", "square")),
    case("caffe-mvn-one-pass", FOUR + 9999, [-1.5e9], ("cancellation", "square")),
    case("caffe-mvn-one-pass", FOUR + 39999, [NAN], ("cancellation", "square")),
    *(case(name, range(1, 12), [-1.58105469, -1.26464844]) for name in MSDN),
    *(case(name, [5, 5] * 4, [0]) for name in MSDN),
    case("acl-msdn-f16-narrow", [-20, 20] * 128, [0], ("overflow", "variance")),
    *(case(name, [-20, 20] * 128, [-1]) for name in MSDN[:2]),
    case("acl-msdn-f16-opencl", [-300, 300] * 4, [0], ("overflow", "square")),
    case("acl-msdn-f16", [-300, 300] * 4, [-1]),
    case("acl-msdn-f16", [60, 68] * 256, [-1, 1]),
    case("acl-msdn-f16", [60, 68] * 512, [-0.685546875], ("stagnation", "sum")),
    case("acl-msdn-f16", [96, 104] * 512, [NAN], ("overflow", "sum")),
    case("acl-batchnorm", BATCH, [-3.46138287, 0.0379209816, 1.84059262, 7.67276573], None, GIVEN),
    case(
        "acl-batchnorm-f16", BATCH, [-3.45898438, 0.0380859375, 1.83984375, 7.66796875], None, GIVEN
    ),
    case(
        "acl-batchnorm-f16",
        BATCH,
        [-1, 0.0380859375, 1.83984375, 6],
        None,
        GIVEN,
        activation="lu_brelu",
        lower=-1,
    ),
    case("acl-batchnorm-qs16", BATCH, [-3.45703125, 0.0390625, 1.84375, 7.67578125], None, GIVEN),
    case("acl-batchnorm-qs8", BATCH, [-3.3125, 0.0625, 1.875, 7.5], None, GIVEN),
    case(
        "acl-batchnorm-qs8",
        BATCH,
        [-7.75, -2, 7.9375, 7.9375],
        ("underflow", "variance"),
        GIVEN | {"var": 0},
    ),
    case("petavision-scale", [1, -2, 0.25, 4], [0.5, -1, 0, 2], strength=0.5, cutoff=0.25),
    case("petavision-contrast", [1, 2, 3, 6], [-2.1380899, -1.06904495, 0, 3.20713472], strength=2),
    case("petavision-contrast", [-1, 1, -2, 2], [-1, 1, -2, 2], strength=2),
    case("petavision-contrast", [3, 3, 3, 3], [3, 3, 3, 3], strength=2),
    case(None, FOUR, [-0.832050323], eps=2),
    case(None, FOUR, [-0.481072396], eps=2, eps_at="outside"),
    case(None, FOUR, [-0.75], eps=2, eps_at="floor"),
    case(None, [5] * 4, [NAN], ("underflow", "variance"), precision="fp16", flush_to_zero=True),
    case(None, [5] * 4, [0], precision="fp16"),
    case(None, [3, 4], [0.600000024, 0.800000012], **L2),
    case(None, [0, 0], [NAN, NAN], ("underflow", "variance"), **L2, eps_format="fp16"),
    case(None, [2, 4, 10], [0, 0.25, 1], operator="min_max", eps=0),
    case(None, [-300, 300] * 4, [-0.999511719], precision="fp16", prescale=3),
    case(None, [-300, 300] * 4, [0], ("overflow", "square"), precision="fp16"),
    case(None, [5] * 4, [NAN], ("underflow", "variance"), precision="fp16", prescale=5),
    case(None, [5] * 4, [0], precision="fp16", prescale=5, eps=2**-14),
    case(None, FOUR, [0.547722578], None, {"weight": 0.5}, **RMS, weight_offset=1),
    case(None, [-1, 1], [-0.158655256], eps=0, activation="gelu"),
    case(None, [-1, 1], [-0.158808008], eps=0, activation="gelu_tanh"),
    case(None, [-1, 1], [-0.268941432], eps=0, activation="silu"),
    case(
        None, FOUR / 10, [0] * 4, ("underflow", "output"), operator="scale", precision="output=q7.0"
    ),
]


@pytest.fixture(params=["kernels", "twin"])
def normalize(request):
    def twin(x, settings, **given):
        return reference.normalize(Problem.of(x, settings, **given))

    return ns.normalize if request.param == "kernels" else twin


def one_set(x, settings):
    return np.array(x, float, ndmin=max(settings.axes) + 1)


@pytest.mark.parametrize(("settings", "x", "given", "first", "verdict"), CASES)
def test_output(normalize, settings, x, given, first, verdict):
    output = normalize(one_set(x, settings), settings, **given).output.ravel()
    expected = parse_format(settings.precision.output).round(first)
    np.testing.assert_array_equal(output[: len(first)], expected)


@pytest.mark.parametrize(("settings", "x", "given", "first", "verdict"), CASES)
def test_verdict(settings, x, given, first, verdict):
    failure = ns.diagnose(one_set(x, settings), settings, **given).first_failure
    assert (failure and (failure.cause, failure.stage)) == verdict


@pytest.mark.parametrize(("start", "variance"), [(4096, 2), (10000, 0), (40000, -128)])
def test_one_pass_variance_cancels(normalize, start, variance):
    x = np.arange(start, start + 4).reshape(1, 1, 1, 4)
    assert normalize(x, ns.preset("caffe-mvn-one-pass")).variance == variance


@pytest.mark.parametrize(("first", "third"), [(False, 1.5078125), (True, 1.5)])
def test_rounding_before_the_weight_moves_a_bit(normalize, first, third):
    settings = ns.Normalization(**RMS, precision="output=bf16", round_before_weight=first)
    assert normalize(FOUR, settings, weight=1.375).output[2] == third


def test_an_fp16_sum_stalls(normalize):
    assert normalize(np.array([60, 68] * 512), ns.preset("acl-msdn-f16")).mean == 63.875


@pytest.mark.parametrize(
    ("terms", "lanes", "block", "total"),
    [
        *(
            ([2048] + [1] * 10, lanes, 0, total)
            for lanes, total in {1: 2048, 2: 2052, 4: 2056, 8: 2056}.items()
        ),
        ([1] * 5000, 1, 0, 2048),
        ([1] * 5000, 1, 1024, 5000),
    ],
)
def test_lanes_and_blocks_order_the_sum(normalize, terms, lanes, block, total):
    settings = ns.Normalization(operator="center", precision="fp16", lanes=lanes, block=block)
    assert normalize(np.array(terms), settings).mean == np.float16(total / len(terms))


@pytest.mark.parametrize(
    ("variance", "mean", "spread", "last", "last_in_blocks"),
    [
        ("two_pass", 45.75, 1664, 1.84375, 1.84375),
        ("one_pass", 45.75, 1688, 1.8203125, 1.828125),
        ("welford", 46, 1680, 1.828125, 1.84375),
    ],
)
def test_lanes_tail_and_blocks_in_bf16(normalize, variance, mean, spread, last, last_in_blocks):
    squares = np.arange(1, 12) ** 2
    settings = ns.Normalization(precision="bf16", lanes=4, ddof=1, variance=variance)
    result = normalize(squares, settings)
    assert (result.mean, result.variance, result.output[-1]) == (mean, spread, last)
    assert normalize(squares, replace(settings, lanes=2, block=4)).output[-1] == last_in_blocks


def test_arbors_together_alone_and_as_connections():
    settings = replace(ns.preset("petavision-contrast"), strength=2)
    arbors = np.array([[[1, 2]], [[3, 6]]])
    together = np.float32([-2.1380899, -1.06904495, 0, 3.20713472])
    np.testing.assert_array_equal(ns.normalize(arbors, settings).output.ravel(), together)
    assert ns.normalize(arbors, replace(settings, axes=[2])).output.ravel().tolist() == [
        -2,
        2,
        -2,
        2,
    ]
    group = ns.normalize_together({"a": arbors[:1], "b": arbors[1:]}, settings)
    np.testing.assert_array_equal(np.ravel([group["a"].output, group["b"].output]), together)


def test_contrast_skips_only_the_patches_that_it_must():
    patches = np.array([[[-1, 1, -2, 2], [1, 2, 3, 6], [3, 3, 3, 3], [1, 2, 3, 7]]])
    result = ns.normalize(patches, ns.preset("petavision-contrast"))
    assert result.skipped.ravel().tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("shape", "message"),
    [((3, 5, 4), "a has 2 arbors and b has 3"), ((2, 6, 9), "a has 5 patches and b has 6")],
)
def test_connections_that_do_not_match_are_refused(shape, message):
    with pytest.raises(ns.InputError, match=message):
        ns.normalize_together(
            {"a": np.ones((2, 5, 4)), "b": np.ones(shape)}, ns.preset("petavision-contrast")
        )


def nist(whole):
    return [float(f"{whole}.{tenth}") for tenth in [2, *[1, 3] * 500]]


@pytest.mark.parametrize("variance", ["two_pass", "welford"])
@pytest.mark.parametrize(
    ("x", "mean", "deviation"),
    [
        ([10000001, 10000003, 10000002], 10000002, 1),
        (nist(1), 1.2, 0.1),
        (nist(1000000), 1000000.2, 0.1),
        (nist(10000000), 10000000.2, 0.1),
    ],
    ids=["NumAcc1", "NumAcc2", "NumAcc3", "NumAcc4"],
)
def test_nist_certified_values(variance, x, mean, deviation):
    result = ns.normalize(x, ns.Normalization(precision="fp64", variance=variance, ddof=1))
    assert result.mean == pytest.approx(mean, rel=1e-12)
    assert np.sqrt(result.variance) == pytest.approx(deviation, abs=1e-8)


def test_one_pass_fails_numacc4_even_in_fp64():
    settings = ns.Normalization(precision="fp64", variance="one_pass", ddof=1, lanes=1)
    assert ns.normalize(nist(10000000), settings).variance == pytest.approx(-2.002, abs=5e-4)
    failure = ns.diagnose(nist(10000000), settings).first_failure
    assert (failure.cause, failure.stage) == ("cancellation", "sum")


def test_reported_failures_are_reproduced_named_and_fixed(shared):
    for each in json.loads((shared / "failures.json").read_text()):
        x = each["input"]["pattern"] * each["input"]["repeat"]
        settings = ns.Normalization(**each["settings"])
        np.testing.assert_equal(ns.normalize(x, settings).output[0], float(each["first"]))
        if versus := each.get("versus"):
            assert (
                ns.normalize(x, replace(settings, **versus["settings"])).output[0]
                == versus["first"]
            )
        report = ns.diagnose(x, settings)
        if each["cause"] == "none":
            assert report.first_failure is report.fix is None
        else:
            assert (report.first_failure.stage, report.first_failure.cause) == (
                each["stage"],
                each["cause"],
            )
            assert ns.normalize(x, report.fix).output[0] == pytest.approx(each["right"], rel=0.01)

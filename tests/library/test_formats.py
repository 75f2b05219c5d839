import copy

import ml_dtypes
import numpy as np
import pytest

import normscope as ns
from normscope.formats import FLOATING, FP32, SCALED, parse_format
from normscope.kernels import round_values

DTYPES = {
    name: np.dtype(getattr(ml_dtypes, row.stored_as, row.stored_as))
    for name, row in FLOATING.items()
    if row.stored_as and row.bits <= 16
}


@pytest.fixture(params=["numpy", "kernel"])
def rounded(request):
    def in_numpy(values, name):
        return parse_format(name).round(values)

    def in_kernel(values, name):
        return round_values(np.asarray(values, np.float64), parse_format(name))

    return in_numpy if request.param == "numpy" else in_kernel


@pytest.mark.parametrize("name", DTYPES)
def test_every_value_and_midpoint_rounds_as_in_ml_dtypes(rounded, name):
    dtype = np.dtype(DTYPES[name])
    with np.errstate(all="ignore"):
        every = (
            np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype).astype(float)
        )
        finite = np.unique(every[np.isfinite(every)])
        beyond = 2 * finite[-1] - finite[-2]
        steps = np.concatenate([[-beyond], finite, [beyond]])
        # ml_dtypes goes through float32, so the nudges are whole float32 steps.
        middles = ((steps[1:] + steps[:-1]) / 2).astype(np.float32)
        nudged = [np.nextafter(middles, np.float32(way)) for way in (-np.inf, np.inf)]
        values = np.concatenate([every, middles, *nudged, [np.inf, -np.inf]])
        expected = values.astype(np.float32).astype(dtype).astype(float)
    np.testing.assert_array_equal(rounded(values, name), expected)


def test_rounding_goes_straight_from_float64(rounded):
    just_above_a_tie = 1 + 2.0**-8 + 2.0**-40
    assert rounded([just_above_a_tie], "bf16") == 1 + 2.0**-7


def test_fp32_and_fp64_round_as_the_hardware_does(rounded):
    rng = np.random.default_rng(0)
    values = rng.normal(size=5000) * 10 ** rng.uniform(-50, 50, 5000)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(rounded(values, "fp32"), values.astype(np.float32))
    np.testing.assert_array_equal(rounded(values, "fp64"), values)
    # FP32 itself takes the hardware's conversion; a copy takes the formula of all other formats.
    np.testing.assert_array_equal(rounded(values, "fp32"), copy.copy(FP32).round(values))


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("fp16", 65519, 65504),
        ("fp16", 65520, np.inf),
        ("fp8_e4m3", 464, 448),
        ("fp8_e4m3", 465, np.nan),
        ("fp8_e4m3_sat", 465, 448),
        ("fp8_e4m3_sat", -np.inf, -448),
        ("tf32", 1000050, 999936),
        ("q3.4", 0.03125, 0.0625),
        ("q3.4", -0.03125, 0),
        ("q3.4", 100, 7.9375),
        ("q3.4", -np.inf, -8),
        ("q3.4", np.nan, 0),
    ],
)
def test_edges_of_a_format(rounded, name, value, expected):
    np.testing.assert_array_equal(rounded([value], name), [expected])


@pytest.mark.parametrize(
    ("name", "dtype"), [("q7.8", "f4"), ("q12.12", "f4"), ("q15.16", "f8"), ("fp64", "f8")]
)
def test_results_are_float64_only_where_float32_cannot_hold_them(name, dtype):
    assert ns.normalize([1, 2, 4], ns.Normalization(precision=name)).output.dtype == dtype


@pytest.mark.parametrize("dtype", DTYPES.values())
def test_native_is_the_format_of_the_array(dtype):
    x = np.array([1, 2, 3, 7] if ml_dtypes.finfo(dtype).max > 7 else [1, 2, 4, 6], dtype)
    output = ns.normalize(x, ns.Normalization(precision={"output": "native"})).output
    exact = (x.astype(float) - 3.25) / np.sqrt(x.astype(float).var() + 1e-5)
    np.testing.assert_array_equal(output, exact.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("exponent_bits", range(2, 9))
@pytest.mark.parametrize("fraction_bits", [1, 3, 9, 23])
def test_any_exmy_rounds_as_in_gfloat(rounded, exponent_bits, fraction_bits):
    gfloat = pytest.importorskip("gfloat")
    info = gfloat.FormatInfo(
        "eXmY",
        1 + exponent_bits + fraction_bits,
        1 + fraction_bits,
        bias=2 ** (exponent_bits - 1) - 1,
        is_signed=True,
        domain=gfloat.Domain.Extended,
        has_nz=True,
        num_high_nans=2**fraction_bits - 1,
        has_subnormals=True,
        is_twos_complement=False,
    )
    rng = np.random.default_rng(0)
    reach = 2 ** (exponent_bits - 1) + fraction_bits + 2
    ties = rng.integers(-(4 << fraction_bits), 4 << fraction_bits, 3000) / 2.0**fraction_bits
    values = np.append(ties, rng.normal(size=1000)) * 2.0 ** rng.integers(-reach, reach, 4000)
    expected = gfloat.round_ndarray(info, values)
    np.testing.assert_array_equal(rounded(values, f"e{exponent_bits}m{fraction_bits}"), expected)


def stored_as(name, x, stage="input"):
    settings = ns.Normalization(operator="scale", precision={stage: name})
    return ns.normalize(np.float32(x), settings).output


@pytest.mark.parametrize("stage", ["input", "output"])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("int8", [0, -0.787401557, 7.08661413, 100]),
        ("mxfp8", [0.3125, -1, 7, 96]),
        ("mxfp4", [0, 0, 8, 96]),
        ("nvfp4", [0, 0, 8.33333302, 100]),
    ],
)
def test_scaled_formats_by_hand(name, expected, stage):
    np.testing.assert_array_equal(stored_as(name, [0.3, -1, 7, 100], stage), np.float32(expected))


@pytest.mark.parametrize(
    ("name", "theirs"), [("mxfp8", "mxfp8_e4m3"), ("mxfp6", "mxfp6_e2m3"), ("mxfp4", "mxfp4_e2m1")]
)
def test_mx_formats_equal_gfloat(name, theirs):
    gfloat = pytest.importorskip("gfloat")
    info = getattr(pytest.importorskip("gfloat.formats"), f"format_info_{theirs}")
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(12, 64)) * 10 ** rng.uniform(-20, 20, (12, 1)))
    blocks = [
        gfloat.quantize_block(info, block, gfloat.compute_scale_amax)
        for block in x.reshape(-1, 32).astype(float)
    ]
    np.testing.assert_array_equal(stored_as(name, x), np.reshape(blocks, x.shape))


@pytest.mark.parametrize(
    ("name", "top", "axis"), [("int8", 127, None), ("int4", 7, None), ("int8_rows", 127, -1)]
)
def test_integers_span_their_run(name, top, axis):
    x = np.float32(np.random.default_rng(0).normal(size=(5, 40)) * np.arange(1, 6)[:, None])
    scale = (np.abs(x).max(axis, keepdims=True) / top).astype(float)
    np.testing.assert_array_equal(stored_as(name, x), np.float32(np.rint(x / scale) * scale))


@pytest.mark.parametrize("name", SCALED)
def test_a_scale_ignores_what_is_not_finite_and_may_be_zero(name):
    output = stored_as(name, [[np.inf, np.nan, -6, 6], [0, 0, 0, 0]])
    np.testing.assert_allclose(output, [[np.nan, np.nan, -6, 6], [0, 0, 0, 0]], rtol=1e-6)
    assert not stored_as(name, [0, 0]).any()


def test_a_short_last_run_has_its_own_scale():
    assert stored_as("mxfp4", [1000] * 32 + [0.75, 0.5])[-2:].tolist() == [0.75, 0.5]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        *(
            (each, "fp16")
            for each in ("float16", "Half", "FP16", "e5m10", np.float16, np.dtype("f2"))
        ),
        ("torch.bfloat16", "bf16"),
        (ml_dtypes.float8_e4m3fnuz, "fp8_e4m3fnuz"),
        ("Q7.8", "q7.8"),
        ("e4m3", "e4m3"),
    ],
)
def test_a_format_has_many_spellings(given, name):
    assert ns.Normalization(precision=given).precision == ns.Precision(*[name] * 6)
    assert ns.Precision(sum=given).sum == name


def test_stages_can_be_spelt_as_on_the_command_line_and_by_pytorch():
    torch = pytest.importorskip("torch")
    expected = ns.Precision("int8", "fp32", *["fp16"] * 4)
    assert ns.Normalization(precision="fp16, sum=fp32, input=int8").precision == expected
    assert ns.Normalization(precision=torch.bfloat16).precision.uniform == "bf16"

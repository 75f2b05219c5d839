import ml_dtypes
import numpy as np
import pytest

import normscope as ns
from normscope.backends import round_values
from normscope.formats import FLOATING, parse_format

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


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("fp16", 65519, 65504),
        ("fp16", 65520, np.inf),
        ("fp8_e4m3", 464, 448),
        ("fp8_e4m3", 465, np.nan),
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
    x = np.array([1, 2, 3, 7], dtype)
    output = ns.normalize(x, ns.Normalization(precision={"output": "native"})).output
    exact = (x.astype(float) - 3.25) / np.sqrt(5.1875 + 1e-5)
    np.testing.assert_array_equal(output, exact.astype(dtype).astype(np.float32))

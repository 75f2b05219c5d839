"""The bits of values, against ml_dtypes and NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest

from normscope.formats import FLOATING, bits, parse_format


@pytest.mark.parametrize(
    "row", [row for row in FLOATING.values() if row.stored_as], ids=lambda row: row.name
)
def test_codes_values_and_neighbours_are_those_of_the_real_type(row):
    dtype = np.dtype(getattr(ml_dtypes, row.stored_as, row.stored_as))
    codes = np.random.default_rng(0).integers(1 << row.bits, size=600, dtype=f"u{dtype.itemsize}")
    codes = np.append(codes, np.array([0, 1, 1 << row.bits - 1], codes.dtype))
    with np.errstate(invalid="ignore"):
        values = codes.view(dtype).astype(np.float64)
    np.testing.assert_array_equal([bits.decoded(int(code), row) for code in codes], values)
    for code, value in zip(codes.tolist(), values.tolist(), strict=True):
        ours = bits.stored(value, row).code
        assert math.isnan(bits.decoded(ours, row)) if math.isnan(value) else ours == code
        if 0 < value < row.largest:
            assert bits.neighbours(value, row, 1) == [
                bits.decoded(code + i, row) for i in (-1, 0, 1)
            ]


def test_fixed_point_is_in_twos_complement_and_ends_where_it_saturates():
    q = parse_format("q3.4")
    assert (bits.stored(-1.03, q), bits.decoded(0x80, q)) == ((-1.0, 0xF0), -8)
    assert bits.neighbours(99, q, 2) == [7.8125, 7.875, 7.9375]
